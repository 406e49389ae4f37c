package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/mirror"
)

// briefWait is how long a change to a table waits for its lock. The table's readers and writers queue behind it.
const briefWait = 2 * time.Second

// Catalog is the mirror.Catalog.
type Catalog struct{ *DB }

// Bind implements mirror.Catalog.
func (c Catalog) Bind(ctx context.Context, url string) (string, error) {
	err := c.exec(ctx, "bind", `INSERT INTO operator.server (url) VALUES ($1) ON CONFLICT DO NOTHING`, url)
	if err != nil {
		return "", err
	}
	bound, err := query(ctx, c.DB, "bind", pgx.RowTo[string], `SELECT url FROM operator.server`)
	if err != nil {
		return "", err
	}
	return bound[0], nil
}

// Rebind ties the database to another server. The checkpoints were on the old one's clock, so each view loads again.
// Once it has returned, nothing that was read from the old server can be stored.
func (c Catalog) Rebind(ctx context.Context, url string) error {
	return c.transact(ctx, "rebind", func(tx pgx.Tx) error {
		if err := lockExclusively(ctx, tx, lockViews); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `
			WITH moved AS (UPDATE operator.server SET url = $1, dialect = NULL WHERE url <> $1 RETURNING 1),
			forgotten AS (DELETE FROM operator.differences WHERE EXISTS (SELECT FROM moved))
			UPDATE operator.views SET checkpoint = NULL, loaded_spans = '{}', loaded = false, history_from = NULL,
				overlap = NULL, verified = NULL,
				clock_lead = NULL, counted_at = NULL, next_part = NULL, no_counts = false
			WHERE id IN (SELECT id FROM operator.views WHERE EXISTS (SELECT FROM moved) ORDER BY id FOR UPDATE)`, url)
		return err
	})
}

// Keepalive implements mirror.Catalog. Its time is in the column claimed_at.
func (c Catalog) Keepalive(ctx context.Context, ids []int) error {
	return c.exec(ctx, "claim the views", `UPDATE operator.views SET claimed_at = now() WHERE `+inOrder, ids)
}

// Adopt implements mirror.Catalog.
func (c Catalog) Adopt(ctx context.Context, ids []int, origin mirror.Origin) error {
	return c.exec(ctx, "adopt the views", `UPDATE operator.views SET origin = $2 WHERE `+inOrder, ids, origin.String())
}

// inOrder selects the definitions in $1, locked in the one order that keeps concurrent updates from deadlocking.
const inOrder = `id IN (SELECT id FROM operator.views WHERE id = ANY ($1) ORDER BY id FOR UPDATE)`

// changeView runs a transaction that changes the objects of one view. It holds up no other view.
func (db *DB) changeView(ctx context.Context, step, name string, work func(pgx.Tx) error) error {
	return db.transact(ctx, step, func(tx pgx.Tx) error {
		if err := lockDefinitionsOf(ctx, tx, name); err != nil {
			return err
		}
		if err := waitForLocks(ctx, tx, briefWait); err != nil {
			return err
		}
		if err := becomeOwner(ctx, tx); err != nil {
			return err
		}
		return work(tx)
	})
}

func lockDefinitionsOf(ctx context.Context, tx pgx.Tx, name string) error {
	_, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1, hashtext($2))`, lockDefinitions, name)
	return err
}
