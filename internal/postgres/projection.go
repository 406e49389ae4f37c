package postgres

import (
	"bytes"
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
	ctx context.Context,
	target projection.Target,
	ids []string,
) (map[string]projection.State, error) {
	states := make(map[string]projection.State, len(ids))
	_, err := queryView(
		ctx,
		p.DB,
		target.ID,
		"read stored versions",
		func(row pgx.CollectableRow) (id string, err error) {
			var s projection.State
			err = row.Scan(&id, &s.Version, &s.Writes, &s.Updated, &s.Deleted)
			states[id] = s
			return id, err
		},
		`SELECT resource_id, version, writes, last_updated, deleted FROM `+versionsTable(
			target.ID,
		)+` WHERE resource_id = ANY ($1)`,
		ids,
	)
	return states, err
}

// Write implements projection.Store.
func (p Projection) Write(ctx context.Context, batches []projection.Batch, repair bool) ([]projection.Verdicts, error) {
	call := newCall(batches)
	call.pipeline.Queue(`SELECT operator.begin_writing($1, $2, $3)`, call.ids, int64(lockViews), p.Server)
	call.queue(writeFunction, repair)
	return p.send(ctx, "write", call)
}

// Compare implements projection.Store.
func (p Projection) Compare(ctx context.Context, batches []projection.Batch) ([]projection.Verdicts, error) {
	call := newCall(batches)
	call.pipeline.Queue(viewSettings)
	call.queue(compareFunction, false)
	return p.send(ctx, "compare", call)
}

// call is a whole transaction that is sent in one round trip. definition.sql has the functions.
type call struct {
	batches []projection.Batch
	// ids are the definitions that have any records, in the order in which every writer locks them.
	ids      []int
	pipeline *pgx.Batch
	verdicts []projection.Verdicts
}

func newCall(batches []projection.Batch) call {
	c := call{batches: batches, pipeline: new(pgx.Batch), verdicts: make([]projection.Verdicts, len(batches))}
	for _, batch := range batches {
		if len(batch.Records) > 0 {
			c.ids = append(c.ids, batch.Target.ID)
		}
	}
	slices.Sort(c.ids)
	// Under a stricter default, the snapshot would date from before the wait for the lock, and miss an erasure.
	c.pipeline.Queue(`BEGIN ISOLATION LEVEL READ COMMITTED`)
	return c
}

func (c call) queue(function func(id int) string, repair bool) {
	for i, batch := range c.batches {
		if len(batch.Records) == 0 {
			continue
		}
		sql := `SELECT * FROM ` + function(batch.Target.ID) + `($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`
		c.pipeline.Queue(sql, append(arguments(batch.Records), repair)...).QueryRow(func(row pgx.Row) error {
			return row.Scan(&c.verdicts[i].Accepted, &c.verdicts[i].Suspect, &c.verdicts[i].Erased)
		})
	}
	c.pipeline.Queue(`COMMIT`)
}

func (p Projection) send(ctx context.Context, step string, c call) ([]projection.Verdicts, error) {
	if len(c.ids) == 0 {
		return c.verdicts, nil
	}
	err := p.useViews(ctx, c.ids, step, func(conn *pgxpool.Conn) error {
		err := conn.SendBatch(ctx, c.pipeline).Close()
		if sqlState(err) != "" {
			_, _ = conn.Exec(ctx, `ROLLBACK`) // Without it, or if it fails, the pool discards the connection.
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return c.verdicts, nil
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
	return []any{
		ids,
		versions,
		times,
		deleted,
		retracted,
		patients,
		failures,
		writes,
		append(bytes.TrimSuffix(rows, []byte(",")), ']'),
	}
}

// Read returns what a live view holds of one resource, or nil.
func (p Projection) Read(ctx context.Context, view, id string) (*projection.Stored, error) {
	found, err := p.find(ctx, `name = $1 AND state = 'live'`, view)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	o := found[0]
	stored, err := queryView(
		ctx,
		p.DB,
		o.id,
		"read a resource",
		func(row pgx.CollectableRow) (*projection.Stored, error) {
			s := &projection.Stored{ResourceType: o.Resource, ResourceID: id}
			return s, row.Scan(&s.Version, &s.Deleted, &s.Retracted, &s.Failure, &s.Rows)
		},
		fmt.Sprintf(`
		SELECT version, deleted, retracted, coalesce(failure, ''),
			(SELECT coalesce(jsonb_agg(to_jsonb(_r.*) - 'resource_id'), '[]') FROM %s _r WHERE resource_id = $1)
		FROM %s WHERE resource_id = $1 AND NOT hidden`, o.Table(), o.Versions()),
		id,
	)
	if err != nil || len(stored) == 0 {
		return nil, err
	}
	return stored[0], nil
}
