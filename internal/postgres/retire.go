package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/mirror"
)

// Retire implements mirror.Catalog.
func (c Catalog) Retire(ctx context.Context, d mirror.Definition) error {
	return c.changeView(ctx, "retire a definition of the view "+d.Name, d.Name, func(tx pgx.Tx) error {
		found, err := findObjects(ctx, tx, `id = $1 AND (state = 'building' OR NOT `+tableInPlace+`)`, d.ID)
		if err != nil || len(found) == 0 {
			return err
		}
		o := found[0]
		if err := dropProjection(ctx, tx, o); err != nil {
			return err
		}
		return retire(ctx, tx, o)
	})
}

// dropProjection drops the SQL view under a definition's name, if it is the operator's own.
func dropProjection(ctx context.Context, tx pgx.Tx, o objects) error {
	ours, err := o.holds(ctx, tx, projectionInPlace)
	if err != nil || !ours {
		return err
	}
	dependents, err := dependentsOf(ctx, tx, o, o.Projection())
	if err != nil {
		return err
	}
	if len(dependents) > 0 {
		return errors.New("first drop what depends on it: " + strings.Join(dependents.descriptions(), "; "))
	}
	return runAll(ctx, tx, `DROP VIEW `+o.Projection())
}

// retire takes a definition's functions, without which no replica can write for it. It needs no lock on its tables.
func retire(ctx context.Context, tx pgx.Tx, o objects) error {
	_, err := tx.Exec(ctx, fmt.Sprintf(`DROP FUNCTION IF EXISTS %s, %s;
		DELETE FROM operator.differences WHERE view_id = %d;
		UPDATE operator.views SET state = 'retired' WHERE id = %[3]d`, o.Write(), o.Compare(), o.id))
	return err
}

// Tidy implements mirror.Catalog. A table that someone has renamed is theirs to drop. Until they do, its versions are
// kept too, so that an erasure still reaches it.
func (c Catalog) Tidy(ctx context.Context) error {
	leftovers, err := query(ctx, c.DB, "find retired tables", pgx.RowTo[int], `
		SELECT id FROM operator.views
		WHERE state = 'retired' AND (`+versionsExist+` OR `+tableExists+`) AND NOT (`+renamedAway+`)`)
	for _, id := range leftovers {
		err = errors.Join(err, c.inPassing(ctx, "drop retired tables", func(tx pgx.Tx) error {
			return dropTables(ctx, tx, objects{id: id, schema: "operator", table: buildingName(id)})
		}))
	}
	return errors.Join(err, c.dropUnfilledColumns(ctx))
}

// dropUnfilledColumns drops those that were added ahead of a swap which is no longer to come, unless they are in use.
func (c Catalog) dropUnfilledColumns(ctx context.Context) error {
	const hasSome = `state = 'live' AND ahead <> '{}' AND ` + tableInPlace + `
		AND name NOT IN (SELECT name FROM operator.views WHERE state = 'building')`
	found, err := c.find(ctx, hasSome)
	for _, o := range found {
		err = errors.Join(err, c.inPassing(ctx, "drop unfilled columns", func(tx pgx.Tx) error {
			const lock = `SELECT unnest(ahead)
				FROM (SELECT ahead FROM operator.views WHERE id = $1 AND ` + hasSome + ` FOR UPDATE) v`
			columns, err := collect(ctx, tx, pgx.RowTo[string], lock, o.id)
			if err != nil {
				return err
			}
			dependents, err := dependentsOf(ctx, tx, o, o.Table())
			if err != nil || len(dependents.on(columns)) > 0 {
				return err
			}
			if err := dropColumns(ctx, tx, o, columns); err != nil {
				return err
			}
			_, err = tx.Exec(ctx, `UPDATE operator.views SET ahead = '{}' WHERE id = $1 AND ahead = $2`, o.id, columns)
			return err
		}))
	}
	return err
}

// renamedAway is true of a retired definition whose table someone has kept under another name.
const renamedAway = `state = 'retired' AND ` + tableExists + `
	AND rows_table IS DISTINCT FROM to_regclass('operator.rows_' || id)`

// inPassing runs a transaction that drops what is left over, if nothing stands in its way.
func (c Catalog) inPassing(ctx context.Context, step string, drop func(pgx.Tx) error) error {
	err := c.transact(ctx, step, func(tx pgx.Tx) error {
		if err := waitForLocks(ctx, tx, 50*time.Millisecond); err != nil {
			return err
		}
		return drop(tx)
	})
	switch sqlState(err) {
	case lockNotAvailable, dependentObjects, insufficientRights: // They do no harm, and the next sweep tries again.
		return nil
	}
	return err
}

func dropTables(ctx context.Context, tx pgx.Tx, o objects) error {
	_, err := tx.Exec(ctx, fmt.Sprintf(`DROP TABLE IF EXISTS %s, %s; DROP FUNCTION IF EXISTS %s;
		UPDATE operator.views SET rows_table = NULL WHERE id = %d`, o.Versions(), o.Table(), o.Visible(), o.id))
	return err
}
