package postgres

import (
	"context"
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
	}, `
		SELECT name, code, system, actor, reason, since, until FROM operator.pauses
		WHERE until IS NULL OR until > now()`)
	return pauses, err
}

// Pause holds a job, or a Subscription with its tag, for a time, or until it is resumed if that is zero.
func (c Control) Pause(ctx context.Context, pause report.Pause, duration time.Duration) error {
	args := pauseArgs(pause)
	args["actor"] = pause.Actor
	args["reason"] = pause.Reason
	args["duration"] = duration
	batch := new(pgx.Batch)
	batch.Queue(`DELETE FROM operator.pauses WHERE `+isAbout, args)
	batch.Queue(`INSERT INTO operator.pauses (name, code, system, actor, reason, until)
		VALUES (@name, @code, @system, @actor, @reason, now() + nullif(@duration::interval, '0'))`, args)
	change := report.Change{Action: report.Hold, Subject: pause.Problem().Subject}
	if duration > 0 {
		change.Fields = []report.Field{{Name: "until", After: report.Time(time.Now().Add(duration))}}
	}
	queueAudit(batch, report.Audit{Time: time.Now(), Actor: pause.Actor, Reason: pause.Reason, Change: change})
	return c.sendAlone(ctx, "pause", "operator.pauses", batch)
}

// Resume ends a pause.
func (c Control) Resume(ctx context.Context, pause report.Pause, actor string) error {
	batch := new(pgx.Batch)
	batch.Queue(`DELETE FROM operator.pauses WHERE `+isAbout, pauseArgs(pause))
	change := report.Change{Action: report.Resume, Subject: pause.Problem().Subject}
	queueAudit(batch, report.Audit{Time: time.Now(), Actor: actor, Reason: "operator resume", Change: change})
	return c.send(ctx, "resume", batch)
}

func pauseArgs(pause report.Pause) pgx.NamedArgs {
	tag := subscriptions.ParseTag(pause.Tag)
	return pgx.NamedArgs{"name": pause.Name, "code": tag.Code, "system": tag.System}
}
