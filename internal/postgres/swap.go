package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/projection"
)

// Lacking implements mirror.Store.
func (m Mirror) Lacking(ctx context.Context, id int) (mirror.Lack, error) {
	const sameName = `name = (SELECT name FROM operator.views WHERE id = $1)`
	old, err := m.find(ctx, `state = 'live' AND `+versionsExist+` AND `+sameName, id)
	if err != nil || len(old) == 0 {
		return mirror.Lack{}, err
	}
	sql := fmt.Sprintf(`
		WITH lacking AS MATERIALIZED (
			SELECT resource_id FROM %[1]s old
			WHERE NOT deleted AND NOT hidden AND NOT EXISTS (SELECT FROM %[2]s WHERE resource_id = old.resource_id))
		SELECT count(*), (SELECT count(*) FROM %[1]s WHERE NOT deleted AND NOT hidden),
			ARRAY(SELECT resource_id FROM lacking LIMIT %[3]d)
		FROM lacking`, old[0].Versions(), versionsTable(id), mirror.MaxLackingIDs)
	lacks, err := queryView(ctx, m.DB, id, "compare with the old table", pgx.RowToStructByPos[mirror.Lack], sql)
	if err != nil {
		return mirror.Lack{}, err
	}
	return lacks[0], nil
}

// Swap implements mirror.Store. Readers wait for the moment that it takes, and then see the new table.
func (m Mirror) Swap(ctx context.Context, target projection.Target) (dependents []string, err error) {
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
		live := objects{
			id:       built.id,
			schema:   m.schema,
			table:    name,
			Resource: built.Resource,
			state:    mirror.Live,
			columns:  target.View.Columns,
		}
		old := found[0]
		if old.state != mirror.Live {
			return moveIn(ctx, tx, built, live)
		}
		live.schema = old.schema
		return replace(ctx, tx, old, built, live)
	})
	if refusal, ok := errors.AsType[dependentsError](err); ok {
		return refusal.dependents, nil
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

// dropLive takes its locks in the order in which readers and writers do: the SQL view, the versions, the rows.
func dropLive(ctx context.Context, tx pgx.Tx, o objects) error {
	if err := refuseDependents(ctx, tx, o); err != nil { // A swap that cannot be made holds up no reader.
		return err
	}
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
	schema := pgx.Identifier{live.schema}.Sanitize()
	moved := pgx.Identifier{live.schema, built.table}.Sanitize()
	name := pgx.Identifier{live.table}.Sanitize()
	_, err := tx.Exec(ctx, fmt.Sprintf(`LOCK %s; ALTER TABLE %s SET SCHEMA %s; ALTER TABLE %s RENAME TO %s`,
		built.Versions(), built.Table(), schema, moved, name))
	if err != nil {
		return err
	}
	if err := live.install(ctx, tx); err != nil {
		return err
	}
	_, err = tx.Exec(ctx, `
		UPDATE operator.views SET state = 'live', table_schema = $2, table_name = $3, objects_version = $4
		WHERE id = $1`, live.id, live.schema, live.table, objectsVersion)
	return err
}
