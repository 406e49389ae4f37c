package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/projection"
)

// erasure is the resources that one request comes to.
type erasure struct {
	patients []string
	// ids are by resource type.
	ids map[string][]string
}

// Erase removes resources, and whatever refers to the Patients among them, from every definition of every view, and
// keeps them from coming back. Unless confirmed, it only counts. No write is in flight while it runs.
func (p Projection) Erase(ctx context.Context, subjects []projection.Ref, actor string, confirmed bool) (projection.Receipt, error) {
	receipt, e := projection.Receipt{Actor: actor, Time: time.Now()}, erasure{ids: map[string][]string{}}
	for _, subject := range subjects {
		receipt.Subjects, e.ids[subject.Type] = append(receipt.Subjects, subject.String()), append(e.ids[subject.Type], subject.ID)
	}
	e.patients = slices.Clone(e.ids["Patient"])
	err := p.changeViews(ctx, "erase", func(tx pgx.Tx) (err error) {
		if receipt.Tables, err = e.clear(ctx, tx, confirmed); err != nil || !confirmed {
			return err
		}
		for resourceType, ids := range e.ids {
			if _, err := tx.Exec(ctx, `INSERT INTO operator.erased SELECT operator.digest($1, id) FROM unnest($2::text[]) id ON CONFLICT DO NOTHING`, resourceType, ids); err != nil {
				return err
			}
		}
		return tx.QueryRow(ctx, `INSERT INTO operator.erasures (actor, subjects, tables) VALUES ($1, $2, $3) RETURNING id, erased_at`,
			actor, len(subjects), receipt.Tables).Scan(&receipt.ID, &receipt.Time)
	})
	if err != nil {
		return receipt, err
	}
	err = p.changeViews(ctx, "read the erasure back", func(tx pgx.Tx) error {
		left, err := e.clear(ctx, tx, false)
		if err != nil {
			return err
		}
		if confirmed && slices.ContainsFunc(left, func(c projection.Cleared) bool { return c.Resources+c.Rows > 0 }) {
			return errors.New("some of the data is still there: look for a trigger or a rule on the tables")
		}
		receipt.NotCleared, err = collect(ctx, tx, pgx.RowTo[string], copiesSQL)
		return err
	})
	receipt.Confirmed = confirmed && err == nil
	return receipt, err
}

// copiesSQL names the materialized views that users have made from the operator's tables, at any remove.
const copiesSQL = `
	WITH RECURSIVE readers (oid) AS (
		SELECT to_regclass(format('%I.%I', table_schema, table_name))::oid FROM operator.views WHERE state = 'live'
		UNION
		SELECT w.ev_class FROM readers JOIN pg_depend d ON d.refobjid = readers.oid AND d.classid = 'pg_rewrite'::regclass JOIN pg_rewrite w ON w.oid = d.objid
	)
	SELECT 'the materialized view ' || oid::regclass || ', until it is refreshed' FROM readers JOIN pg_class USING (oid) WHERE relkind = 'm' ORDER BY 1`

// clear adds the resources that refer to the Patients, and then counts or removes them all.
func (e erasure) clear(ctx context.Context, tx pgx.Tx, remove bool) ([]projection.Cleared, error) {
	if _, err := tx.Exec(ctx, `SET LOCAL enable_seqscan = off; SET LOCAL jit = off`); err != nil {
		return nil, err
	}
	altered, err := findObjects(ctx, tx, `NOT `+ownsTable+` AND coalesce(to_regclass(format('%I.%I', table_schema, table_name)),
		to_regclass(format('%I.%I', table_schema, table_name || '_projection'))) IS NOT NULL`)
	if len(altered) > 0 {
		err = fmt.Errorf("%s or its index %s has been renamed or replaced, so it cannot be cleared: undo that, or drop it", altered[0].Table(), altered[0].Index())
	}
	definitions, errAll := findObjects(ctx, tx, `true`)
	withTable, errWith := findObjects(ctx, tx, ownsTable)
	if err := cmp.Or(err, errAll, errWith); err != nil {
		return nil, err
	}
	outdated := map[int][]string{}
	for _, o := range definitions {
		if outdated[o.id], err = e.addReferring(ctx, tx, o, definitions); err != nil {
			return nil, err
		}
	}
	tables := []projection.Cleared{}
	for _, o := range definitions {
		affect := func(table string) (int, error) {
			verb := map[bool]string{true: "DELETE", false: "SELECT"}[remove]
			tag, err := tx.Exec(ctx, fmt.Sprintf(`%s FROM %s WHERE resource_id = ANY ($1)`, verb, table), slices.Concat(e.ids[o.Resource], outdated[o.id]))
			return int(tag.RowsAffected()), err
		}
		cleared := projection.Cleared{Table: o.schema + "." + o.table}
		cleared.Resources, err = affect(o.Versions())
		if err == nil && slices.ContainsFunc(withTable, func(other objects) bool { return other.id == o.id }) {
			cleared.Rows, err = affect(o.Table())
		}
		if err != nil {
			return nil, err
		}
		tables = append(tables, cleared)
	}
	return tables, nil
}

// addReferring adds the resources that refer to the Patients in one definition. Those that another definition holds in a
// later version are left to that one to judge, since they may now be someone else's, and are returned instead.
func (e erasure) addReferring(ctx context.Context, tx pgx.Tx, o objects, definitions []objects) (outdated []string, err error) {
	later := "false"
	for _, other := range definitions {
		if other.Resource == o.Resource && other.id != o.id {
			later += " OR EXISTS (SELECT FROM " + other.Versions() + " WHERE resource_id = v.resource_id AND last_updated > v.last_updated AND NOT deleted)"
		}
	}
	var current []string
	err = tx.QueryRow(ctx, fmt.Sprintf(`SELECT array_agg(resource_id) FILTER (WHERE NOT later), array_agg(resource_id) FILTER (WHERE later)
		FROM (SELECT resource_id, %s AS later FROM %s v WHERE patients && $1) referring`, later, o.Versions()), e.patients).Scan(&current, &outdated)
	e.ids[o.Resource] = append(e.ids[o.Resource], current...)
	return outdated, err
}
