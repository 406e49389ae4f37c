package postgres

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Mirror is the mirror.Store.
type Mirror struct {
	*DB
	// Server is the URL of the FHIR server that is being read.
	Server string
}

// Dialect implements mirror.Store.
func (m Mirror) Dialect(ctx context.Context, detect func() (string, error)) (string, error) {
	stored, err := query(
		ctx,
		m.DB,
		"read the dialect",
		pgx.RowTo[string],
		`SELECT dialect FROM operator.server WHERE dialect IS NOT NULL`,
	)
	if err != nil {
		return "", err
	}
	if len(stored) > 0 {
		return stored[0], nil
	}
	dialect, err := detect()
	if err != nil {
		return "", err
	}
	return dialect, m.exec(
		ctx,
		"store the dialect",
		`UPDATE operator.server SET dialect = $1 WHERE url = $2`,
		dialect,
		m.Server,
	)
}

// record sends statements about what was read from the server, unless the database is no longer bound to that one.
func (m Mirror) record(ctx context.Context, ids []int, step string, queue func(*pgx.Batch)) error {
	batch := new(pgx.Batch)
	batch.Queue(`SELECT FROM operator.server FOR SHARE`) // A rebinding waits for this transaction, or this one for it.
	batch.Queue(`SELECT operator.require_server($1)`, m.Server)
	queue(batch)
	return m.useViews(ctx, ids, step, func(conn *pgxpool.Conn) error { return conn.SendBatch(ctx, batch).Close() })
}

// Begin implements mirror.Store.
func (m Mirror) Begin(ctx context.Context, id int, clock mirror.Clock) (p mirror.Progress, err error) {
	err = m.record(ctx, []int{id}, "store the checkpoint", func(batch *pgx.Batch) {
		batch.Queue(viewSettings)
		batch.Queue(`
			UPDATE operator.views SET clock_lead = $3, loaded_until = coalesce(loaded_until, 'epoch'), checkpoint = CASE
				WHEN checkpoint IS NULL THEN least($2, (SELECT min(last_updated) FROM `+versionsTable(id)+` WHERE NOT deleted))
				WHEN clock_lead - $3 > $4 THEN least($2, checkpoint - (clock_lead - $3))
				WHEN checkpoint > $2::timestamptz + $5::interval THEN $2::timestamptz - $5::interval
				ELSE checkpoint END
			WHERE id = $1 RETURNING checkpoint, loaded_until, loaded, history_from, counted_at, next_part`,
			id, clock.Now, clock.Lead, mirror.ClockJitter, mirror.ClockLookback,
		).QueryRow(func(row pgx.Row) error {
			return row.Scan(
				&p.Checkpoint,
				&p.LoadedUntil,
				&p.Loaded,
				moment{&p.HistoryFrom},
				moment{&p.Counted},
				moment{&p.NextPart},
			)
		})
	})
	return p, err
}

// update sets columns of some definitions. The first argument is $2.
func (m Mirror) update(ctx context.Context, ids []int, assignments string, args ...any) error {
	return m.record(ctx, nil, "store the progress", func(batch *pgx.Batch) {
		batch.Queue(
			`UPDATE operator.views SET claimed_at = now(), `+assignments+` WHERE `+inOrder,
			append([]any{ids}, args...)...)
	})
}

// AdvanceLoad implements mirror.Store.
func (m Mirror) AdvanceLoad(ctx context.Context, ids []int, until time.Time) error {
	return m.update(ctx, ids, `loaded_until = greatest(loaded_until, $2)`, until)
}

// AdvanceCheckpoint implements mirror.Store.
func (m Mirror) AdvanceCheckpoint(ctx context.Context, ids []int, checkpoint time.Time) error {
	return m.update(ctx, ids, `checkpoint = greatest(checkpoint, $2)`, checkpoint)
}

// NoteHistoryRefused implements mirror.Store.
func (m Mirror) NoteHistoryRefused(ctx context.Context, ids []int) error {
	return m.update(ctx, ids, `history_from = coalesce(history_from, checkpoint)`)
}

// NoteHistoryRead implements mirror.Store.
func (m Mirror) NoteHistoryRead(ctx context.Context, ids []int) error {
	return m.update(ctx, ids, `history_from = NULL`)
}

// NoteCount implements mirror.Store.
func (m Mirror) NoteCount(ctx context.Context, ids []int, c mirror.Counted) error {
	return m.update(ctx, ids, `loaded = true, no_counts = $2, counted_at = coalesce($3, counted_at), next_part = $4`,
		c.Refused, nullable(c.At), nullable(c.NextPart))
}

const viewsSQL = `
	SELECT id, name, resource_type, state = 'live', origin = 'trial', loaded, checkpoint, greatest(0, extract(epoch FROM now() - checkpoint))::float8,
		history_from IS NOT NULL, counted_at, no_counts, d.withheld, d.held, d.unnamed + cardinality(u.ids), u.ids[:3]
	FROM operator.views,
		LATERAL (SELECT coalesce(sum(withheld), 0) withheld, coalesce(sum(held), 0) held, coalesce(sum(unnamed), 0) unnamed
			FROM operator.differences WHERE view_id = id) d,
		LATERAL (SELECT ARRAY(SELECT DISTINCT unnest(unreadable) FROM operator.differences WHERE view_id = id ORDER BY 1) ids) u
	WHERE state <> 'retired' ORDER BY name, id`

// Views implements mirror.Store. It reads only indexes that stay small, however large the views are.
func (m Mirror) Views(ctx context.Context) ([]report.View, error) {
	var ids []int
	views, err := query(ctx, m.DB, "read the views", func(row pgx.CollectableRow) (v report.View, err error) {
		var id int
		err = row.Scan(&id, &v.Name, &v.Resource, &v.Live, &v.Trial, &v.Loaded, moment{&v.Checkpoint}, &v.LagSeconds,
			&v.NoHistory, moment{&v.Counted}, &v.NoCounts, &v.Withheld, &v.Held, &v.Unreadable, &v.UnreadableIDs)
		ids = append(ids, id)
		return v, err
	}, viewsSQL)
	if err != nil {
		return nil, err
	}
	definitions, err := Catalog{m.DB}.Definitions(ctx)
	if err != nil {
		return nil, err
	}
	for i := range views {
		damaged := slices.IndexFunc(
			definitions,
			func(d mirror.Definition) bool { return d.ID == ids[i] && d.IsDamaged() },
		)
		if damaged >= 0 {
			views[i].Damage = definitions[damaged].Damage
			continue
		}
		err := m.countFailures(ctx, ids[i], &views[i])
		if own, ok := errors.AsType[projection.TargetError](err); ok {
			views[i].Error = own.Error()
		} else if err != nil {
			return nil, err
		}
	}
	return views, nil
}

func (m Mirror) countFailures(ctx context.Context, id int, v *report.View) error {
	_, err := queryView(ctx, m.DB, id, "count failed resources", func(row pgx.CollectableRow) (*report.View, error) {
		return v, row.Scan(&v.Failed, &v.Failures)
	}, `WITH failed AS MATERIALIZED (SELECT resource_id, failure FROM `+versionsTable(id)+` WHERE failure IS NOT NULL)
		SELECT count(*), ARRAY(SELECT $1 || '/' || resource_id || ': ' || failure FROM failed ORDER BY resource_id LIMIT 3) FROM failed`,
		v.Resource)
	return err
}
