package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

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

// revokeAll takes back what default privileges have given others on a new relation.
func revokeAll(ctx context.Context, tx pgx.Tx, relations ...string) error {
	return runEach(ctx, tx, `
		SELECT DISTINCT format('REVOKE ALL ON %s FROM %s', oid::regclass, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
		FROM pg_class, aclexplode(relacl) WHERE oid IN (SELECT to_regclass(unnest($1::text[]))) AND grantee <> relowner`, relations)
}

// blockedError rolls a swap back.
type blockedError struct{ blockers []string }

func (e blockedError) Error() string {
	return "first drop what depends on it: " + strings.Join(e.blockers, "; ")
}

// Lacking implements mirror.Store.
func (m Mirror) Lacking(ctx context.Context, id int) (mirror.Lack, error) {
	old, err := m.find(
		ctx,
		`state = 'live' AND `+versionsExist+` AND name = (SELECT name FROM operator.views WHERE id = $1)`,
		id,
	)
	if err != nil || len(old) == 0 {
		return mirror.Lack{}, err
	}
	stored := ` FROM ` + old[0].Versions() + ` old WHERE NOT deleted AND NOT hidden`
	lacks, err := queryView(ctx, m.DB, id, "compare with the old table", pgx.RowToStructByPos[mirror.Lack], `
		WITH lacking AS MATERIALIZED (
			SELECT resource_id`+stored+` AND NOT EXISTS (SELECT FROM `+versionsTable(id)+` WHERE resource_id = old.resource_id))
		SELECT count(*), (SELECT count(*)`+stored+`), ARRAY(SELECT resource_id FROM lacking LIMIT 10000) FROM lacking`)
	if err != nil {
		return mirror.Lack{}, err
	}
	return lacks[0], nil
}

// Swap implements mirror.Store. Readers wait for the moment that it takes, and then see the new table.
func (m Mirror) Swap(ctx context.Context, target projection.Target) (blockers []string, err error) {
	name := target.View.Name
	err = m.changeView(ctx, "swap in the view "+name, name, func(tx pgx.Tx) error {
		found, err := findObjects(ctx, tx, `name = $1`, name)
		if err != nil || len(found) == 0 {
			return err
		}
		built := found[len(found)-1]
		if built.id != target.ID || built.state != mirror.Building {
			return nil // Another replica has swapped it in, or replaced it.
		}
		live := objects{built.id, m.schema, name, built.Resource, mirror.Live, target.View.Columns}
		old := found[0]
		if old.state != mirror.Live {
			return moveIn(ctx, tx, built, live)
		}
		live.schema = old.schema
		return replace(ctx, tx, old, built, live)
	})
	if blocked, ok := errors.AsType[blockedError](err); ok {
		return blocked.blockers, nil
	}
	if sqlState(err) == lockNotAvailable {
		return []string{"a long transaction that is using the table"}, nil
	}
	return nil, err
}

// replace gives the built table the old one's name and grants, and no other grants.
func replace(ctx context.Context, tx pgx.Tx, old, built, live objects) error {
	if inPlace, err := old.holds(ctx, tx, tableInPlace); err != nil || !inPlace {
		return errors.Join(err, errors.New("the old table was dropped or renamed during the sweep"))
	}
	if err := refuseDependents(ctx, tx, old); err != nil {
		return err
	}
	grants, err := grantsOf(ctx, tx, old, live.columns)
	if err != nil {
		return err
	}
	if err := dropLive(ctx, tx, old); err != nil {
		return err
	}
	if err := moveIn(ctx, tx, built, live); err != nil {
		return err
	}
	if err := revokeAll(ctx, tx, live.Table(), live.Projection()); err != nil {
		return err
	}
	_, err = tx.Exec(ctx, strings.Join(grants, ";"))
	return err
}

// refuseDependents looks at a definition's SQL view, and at its table if that is still under its name.
func refuseDependents(ctx context.Context, tx pgx.Tx, o objects) error {
	index := pgx.Identifier{o.schema, o.Index()}.Sanitize()
	blockers, err := collect(ctx, tx, pgx.RowTo[string], dependentsSQL, o.Table(), o.Projection(), index)
	if len(blockers) > 0 {
		return blockedError{blockers}
	}
	return err
}

// grantsOf returns the statements that grant what is granted now, on the columns that stay.
func grantsOf(ctx context.Context, tx pgx.Tx, o objects, staying []view.Column) ([]string, error) {
	columns := view.Bookkeeping()
	for _, c := range staying {
		columns = append(columns, c.Name)
	}
	onTable, errTable := collect(ctx, tx, pgx.RowTo[string], grantsSQL, o.Table(), columns)
	onProjection, errProjection := collect(ctx, tx, pgx.RowTo[string], grantsSQL, o.Projection(), columns)
	return append(onTable, onProjection...), cmp.Or(errTable, errProjection)
}

// dropLive takes its locks in the order in which readers and writers do: the SQL view, the versions, the rows.
func dropLive(ctx context.Context, tx pgx.Tx, o objects) error {
	if err := dropProjection(ctx, tx, o); err != nil {
		return err
	}
	err := runEach(ctx, tx, `SELECT 'LOCK ' || name FROM unnest($1::text[]) name WHERE to_regclass(name) IS NOT NULL`,
		[]string{o.Versions(), o.Table()})
	if err != nil {
		return err
	}
	if err := refuseDependents(ctx, tx, o); err != nil { // One may have been attached before the lock.
		return err
	}
	if err := dropTables(ctx, tx, o); err != nil {
		return err
	}
	return retire(ctx, tx, o)
}

// moveIn puts a built table under its view's name.
func moveIn(ctx context.Context, tx pgx.Tx, built, live objects) error {
	if err := refuseTaken(ctx, tx, live.Table(), live.Projection()); err != nil {
		return err
	}
	moved := pgx.Identifier{live.schema, built.table}.Sanitize()
	_, err := tx.Exec(ctx, fmt.Sprintf(
		`LOCK %s; ALTER TABLE %s SET SCHEMA %s; ALTER TABLE %s RENAME TO %s`,
		built.Versions(),
		built.Table(),
		pgx.Identifier{live.schema}.Sanitize(),
		moved,
		pgx.Identifier{live.table}.Sanitize(),
	))
	if err != nil {
		return err
	}
	if err := live.install(ctx, tx); err != nil {
		return err
	}
	_, err = tx.Exec(
		ctx,
		`UPDATE operator.views SET state = 'live', table_schema = $2, table_name = $3, objects_version = $4 WHERE id = $1`,
		live.id,
		live.schema,
		live.table,
		objectsVersion,
	)
	return err
}
