package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
)

// dependent is an object that users have attached to a relation. DROP refuses some of these, such as a view, but
// silently takes others along, such as an index or a constraint.
type dependent struct {
	Description string
	// Column is empty if it depends on the relation as a whole.
	Column string
}

type dependents []dependent

// dependentsOf looks at a definition's table or its SQL view, and leaves out the operator's own objects.
func dependentsOf(ctx context.Context, q querier, o objects, relation string) (dependents, error) {
	return collect(ctx, q, pgx.RowToStructByPos[dependent], dependentsSQL, relation, o.Projection(), ownIndexName)
}

// PostgreSQL does not record which columns the function of a trigger uses, so its text is searched for them. The
// first column is resource_id, by whatever name, whose NOT NULL is the operator's.
const dependentsSQL = `
	SELECT CASE WHEN w.rulename IS DISTINCT FROM '_RETURN' THEN pg_describe_object(d.classid, d.objid, 0)
		ELSE pg_describe_object('pg_class'::regclass, w.ev_class, 0) END, coalesce(attname, '')
	FROM pg_class ours
	JOIN pg_depend d
		ON (d.refclassid, d.refobjid) IN (('pg_class'::regclass, ours.oid), ('pg_type'::regclass, ours.reltype))
	LEFT JOIN pg_attribute ON attrelid = ours.oid AND attnum = d.refobjsubid
	LEFT JOIN pg_rewrite w ON d.classid = 'pg_rewrite'::regclass AND w.oid = d.objid
	WHERE ours.oid = to_regclass($1) AND d.deptype IN ('n', 'a')
		AND (w.rulename IS DISTINCT FROM '_RETURN' OR w.ev_class IS DISTINCT FROM to_regclass($2))
		AND NOT EXISTS (
			SELECT FROM pg_class i WHERE d.classid = 'pg_class'::regclass AND i.oid = d.objid AND i.relname ~ $3)
		AND NOT EXISTS (
			SELECT FROM pg_constraint c
			WHERE d.classid = 'pg_constraint'::regclass AND c.oid = d.objid AND c.contype = 'n')
	UNION
	SELECT 'the constraint NOT NULL', attname FROM pg_attribute
	WHERE attrelid = to_regclass($1) AND attnum > 1 AND attnotnull AND attname <> 'resource_id'
	UNION
	SELECT pg_describe_object('pg_trigger'::regclass, t.oid, 0), attname
	FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid JOIN pg_attribute ON attrelid = tgrelid,
		regexp_matches(prosrc, '\m(?:new|old)\s*\.\s*"?(\w+)', 'gi') used
	WHERE tgrelid = to_regclass($1) AND attname IN (used[1], lower(used[1]))
	ORDER BY 1, 2`

// on returns those that use one of the columns.
func (all dependents) on(columns []string) dependents {
	return slices.DeleteFunc(slices.Clone(all), func(d dependent) bool { return !slices.Contains(columns, d.Column) })
}

func (all dependents) descriptions() (list []string) {
	for _, d := range all {
		list = append(list, d.Description)
	}
	return slices.Compact(list)
}
