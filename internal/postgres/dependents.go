package postgres

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"
)

// refuseDependents looks at a definition's SQL view, and at its table if that is still under its name.
func refuseDependents(ctx context.Context, tx pgx.Tx, o objects) error {
	index := pgx.Identifier{o.schema, o.Index()}.Sanitize()
	dependents, err := collect(ctx, tx, pgx.RowTo[string], dependentsSQL, o.Table(), o.Projection(), index)
	if len(dependents) > 0 {
		return dependentsError{dependents}
	}
	return err
}

// dependentsSQL describes what users have attached to a table ($1) and its SQL view ($2). DROP refuses some of these,
// such as a view, but silently takes others along, such as an index, a trigger or a row security policy.
const dependentsSQL = `
	WITH ours AS (SELECT oid, reltype, relrowsecurity FROM pg_class WHERE oid IN (to_regclass($1), to_regclass($2)))
	SELECT DISTINCT CASE WHEN w.ev_class IS NULL THEN pg_describe_object(d.classid, d.objid, 0)
		ELSE pg_describe_object('pg_class'::regclass, w.ev_class, 0) END
	FROM ours
	JOIN pg_depend d
		ON (d.refclassid, d.refobjid) IN (('pg_class'::regclass, ours.oid), ('pg_type'::regclass, ours.reltype))
	LEFT JOIN pg_rewrite w ON d.classid = 'pg_rewrite'::regclass AND w.oid = d.objid
	WHERE d.deptype IN ('n', 'a') AND d.objid IS DISTINCT FROM to_regclass($3)
		AND (w.ev_class IS NULL OR w.ev_class IS DISTINCT FROM to_regclass($2))
		AND NOT EXISTS (
			SELECT FROM pg_constraint c
			WHERE d.classid = 'pg_constraint'::regclass AND c.oid = d.objid AND c.contype = 'n')
	UNION SELECT 'row security on ' || oid::regclass FROM ours WHERE relrowsecurity
	ORDER BY 1`

// dependentsError rolls a swap back.
type dependentsError struct{ dependents []string }

func (e dependentsError) Error() string {
	return "first drop what depends on it: " + strings.Join(e.dependents, "; ")
}
