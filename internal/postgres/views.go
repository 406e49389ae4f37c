package postgres

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Views implements mirror.Store. It reads only indexes that stay small, however large the views are.
func (m Mirror) Views(ctx context.Context) ([]report.View, error) {
	var ids []int
	views, err := query(ctx, m.DB, "read the views", func(row pgx.CollectableRow) (v report.View, err error) {
		var id int
		var verified mirror.Parts
		err = row.Scan(&id, &v.Name, &v.Resource, &v.Live, &v.Trial, &v.Loaded, moment{&v.Checkpoint}, &v.LagSeconds,
			&v.NoHistory, moment{&v.Counted}, &v.NoCounts, &v.Withheld, &v.Held, &v.Unreadable, &v.UnreadableIDs,
			&verified)
		v.Verified = verified.Stalest().Verified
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
		damaged := slices.IndexFunc(definitions, func(d mirror.Definition) bool {
			return d.ID == ids[i] && d.IsDamaged()
		})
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

const viewsSQL = `
	SELECT id, name, resource_type, state = 'live', origin = 'trial', loaded, checkpoint,
		greatest(0, extract(epoch FROM now() - checkpoint))::float8,
		history_from IS NOT NULL, counted_at, no_counts, d.withheld, d.held, d.unnamed + cardinality(u.ids), u.ids[:3],
		verified
	FROM operator.views,
		LATERAL (
			SELECT coalesce(sum(withheld), 0) withheld, coalesce(sum(held), 0) held, coalesce(sum(unnamed), 0) unnamed
			FROM operator.differences WHERE view_id = id) d,
		LATERAL (
			SELECT ARRAY(SELECT DISTINCT unnest(unreadable) FROM operator.differences WHERE view_id = id ORDER BY 1) ids
		) u
	WHERE state <> 'retired' ORDER BY name, id`

// exactRows is the most rows that status counts one by one.
const exactRows = 100_000

// CountedViews is Views with the number of rows in each live table, where that can be read.
func (m Mirror) CountedViews(ctx context.Context) ([]report.View, error) {
	views, err := m.Views(ctx)
	if err != nil {
		return nil, err
	}
	tables, err := m.find(ctx, `state = 'live' AND `+tableInPlace)
	for _, o := range tables {
		i := slices.IndexFunc(views, func(v report.View) bool { return v.Live && v.Name == o.table })
		if counts, err := m.countRows(ctx, o); err == nil && i >= 0 {
			views[i].Rows = &counts[0]
		}
	}
	return views, err
}

func (m Mirror) countRows(ctx context.Context, o objects) ([]report.RowCount, error) {
	return queryView(ctx, m.DB, o.id, "count rows", pgx.RowToStructByPos[report.RowCount], `
		SELECT rows, rows > $2 FROM pg_class,
			LATERAL (SELECT coalesce(nullif(pg_stat_get_live_tuples(oid), 0), reltuples::bigint)) s (estimate),
			LATERAL (
				SELECT CASE WHEN estimate > $2 THEN estimate
				ELSE (SELECT count(*) FROM (SELECT FROM `+o.Table()+` LIMIT $2 + 1) first) END) c (rows)
		WHERE oid = to_regclass($1)`, o.Table(), int64(exactRows))
}

func (m Mirror) countFailures(ctx context.Context, id int, v *report.View) error {
	scan := func(row pgx.CollectableRow) (*report.View, error) { return v, row.Scan(&v.Failed, &v.Failures) }
	_, err := queryView(ctx, m.DB, id, "count failed resources", scan, `
		WITH failed AS MATERIALIZED (SELECT resource_id, failure FROM `+versionsTable(id)+` WHERE failure IS NOT NULL)
		SELECT count(*),
			ARRAY(SELECT $1 || '/' || resource_id || ': ' || failure FROM failed ORDER BY resource_id LIMIT 3)
		FROM failed`, v.Resource)
	return err
}
