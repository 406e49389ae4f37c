package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Gaps keeps the times when managed Subscriptions were not delivering.
type Gaps struct{ *DB }

// RecordSightings implements reconcile.GapRecorder. A Subscription with a new id was re-created by someone else
// between two sightings, so that is a gap too.
func (g Gaps) RecordSightings(ctx context.Context, sightings []report.Sighting) error {
	batch := new(pgx.Batch)
	batch.Queue(`LOCK operator.sightings IN EXCLUSIVE MODE`)
	for _, s := range sightings {
		batch.Queue(`INSERT INTO operator.gaps SELECT name, delivering_at FROM operator.sightings
			WHERE name = $1 AND delivering_at <= $2 AND (NOT $3 OR subscription_id <> $4) ON CONFLICT DO NOTHING`, s.Name, s.At, s.Delivering, s.ID)
		if s.Delivering {
			batch.Queue(`UPDATE operator.gaps SET until = $2 WHERE name = $1 AND until IS NULL AND since < $2`, s.Name, s.At)
			batch.Queue(`INSERT INTO operator.sightings AS s VALUES ($1, $2, $3) ON CONFLICT (name) DO UPDATE
				SET subscription_id = excluded.subscription_id, delivering_at = excluded.delivering_at WHERE s.delivering_at <= excluded.delivering_at`, s.Name, s.ID, s.At)
		}
	}
	return g.transact(ctx, "record gaps", func(tx pgx.Tx) error { return tx.SendBatch(ctx, batch).Close() })
}

// Recent returns a Subscription's latest gaps, newest first.
func (g Gaps) Recent(ctx context.Context, name string, limit int) ([]report.Gap, error) {
	return query(ctx, g.DB, "read gaps", func(row pgx.CollectableRow) (gap report.Gap, err error) {
		err = row.Scan(&gap.Since, moment{&gap.Until})
		return gap, err
	}, `SELECT since, until FROM operator.gaps WHERE name = $1 ORDER BY since DESC LIMIT $2`, name, limit)
}
