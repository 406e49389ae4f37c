package postgres

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// Control keeps pauses and the audit trail.
type Control struct{ *DB }

// Pauses implements sweeper.PauseStore.
func (c Control) Pauses(ctx context.Context) (report.Pauses, error) {
	pauses := report.Pauses{}
	_, err := query(ctx, c.DB, "read pauses", func(row pgx.CollectableRow) (p report.Pause, err error) {
		var tag subscriptions.Tag
		err = row.Scan(&p.Name, &tag.Code, &tag.System, &p.Actor, &p.Reason, &p.Since, moment{&p.Until})
		p.Tag = tag.String()
		pauses[p.Key()] = p
		return p, err
	}, `SELECT name, code, system, actor, reason, since, until FROM operator.pauses WHERE until IS NULL OR until > now()`)
	return pauses, err
}

// Pause holds a job, or a Subscription with its tag, for a time, or until it is resumed if that is zero.
func (c Control) Pause(ctx context.Context, pause report.Pause, duration time.Duration) error {
	args := pauseArgs(pause)
	args["actor"], args["reason"], args["duration"] = pause.Actor, pause.Reason, duration
	batch := new(pgx.Batch)
	batch.Queue(`LOCK operator.pauses IN SHARE ROW EXCLUSIVE MODE`)
	batch.Queue(`DELETE FROM operator.pauses WHERE `+isAbout, args)
	batch.Queue(`INSERT INTO operator.pauses (name, code, system, actor, reason, until)
		VALUES (@name, @code, @system, @actor, @reason, now() + nullif(@duration::interval, '0'))`, args)
	return c.transact(ctx, "pause", func(tx pgx.Tx) error { return tx.SendBatch(ctx, batch).Close() })
}

// Resume ends a pause.
func (c Control) Resume(ctx context.Context, pause report.Pause) error {
	return c.exec(ctx, "resume", `DELETE FROM operator.pauses WHERE `+isAbout, pauseArgs(pause))
}

func pauseArgs(pause report.Pause) pgx.NamedArgs {
	tag := subscriptions.ParseTag(pause.Tag)
	return pgx.NamedArgs{"name": pause.Name, "code": tag.Code, "system": tag.System}
}

// AppendAudit implements audit.Store.
func (c Control) AppendAudit(ctx context.Context, records []report.Audit) error {
	encoded, err := json.Marshal(records)
	if err != nil {
		return err
	}
	// PostgreSQL has no text for a NUL, and one record that held it would block the trail.
	return c.exec(ctx, "append to the audit trail", `
		INSERT INTO operator.audit (at, actor, reason, change, error)
		SELECT time, actor, reason, change, coalesce(error, '') FROM json_to_recordset($1) AS r (time timestamptz, actor text, reason text, change json, error text)`,
		strings.ReplaceAll(string(encoded), `\u0000`, `\ufffd`))
}

// RecentChanges returns the latest audit records, newest first, without the renewals that would crowd out the rest.
func (c Control) RecentChanges(ctx context.Context, limit int) ([]report.Audit, error) {
	return query(
		ctx,
		c.DB,
		"read the audit trail",
		pgx.RowToStructByPos[report.Audit],
		`SELECT at, actor, reason, change, error FROM operator.audit WHERE change->>'action' <> 'renew' ORDER BY id DESC LIMIT $1`,
		limit,
	)
}
