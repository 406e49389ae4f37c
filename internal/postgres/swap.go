package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

const lockNotAvailable = "55P03"

// dependentsSQL describes what users have attached to a table ($1) and its SQL view ($2). DROP refuses some of these,
// such as a view, but silently takes others along, such as an index, a trigger or a row security policy.
const dependentsSQL = `
	WITH ours AS (SELECT oid, reltype, relrowsecurity FROM pg_class WHERE oid IN (to_regclass($1), to_regclass($2)))
	SELECT DISTINCT CASE WHEN w.ev_class IS NULL THEN pg_describe_object(d.classid, d.objid, 0) ELSE pg_describe_object('pg_class'::regclass, w.ev_class, 0) END
	FROM ours JOIN pg_depend d ON (d.refclassid, d.refobjid) IN (('pg_class'::regclass, ours.oid), ('pg_type'::regclass, ours.reltype))
	LEFT JOIN pg_rewrite w ON d.classid = 'pg_rewrite'::regclass AND w.oid = d.objid
	WHERE d.deptype IN ('n', 'a') AND d.objid IS DISTINCT FROM to_regclass($3) AND (w.ev_class IS NULL OR w.ev_class IS DISTINCT FROM to_regclass($2))
		AND NOT EXISTS (SELECT FROM pg_constraint c WHERE d.classid = 'pg_constraint'::regclass AND c.oid = d.objid AND c.contype = 'n')
	UNION SELECT 'row security on ' || oid::regclass FROM ours WHERE relrowsecurity
	ORDER BY 1`

// grantsSQL writes the statements that give a new relation ($1 by name) the grants of the old, for the columns in $2.
const grantsSQL = `
	SELECT format('GRANT %s %s ON %s TO %s %s', privilege_type, columns, $1::text,
		CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
	FROM (
		SELECT relacl, NULL FROM pg_class WHERE oid = to_regclass($1)
		UNION ALL
		SELECT attacl, format('(%I)', attname) FROM pg_attribute WHERE attrelid = to_regclass($1) AND attname = ANY ($2)
	) acls (acl, columns), aclexplode(acl)`

// Swap implements mirror.Store. Readers wait for the moment that it takes, and then see the new table.
func (m Mirror) Swap(ctx context.Context, target projection.Target) (blockers []string, err error) {
	err = m.changeViews(ctx, "swap in the view "+target.View.Name, func(tx pgx.Tx) error {
		found, err := findObjects(ctx, tx, `name = $1`, target.View.Name)
		if err != nil || len(found) == 0 {
			return err
		}
		built := found[len(found)-1]
		if built.id != target.ID || built.state != mirror.Building {
			return nil // Another replica has swapped it in, or replaced it.
		}
		live := built
		live.schema, live.table, live.columns = m.schema, target.View.Name, target.View.Columns
		var grants []string
		if old := found[0]; old.state == mirror.Live {
			live.schema = old.schema
			if blockers, grants, err = dropLive(ctx, tx, old, live); err != nil || len(blockers) > 0 {
				return err
			}
		}
		if _, err := tx.Exec(ctx, fmt.Sprintf(`ALTER TABLE %s SET SCHEMA %s; ALTER TABLE %s RENAME TO %s`, built.Table(), pgx.Identifier{live.schema}.Sanitize(),
			pgx.Identifier{live.schema, built.table}.Sanitize(), pgx.Identifier{live.table}.Sanitize())); err != nil {
			return err
		}
		if err := live.create(ctx, tx, "functions", "projection"); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, strings.Join(grants, ";")); err != nil {
			return err
		}
		_, err = tx.Exec(ctx, `UPDATE operator.views SET state = 'live', table_schema = $2, table_name = $3 WHERE id = $1`, live.id, live.schema, live.table)
		return err
	})
	if sqlState(err) == lockNotAvailable {
		return []string{"a long transaction that is reading the table"}, nil
	}
	return blockers, err
}

// dropLive drops the old table and returns the grants that it had, unless something of the users' depends on it.
func dropLive(ctx context.Context, tx pgx.Tx, old, next objects) (blockers, grants []string, err error) {
	dependents := func() {
		blockers, err = collect(ctx, tx, pgx.RowTo[string], dependentsSQL, old.Table(), old.Projection(), pgx.Identifier{old.schema, old.Index()}.Sanitize())
	}
	if dependents(); err != nil || len(blockers) > 0 {
		return blockers, nil, err
	}
	columns := view.Bookkeeping()
	for _, c := range next.columns {
		columns = append(columns, c.Name)
	}
	for _, relation := range []string{old.Table(), old.Projection()} {
		more, err := collect(ctx, tx, pgx.RowTo[string], grantsSQL, relation, columns)
		if grants = append(grants, more...); err != nil {
			return nil, nil, err
		}
	}
	// New readers queue behind this lock, so it must not wait long for an old one. They take the SQL view first.
	if _, err := tx.Exec(ctx, fmt.Sprintf(`SET LOCAL lock_timeout = '2s'; DROP VIEW IF EXISTS %s; LOCK %s`, old.Projection(), old.Table())); err != nil {
		return nil, nil, err
	}
	if dependents(); err != nil || len(blockers) > 0 {
		return nil, nil, errors.Join(err, errors.New("an object was attached to the table during the swap"))
	}
	if _, err := tx.Exec(ctx, `DROP TABLE `+old.Table()); err != nil {
		return nil, nil, err
	}
	return nil, grants, retire(ctx, tx, old)
}
