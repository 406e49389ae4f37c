package postgres

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Control keeps pauses and the audit trail.
type Control struct{ *DB }

// Pauses implements sweeper.PauseStore.
func (c Control) Pauses(ctx context.Context) (report.Pauses, error) {
	pauses := report.Pauses{}
	_, err := query(ctx, c.DB, "read pauses", func(row pgx.CollectableRow) (p report.Pause, err error) {
		err = row.Scan(&p.Name, &p.Actor, &p.Reason, &p.Since, moment{&p.Until})
		pauses[p.Name] = p
		return p, err
	}, `SELECT name, actor, reason, since, until FROM operator.pauses WHERE until IS NULL OR until > now()`)
	return pauses, err
}

// Pause holds a job or a Subscription for a time, or until it is resumed if that is zero.
func (c Control) Pause(ctx context.Context, name, actor, reason string, duration time.Duration) error {
	return c.exec(ctx, "pause", `
		INSERT INTO operator.pauses VALUES ($1, $2, $3, now(), now() + nullif($4::interval, '0'))
		ON CONFLICT (name) DO UPDATE SET actor = excluded.actor, reason = excluded.reason, since = excluded.since, until = excluded.until`,
		name, actor, reason, duration)
}

// Resume ends a pause, and says whether there was one.
func (c Control) Resume(ctx context.Context, name string) (bool, error) {
	ended, err := query(ctx, c.DB, "resume", pgx.RowTo[bool], `DELETE FROM operator.pauses WHERE name = $1 RETURNING until IS NULL OR until > now()`, name)
	return len(ended) > 0 && ended[0], err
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
	return query(ctx, c.DB, "read the audit trail", pgx.RowToStructByPos[report.Audit],
		`SELECT at, actor, reason, change, error FROM operator.audit WHERE change->>'action' <> 'renew' ORDER BY id DESC LIMIT $1`, limit)
}
