package postgres

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Mirror is the mirror.Store.
type Mirror struct{ *DB }

// Dialect implements mirror.Store.
func (m Mirror) Dialect(ctx context.Context, detect func() (string, error)) (string, error) {
	stored, err := query(ctx, m.DB, "read the dialect", pgx.RowTo[string], `SELECT dialect FROM operator.server WHERE dialect IS NOT NULL`)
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
	return dialect, m.exec(ctx, "store the dialect", `UPDATE operator.server SET dialect = $1`, dialect)
}

// BeginLoad implements mirror.Store.
func (m Mirror) BeginLoad(ctx context.Context, id int, now time.Time) (p mirror.Progress, err error) {
	err = m.pool.QueryRow(ctx, `
		UPDATE operator.views SET loaded_until = coalesce(loaded_until, 'epoch'),
			checkpoint = coalesce(checkpoint, least($2, (SELECT min(last_updated) FROM `+versionsTable(id)+` WHERE NOT deleted)))
		WHERE id = $1 RETURNING checkpoint, loaded_until, loaded`, id, now).Scan(&p.Checkpoint, &p.LoadedUntil, &p.Loaded)
	return p, wrap("store the checkpoint", err)
}

// Advance implements mirror.Store.
func (m Mirror) Advance(ctx context.Context, ids []int, p mirror.Progress) error {
	return m.exec(ctx, "store the checkpoint", `
		UPDATE operator.views SET checkpoint = greatest(checkpoint, $2), loaded_until = greatest(loaded_until, $3), loaded = loaded OR $4, claimed_at = now()
		WHERE `+inOrder, ids, nullable(p.Checkpoint), nullable(p.LoadedUntil), p.Loaded)
}

// NoteHistory implements mirror.Store.
func (m Mirror) NoteHistory(ctx context.Context, ids []int, refused bool) error {
	return m.exec(ctx, "store the checkpoint", `
		UPDATE operator.views SET history_from = CASE WHEN $2 THEN checkpoint END WHERE (history_from IS NOT NULL) <> $2 AND `+inOrder, ids, refused)
}

// Views implements mirror.Store. It reads only indexes that stay small, however large the views are.
func (m Mirror) Views(ctx context.Context) ([]report.View, error) {
	var ids []int
	views, err := query(ctx, m.DB, "read the views", func(row pgx.CollectableRow) (v report.View, err error) {
		ids = append(ids, 0)
		err = row.Scan(&ids[len(ids)-1], &v.Name, &v.Resource, &v.Live, &v.Loaded, moment{&v.Checkpoint}, &v.LagSeconds, &v.NoHistory)
		return v, err
	}, `SELECT id, name, resource_type, state = 'live', loaded, checkpoint, greatest(0, extract(epoch FROM now() - checkpoint))::float8, history_from IS NOT NULL
		FROM operator.views WHERE state <> 'retired' ORDER BY name, id`)
	for i := range views {
		if err == nil {
			// Without statistics, as just after a load, the planner would take most resources for failed and read them all.
			batch := new(pgx.Batch)
			batch.Queue(`SELECT set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)`)
			batch.Queue(fmt.Sprintf(`WITH failed AS MATERIALIZED (SELECT resource_id, failure FROM %s WHERE failure IS NOT NULL)
				SELECT count(*), ARRAY(SELECT $1 || '/' || resource_id || ': ' || failure FROM failed ORDER BY resource_id LIMIT 3) FROM failed`,
				versionsTable(ids[i])), views[i].Resource).QueryRow(func(row pgx.Row) error { return row.Scan(&views[i].Failed, &views[i].Failures) })
			err = wrap("count failed resources", m.pool.SendBatch(ctx, batch).Close())
		}
	}
	return views, err
}

// LiveIDs implements mirror.Store.
func (m Mirror) LiveIDs(ctx context.Context, id int) iter.Seq2[[]string, error] {
	const batch = 20_000
	return func(yield func([]string, error) bool) {
		for after, read := "", batch; read == batch; {
			var ids []string
			// The filter is outside the limit, so that the plan is a walk of the key whatever the statistics say.
			err := m.pool.QueryRow(ctx, fmt.Sprintf(`
				SELECT count(*), coalesce(max(resource_id), ''), array_agg(resource_id) FILTER (WHERE NOT deleted AND NOT hidden)
				FROM (SELECT resource_id, deleted, hidden FROM %s WHERE resource_id > $1 ORDER BY resource_id LIMIT %d) page`,
				versionsTable(id), batch), after).Scan(&read, &after, &ids)
			if !yield(ids, wrap("list stored resources", err)) || err != nil {
				return
			}
		}
	}
}

// Strays implements mirror.Store.
func (m Mirror) Strays(ctx context.Context, id int, remove bool) (count int, err error) {
	found, err := findObjects(ctx, m.pool, `id = $1`, id)
	if err == nil && len(found) == 0 {
		err = projection.ErrRetired
	}
	if err != nil {
		return 0, wrap("find stray rows", err)
	}
	strays := fmt.Sprintf(`FROM %s r WHERE NOT EXISTS (SELECT FROM %s v WHERE v.resource_id = r.resource_id AND NOT v.deleted AND NOT v.hidden)`,
		found[0].Table(), found[0].Versions())
	if err = m.pool.QueryRow(ctx, `SELECT count(*) `+strays).Scan(&count); err == nil && remove && count > 0 {
		_, err = m.pool.Exec(ctx, `DELETE `+strays)
	}
	return count, wrap("find stray rows", err)
}
