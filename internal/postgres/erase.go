package postgres

import (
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
	definitions, err := findObjects(ctx, tx, `true`)
	if err != nil {
		return nil, err
	}
	for _, o := range definitions {
		ids, err := collect(ctx, tx, pgx.RowTo[string], `SELECT resource_id FROM `+o.Versions()+` WHERE patients && $1`, e.patients)
		if e.ids[o.Resource] = append(e.ids[o.Resource], ids...); err != nil {
			return nil, err
		}
	}
	withTable, err := findObjects(ctx, tx, ownsTable)
	if err != nil {
		return nil, err
	}
	affect := func(table string, ids []string) (int, error) {
		verb := "SELECT"
		if remove {
			verb = "DELETE"
		}
		tag, err := tx.Exec(ctx, fmt.Sprintf(`%s FROM %s WHERE resource_id = ANY ($1)`, verb, table), ids)
		return int(tag.RowsAffected()), err
	}
	tables := []projection.Cleared{}
	for _, o := range definitions {
		cleared := projection.Cleared{Table: o.schema + "." + o.table}
		cleared.Resources, err = affect(o.Versions(), e.ids[o.Resource])
		if err == nil && slices.ContainsFunc(withTable, func(other objects) bool { return other.id == o.id }) {
			cleared.Rows, err = affect(o.Table(), e.ids[o.Resource])
		}
		if err != nil {
			return nil, err
		}
		tables = append(tables, cleared)
	}
	return tables, nil
}
