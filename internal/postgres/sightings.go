package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/reconcile"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// Sightings is the reconcile.Ledger.
type Sightings struct{ *DB }

// RecordSightings implements reconcile.Ledger. A Subscription with a new id was re-created by someone else
// between two sightings, so that is a gap too.
func (s Sightings) RecordSightings(ctx context.Context, sightings []reconcile.Sighting) error {
	var names tagNames
	for _, seen := range sightings {
		names.add(seen.Name, seen.Tag)
	}
	batch := new(pgx.Batch)
	batch.Queue(`LOCK operator.sightings IN EXCLUSIVE MODE`)
	names.attach(batch, "sightings", "gaps")
	for _, seen := range sightings {
		args := pgx.NamedArgs{
			"code": seen.Tag.Code, "system": seen.Tag.System, "name": seen.Name,
			"id": seen.ID, "criteria": seen.Criteria, "at": seen.At, "delivering": seen.Delivering,
		}
		batch.Queue(openGap, args)
		if seen.Delivering {
			batch.Queue(noteDelivering, args)
		}
	}
	return s.transact(ctx, "record gaps", func(tx pgx.Tx) error { return tx.SendBatch(ctx, batch).Close() })
}

const openGap = `
	INSERT INTO operator.gaps (code, system, name, since)
	SELECT @code, @system, @name, delivering_at FROM operator.sightings
	WHERE ` + hasTag + ` AND delivering_at <= @at AND (NOT @delivering OR subscription_id <> @id)
		AND NOT EXISTS (SELECT FROM operator.gaps WHERE ` + hasTag + ` AND since = delivering_at)
	ON CONFLICT DO NOTHING`

const noteDelivering = `
	WITH closed AS (UPDATE operator.gaps SET until = @at WHERE ` + hasTag + ` AND until IS NULL AND since < @at),
	moved AS (
		UPDATE operator.sightings SET subscription_id = @id, delivering_at = @at
		WHERE ` + hasTag + ` AND delivering_at <= @at
	),
	added AS (
		INSERT INTO operator.sightings (code, system, name, subscription_id, delivering_at)
		SELECT @code, @system, @name, @id, @at
		WHERE NOT EXISTS (SELECT FROM operator.sightings WHERE ` + hasTag + `)
	)
	INSERT INTO operator.managed AS m VALUES (@id, @name, @code, @system, @criteria)
	ON CONFLICT (subscription_id) DO UPDATE
	SET name = excluded.name, code = excluded.code, system = excluded.system, criteria = excluded.criteria
	WHERE m IS DISTINCT FROM excluded`

// Gaps returns a Subscription's latest gaps, newest first.
func (s Sightings) Gaps(ctx context.Context, d subscriptions.Declared, limit int) ([]report.Gap, error) {
	return query(ctx, s.DB, "read gaps", func(row pgx.CollectableRow) (gap report.Gap, err error) {
		err = row.Scan(&gap.Since, moment{&gap.Until})
		return gap, err
	}, `SELECT since, until FROM operator.gaps WHERE `+isAbout+` ORDER BY since DESC LIMIT @limit`,
		pgx.NamedArgs{"code": d.Tag.Code, "system": d.Tag.System, "name": d.Name, "limit": limit})
}

// Managed implements reconcile.Ledger. It changes nothing, not even an empty or older database.
func (s Sightings) Managed(ctx context.Context) ([]reconcile.Managed, error) {
	scan := func(row pgx.CollectableRow) (m reconcile.Managed, err error) {
		err = row.Scan(&m.ID, &m.Name, &m.Tag.Code, &m.Tag.System, &m.Criteria)
		return m, err
	}
	const sql = `SELECT subscription_id, name, code, system, criteria FROM operator.managed`
	return peek(ctx, s.DB, "read the managed Subscriptions", scan, sql)
}

// Release forgets that a Subscription was managed, and says whether it was.
func (s Sightings) Release(ctx context.Context, id string) (bool, error) {
	released, err := query(ctx, s.DB, "release the Subscription", pgx.RowTo[string],
		`DELETE FROM operator.managed WHERE subscription_id = $1 RETURNING name`, id)
	return len(released) > 0, err
}
