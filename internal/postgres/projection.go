package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fhiroperator/fhir-operator/internal/projection"
)

// Projection is the projection.Store.
type Projection struct {
	*DB
	// Server is the URL of the FHIR server that the writes come from.
	Server string
}

// States implements projection.Store.
func (p Projection) States(
	ctx context.Context, target projection.Target, ids []string,
) (map[string]projection.State, error) {
	sql := `SELECT resource_id, version, writes, last_updated, deleted FROM ` + versionsTable(target.ID) + `
		WHERE resource_id = ANY ($1)`
	states := make(map[string]projection.State, len(ids))
	scan := func(row pgx.CollectableRow) (id string, err error) {
		var s projection.State
		err = row.Scan(&id, &s.Version, &s.Writes, &s.Updated, &s.Deleted)
		states[id] = s
		return id, err
	}
	_, err := queryView(ctx, p.DB, target.ID, "read stored versions", scan, sql, ids)
	return states, err
}

// Write implements projection.Store.
func (p Projection) Write(
	ctx context.Context, batches []projection.Batch, guard projection.Guard,
) ([]projection.WriteResult, error) {
	results := make([]projection.WriteResult, len(batches))
	t := newTrip(batches)
	t.pipeline.Queue(`SELECT operator.begin_writing($1, $2, $3)`, t.ids, int64(lockViews), p.Server)
	for i, batch := range batches {
		result := &results[i]
		t.call(writeFunction(batch.Target.ID), batch, guard, &result.Written, &result.Suspect, &result.KeptOut)
	}
	if err := p.commit(ctx, "write", t); err != nil {
		return nil, err
	}
	return results, nil
}

// Compare implements projection.Store.
func (p Projection) Compare(ctx context.Context, batches []projection.Batch) ([]projection.Comparison, error) {
	results := make([]projection.Comparison, len(batches))
	t := newTrip(batches)
	t.pipeline.Queue(viewSettings)
	for i, batch := range batches {
		result := &results[i]
		// The function has the signature of the one that writes. It ignores the guard, and suspects nothing.
		t.call(compareFunction(batch.Target.ID), batch, projection.IfNewer, &result.Differing, nil, &result.KeptOut)
	}
	if err := p.commit(ctx, "compare", t); err != nil {
		return nil, err
	}
	return results, nil
}

// trip is a whole transaction that is sent in one round trip.
type trip struct {
	// ids are the definitions that have any records, in the order in which every writer locks them.
	ids      []int
	pipeline *pgx.Batch
}

func newTrip(batches []projection.Batch) trip {
	t := trip{pipeline: new(pgx.Batch)}
	for _, batch := range batches {
		if len(batch.Records) > 0 {
			t.ids = append(t.ids, batch.Target.ID)
		}
	}
	slices.Sort(t.ids)
	// Under a stricter default, the snapshot would date from before the wait for the lock, and miss an erasure.
	t.pipeline.Queue(`BEGIN ISOLATION LEVEL READ COMMITTED`)
	return t
}

// call queues a function of definition.sql, unless the batch is empty. Its results are scanned once the trip is made.
func (t trip) call(function string, batch projection.Batch, guard projection.Guard, results ...any) {
	if len(batch.Records) == 0 {
		return
	}
	sql := `SELECT * FROM ` + function + `($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`
	t.pipeline.Queue(sql, arguments(batch, guard)...).QueryRow(func(row pgx.Row) error { return row.Scan(results...) })
}

// arguments are those of the template "signature" in definition.sql.
func arguments(batch projection.Batch, guard projection.Guard) []any {
	var (
		n         = len(batch.Records)
		ids       = make([]string, n)
		versions  = make([]int64, n)
		times     = make([]time.Time, n)
		deleted   = make([]bool, n)
		retracted = make([]bool, n)
		patients  = make([]string, n)
		failures  = make([]string, n)
		writes    = make([]int64, n)
	)
	for i, r := range batch.Records {
		ids[i] = r.ID
		versions[i] = r.Version
		times[i] = r.Updated
		deleted[i] = r.Deleted
		retracted[i] = r.Retracted
		patients[i] = strings.Join(r.Patients, " ")
		failures[i] = r.Failure
		writes[i] = r.Writes
	}
	isRepair := guard == projection.IfUntouched
	return []any{ids, versions, times, deleted, retracted, patients, failures, writes, batch.RowsJSON(), isRepair}
}

// commit makes the trip, unless it has no records.
func (p Projection) commit(ctx context.Context, step string, t trip) error {
	if len(t.ids) == 0 {
		return nil
	}
	t.pipeline.Queue(`COMMIT`)
	return p.useViews(ctx, t.ids, step, func(conn *pgxpool.Conn) error {
		err := conn.SendBatch(ctx, t.pipeline).Close()
		if sqlState(err) != "" {
			_, _ = conn.Exec(ctx, `ROLLBACK`) // Without it, or if it fails, the pool discards the connection.
		}
		return err
	})
}

// Read returns what a live view holds of one resource, or nil.
func (p Projection) Read(ctx context.Context, view, id string) (*projection.Stored, error) {
	found, err := p.find(ctx, `name = $1 AND state = 'live'`, view)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	o := found[0]
	sql := fmt.Sprintf(`
		SELECT version, deleted, retracted, coalesce(failure, ''),
			(SELECT coalesce(jsonb_agg(to_jsonb(_r.*) - 'resource_id'), '[]') FROM %s _r WHERE resource_id = $1)
		FROM %s WHERE resource_id = $1 AND NOT hidden`, o.Table(), o.Versions())
	scan := func(row pgx.CollectableRow) (*projection.Stored, error) {
		s := &projection.Stored{ResourceType: o.Resource, ResourceID: id}
		return s, row.Scan(&s.Version, &s.Deleted, &s.Retracted, &s.Failure, &s.Rows)
	}
	stored, err := queryView(ctx, p.DB, o.id, "read a resource", scan, sql, id)
	if err != nil || len(stored) == 0 {
		return nil, err
	}
	return stored[0], nil
}
