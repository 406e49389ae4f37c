package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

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

// Swap implements mirror.Store.
func (m Mirror) Swap(ctx context.Context, target projection.Target) (obstacles []string, err error) {
	// A large table gets its new columns first, so that its readers need not wait while they are filled.
	for _, step := range []swapStep{succession.addAhead, succession.carryOut} {
		err = m.swapStep(ctx, target, step)
		if obstacles := obstaclesIn(err); len(obstacles) > 0 {
			return obstacles, nil
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// swapStep is one transaction of a swap.
type swapStep func(succession, context.Context, pgx.Tx) error

func (m Mirror) swapStep(ctx context.Context, target projection.Target, step swapStep) error {
	name := target.View.Name
	return m.changeView(ctx, "swap in the view "+name, name, func(tx pgx.Tx) error {
		found, err := findObjects(ctx, tx, `name = $1`, name)
		if err != nil || len(found) == 0 {
			return err
		}
		old, built := found[0], found[len(found)-1]
		if built.id != target.ID || built.state != mirror.Building {
			return nil // Another replica has swapped it in, or replaced it.
		}
		live := objects{
			id:       built.id,
			schema:   m.schema,
			table:    name,
			Resource: built.Resource,
			state:    mirror.Live,
			columns:  target.View.OwnColumns(),
		}
		if old.state != mirror.Live {
			return moveIn(ctx, tx, built, live)
		}
		if inPlace, err := old.holds(ctx, tx, tableInPlace); err != nil || !inPlace {
			return errors.Join(err, errors.New("the old table was dropped or renamed during the sweep"))
		}
		live.schema = old.schema
		return step(succession{objects: live, Old: old, Built: built}, ctx, tx)
	})
}

// obstaclesError rolls a swap back.
type obstaclesError struct{ obstacles []string }

func (e obstaclesError) Error() string { return strings.Join(e.obstacles, "; ") }

// obstaclesIn returns what of the users' has made a swap fail. It quotes no message, which may hold a row's value.
func obstaclesIn(err error) []string {
	if refusal, ok := errors.AsType[obstaclesError](err); ok {
		return refusal.obstacles
	}
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok:
		return nil
	case refusal.Code == lockNotAvailable || refusal.Code == deadlockDetected:
		return errLongTransaction.obstacles
	case refusesValue(refusal.Code):
		culprit := cmp.Or(refusal.ConstraintName, "a constraint, index or trigger on the table")
		return []string{culprit + ", which rejects the new rows (SQLSTATE " + refusal.Code + ")"}
	}
	return nil
}

// moveIn puts a built table under its view's name, which has no other.
func moveIn(ctx context.Context, tx pgx.Tx, built, live objects) error {
	if err := refuseTaken(ctx, tx, live.Table(), live.Projection()); err != nil {
		return err
	}
	err := runAll(ctx, tx,
		`LOCK `+built.Versions(),
		`ALTER TABLE `+built.Table()+` SET SCHEMA `+quote(live.schema),
		`ALTER TABLE `+quote(live.schema, built.table)+` RENAME TO `+quote(live.table))
	if err != nil {
		return err
	}
	if err := live.install(ctx, tx); err != nil {
		return err
	}
	return makeLive(ctx, tx, live)
}

func makeLive(ctx context.Context, tx pgx.Tx, o objects) error {
	_, err := tx.Exec(ctx, `
		UPDATE operator.views
		SET state = 'live', table_schema = $2, table_name = $3, rows_table = to_regclass($4), objects_version = $5
		WHERE id = $1`, o.id, o.schema, o.table, o.Table(), objectsVersion)
	return err
}
