package postgres

import (
	"context"
	"fmt"
	"iter"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fhiroperator/fhir-operator/internal/projection"
)

// idPage is one step of a walk through a definition's versions.
type idPage struct {
	// Read counts the versions, of which Last has the highest id.
	Read int
	Last string
	Live []string
}

// LiveIDs implements mirror.Store.
func (m Mirror) LiveIDs(ctx context.Context, id int) iter.Seq2[[]string, error] {
	const pageSize = 20_000
	// The filter is outside the limit, so that the plan is a walk of the key whatever the statistics say.
	sql := fmt.Sprintf(`
		SELECT count(*), coalesce(max(resource_id), ''),
			array_agg(resource_id) FILTER (WHERE NOT deleted AND NOT hidden)
		FROM (SELECT resource_id, deleted, hidden FROM %s WHERE resource_id > $1 ORDER BY resource_id LIMIT %d) page`,
		versionsTable(id), pageSize)
	return func(yield func([]string, error) bool) {
		var after string
		for {
			pages, err := queryView(ctx, m.DB, id, "list stored resources", pgx.RowToStructByPos[idPage], sql, after)
			if err != nil {
				yield(nil, err)
				return
			}
			page := pages[0]
			if !yield(page.Live, nil) || page.Read < pageSize {
				return
			}
			after = page.Last
		}
	}
}

// CountStrays implements mirror.Store.
func (m Mirror) CountStrays(ctx context.Context, id int) (count int, err error) {
	err = m.withStrays(ctx, id, func(tx pgx.Tx, strays string) error {
		return tx.QueryRow(ctx, `SELECT count(*) `+strays).Scan(&count)
	})
	return count, err
}

// RemoveStrays implements mirror.Store. It counts first, so that a table without any needs no lock for writing.
func (m Mirror) RemoveStrays(ctx context.Context, id int) (count int, err error) {
	err = m.withStrays(ctx, id, func(tx pgx.Tx, strays string) error {
		err := tx.QueryRow(ctx, `SELECT count(*) `+strays).Scan(&count)
		if err != nil || count == 0 {
			return err
		}
		_, err = tx.Exec(ctx, `DELETE `+strays)
		return err
	})
	return count, err
}

// withStrays runs a transaction, and gives it the FROM and WHERE clauses that select a definition's stray rows.
func (m Mirror) withStrays(ctx context.Context, id int, work func(tx pgx.Tx, strays string) error) error {
	found, err := m.find(ctx, `id = $1`, id)
	if err != nil {
		return err
	}
	if len(found) == 0 {
		return projection.TargetError{IDs: []int{id}, Cause: projection.ErrRetired}
	}
	strays := fmt.Sprintf(`
		FROM %s r WHERE NOT EXISTS (
			SELECT FROM %s v WHERE v.resource_id = r.resource_id AND NOT v.deleted AND NOT v.hidden)`,
		found[0].Table(), found[0].Versions())
	return m.useViews(ctx, []int{id}, "find stray rows", func(conn *pgxpool.Conn) error {
		return transact(ctx, conn, func(tx pgx.Tx) error {
			if err := waitForLocks(ctx, tx, briefWait); err != nil {
				return err
			}
			return work(tx, strays)
		})
	})
}
