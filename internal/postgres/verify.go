package postgres

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/projection"
)

// idPage is one step of a walk through a definition's versions.
type idPage struct {
	// Read counts the versions, of which Last has the latest time.
	Read int
	Last time.Time
	Live []string
}

// LiveIDs implements mirror.Store.
func (m Mirror) LiveIDs(ctx context.Context, id int, span feed.Window) iter.Seq2[[]string, error] {
	const pageSize = 20_000
	sql := fmt.Sprintf(`
		SELECT count(*), coalesce(max(last_updated), $1), array_agg(resource_id) FILTER (WHERE NOT hidden)
		FROM (SELECT resource_id, last_updated, hidden %s ORDER BY last_updated FETCH FIRST %d ROWS WITH TIES) page`,
		inSpan(id, "$1", "$2"), pageSize)
	scan := pgx.RowToStructByPos[idPage]
	return func(yield func([]string, error) bool) {
		for from := span.From; ; {
			pages, err := queryView(ctx, m.DB, id, "list stored resources", scan, sql, from, span.To)
			if err != nil {
				yield(nil, err)
				return
			}
			page := pages[0]
			if !yield(page.Live, nil) || page.Read < pageSize {
				return
			}
			from = page.Last.Add(time.Microsecond)
		}
	}
}

// Verified implements mirror.Store.
func (m Mirror) Verified(ctx context.Context, id int) (mirror.Parts, error) {
	const sql = `SELECT verified FROM operator.views WHERE id = $1`
	found, err := query(ctx, m.DB, "read what is verified", pgx.RowTo[mirror.Parts], sql, id)
	return slices.Concat(found...), err
}

// NoteVerified implements mirror.Store. Unlike other progress it is no keepalive, since any replica may verify.
func (m Mirror) NoteVerified(ctx context.Context, id int, parts mirror.Parts) error {
	return m.record(ctx, nil, "store what is verified", func(batch *pgx.Batch) {
		batch.Queue(`UPDATE operator.views SET verified = $2 WHERE id = $1`, id, parts)
	})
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
