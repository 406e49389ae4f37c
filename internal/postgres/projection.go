package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fhiroperator/fhir-operator/internal/projection"
)

// Projection is the projection.Store.
type Projection struct{ *DB }

// States implements projection.Store.
func (p Projection) States(ctx context.Context, target projection.Target, ids []string) (map[string]projection.State, error) {
	states := make(map[string]projection.State, len(ids))
	rows, _ := p.pool.Query(ctx, `SELECT resource_id, version, writes, last_updated, deleted FROM `+versionsTable(target.ID)+` WHERE resource_id = ANY ($1)`, ids)
	var id string
	var s projection.State
	_, err := pgx.ForEachRow(rows, []any{&id, &s.Version, &s.Writes, &s.Updated, &s.Deleted}, func() error {
		states[id] = s
		return nil
	})
	return states, classify("read stored versions", err)
}

// Write implements projection.Store.
func (p Projection) Write(ctx context.Context, batches []projection.Batch, repair bool) ([]projection.Verdicts, error) {
	verdicts, err := p.call(ctx, writeFunction, batches, repair)
	return verdicts, classify("write", err)
}

// Compare implements projection.Store.
func (p Projection) Compare(ctx context.Context, batches []projection.Batch) ([]projection.Verdicts, error) {
	verdicts, err := p.call(ctx, compareFunction, batches, false)
	return verdicts, classify("compare", err)
}

// call sends a whole transaction in one round trip. definition.sql has the functions.
func (p Projection) call(ctx context.Context, function func(id int) string, batches []projection.Batch, repair bool) ([]projection.Verdicts, error) {
	verdicts := make([]projection.Verdicts, len(batches))
	pipeline := new(pgx.Batch)
	// Under a stricter default, the snapshot would date from before the wait for the lock, and miss an erasure.
	pipeline.Queue(`BEGIN ISOLATION LEVEL READ COMMITTED`)
	pipeline.Queue(`SELECT pg_advisory_xact_lock_shared($1)`, int64(lockViews))
	for i, batch := range batches {
		if len(batch.Records) > 0 {
			sql := `SELECT * FROM ` + function(batch.Target.ID) + `($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`
			pipeline.Queue(sql, append(arguments(batch.Records), repair)...).QueryRow(func(row pgx.Row) error {
				return row.Scan(&verdicts[i].Accepted, &verdicts[i].Suspect, &verdicts[i].Erased)
			})
		}
	}
	pipeline.Queue(`COMMIT`)
	err := p.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		err := conn.SendBatch(ctx, pipeline).Close()
		if sqlState(err) != "" {
			_, _ = conn.Exec(ctx, `ROLLBACK`) // Without it, or if it fails, the pool discards the connection.
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return verdicts, nil
}

func arguments(records []projection.Record) []any {
	n, size := len(records), len("[]")
	ids, patients, failures := make([]string, n), make([]string, n), make([]string, n)
	versions, writes, times := make([]int64, n), make([]int64, n), make([]time.Time, n)
	deleted, retracted := make([]bool, n), make([]bool, n)
	for i, r := range records {
		ids[i], patients[i], failures[i] = r.ID, strings.Join(r.Patients, " "), r.Failure
		versions[i], writes[i], times[i] = r.Version, r.Writes, r.Updated
		deleted[i], retracted[i] = r.Deleted, r.Retracted
		size += len(r.Rows)
	}
	rows := append(make([]byte, 0, size), '[')
	for _, r := range records {
		rows = append(rows, r.Rows...)
	}
	return []any{ids, versions, times, deleted, retracted, patients, failures, writes, append(bytes.TrimSuffix(rows, []byte(",")), ']')}
}

// classify replaces the errors whose text may quote a value.
func classify(step string, err error) error {
	switch state := sqlState(err); {
	case state == "42P01" || state == "42883": // No such table, or function.
		return wrap(step, projection.ErrRetired)
	case strings.HasPrefix(state, "22"):
		return projection.ValueError{Reason: "it does not fit its column's type (SQLSTATE " + state + ")"}
	case strings.HasPrefix(state, "23") || strings.HasPrefix(state, "54") || strings.HasPrefix(state, "P0"):
		return projection.ValueError{Reason: "a constraint, index or trigger on the table rejects it (SQLSTATE " + state + ")"}
	}
	return wrap(step, err)
}

// Read returns what a live view holds of one resource, or nil.
func (p Projection) Read(ctx context.Context, view, id string) (*projection.Stored, error) {
	if err := p.Migrate(ctx); err != nil {
		return nil, err
	}
	found, err := findObjects(ctx, p.pool, `name = $1 AND state = 'live'`, view)
	if err != nil || len(found) == 0 {
		return nil, wrap("read a resource", err)
	}
	s := projection.Stored{ResourceType: found[0].Resource, ResourceID: id}
	err = p.pool.QueryRow(ctx, fmt.Sprintf(`
		SELECT version, deleted, retracted, coalesce(failure, ''),
			(SELECT coalesce(jsonb_agg(to_jsonb(_r.*) - 'resource_id'), '[]') FROM %s _r WHERE resource_id = $1)
		FROM %s WHERE resource_id = $1 AND NOT hidden`, found[0].Table(), found[0].Versions()), id,
	).Scan(&s.Version, &s.Deleted, &s.Retracted, &s.Failure, &s.Rows)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	return &s, wrap("read a resource", err)
}
