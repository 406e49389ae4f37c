package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

// briefWait is how long a change to a table waits for its lock. The table's readers and writers queue behind it.
const briefWait = 2 * time.Second

// Catalog is the mirror.Catalog.
type Catalog struct{ *DB }

// Bind implements mirror.Catalog.
func (c Catalog) Bind(ctx context.Context, url string) (string, error) {
	if err := c.exec(
		ctx,
		"bind",
		`INSERT INTO operator.server (url) VALUES ($1) ON CONFLICT DO NOTHING`,
		url,
	); err != nil {
		return "", err
	}
	bound, err := query(ctx, c.DB, "bind", pgx.RowTo[string], `SELECT url FROM operator.server`)
	if err != nil {
		return "", err
	}
	return bound[0], nil
}

// Rebind ties the database to another server. The checkpoints were on the old one's clock, so each view loads again.
// Once it has returned, nothing that was read from the old server can be stored.
func (c Catalog) Rebind(ctx context.Context, url string) error {
	return c.transact(ctx, "rebind", func(tx pgx.Tx) error {
		if err := lockExclusively(ctx, tx, lockViews); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `
			WITH moved AS (UPDATE operator.server SET url = $1, dialect = NULL WHERE url <> $1 RETURNING 1),
			forgotten AS (DELETE FROM operator.differences WHERE EXISTS (SELECT FROM moved))
			UPDATE operator.views SET checkpoint = NULL, loaded_until = NULL, loaded = false, history_from = NULL,
				clock_lead = NULL, counted_at = NULL, next_part = NULL, no_counts = false
			WHERE id IN (SELECT id FROM operator.views WHERE EXISTS (SELECT FROM moved) ORDER BY id FOR UPDATE)`, url)
		return err
	})
}

// Heartbeat implements mirror.Catalog. Its time is in the column claimed_at.
func (c Catalog) Heartbeat(ctx context.Context, ids []int) error {
	return c.exec(ctx, "claim the views", `UPDATE operator.views SET claimed_at = now() WHERE `+inOrder, ids)
}

// Adopt implements mirror.Catalog.
func (c Catalog) Adopt(ctx context.Context, ids []int, origin mirror.Origin) error {
	return c.exec(ctx, "adopt the views", `UPDATE operator.views SET origin = $2 WHERE `+inOrder, ids, origin.String())
}

// inOrder selects the definitions in $1, locked in the one order that keeps concurrent updates from deadlocking.
const inOrder = `id IN (SELECT id FROM operator.views WHERE id = ANY ($1) ORDER BY id FOR UPDATE)`

// changeView runs a transaction that changes the objects of one view. It holds up no other view.
func (db *DB) changeView(ctx context.Context, step, name string, work func(pgx.Tx) error) error {
	return db.transact(ctx, step, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1, hashtext($2))`, lockDefinitions, name); err != nil {
			return err
		}
		if err := waitForLocks(ctx, tx, briefWait); err != nil {
			return err
		}
		if err := becomeOwner(ctx, tx); err != nil {
			return err
		}
		return work(tx)
	})
}

// Create implements mirror.Catalog. A view's first definition is live at once, since there is no other to read.
func (c Catalog) Create(ctx context.Context, v *view.View, origin mirror.Origin, newest int) error {
	return c.changeView(ctx, "create the view "+v.Name, v.Name, func(tx pgx.Tx) error {
		existing, err := findObjects(ctx, tx, `name = $1`, v.Name)
		if err != nil {
			return err
		}
		actualNewest := mirror.NoDefinition
		if len(existing) > 0 {
			actualNewest = existing[len(existing)-1].id
		}
		if actualNewest != newest {
			return nil
		}
		o := objects{schema: c.schema, table: v.Name, Resource: v.Resource, state: mirror.Live, columns: v.Columns}
		for _, other := range existing {
			if other.state == mirror.Live {
				o.state = mirror.Building
			} else if err := retire(ctx, tx, other); err != nil {
				return err
			}
		}
		if err := create(ctx, tx, o, v, origin); err != nil || o.state == mirror.Building {
			return err
		}
		// The policies and the revoked grants of a renamed table have gone with it. Its successor must not be more open.
		renamed, err := collect(
			ctx,
			tx,
			pgx.RowTo[int],
			`SELECT id FROM operator.views WHERE name = $1 AND `+renamedAway,
			v.Name,
		)
		if err != nil || len(renamed) == 0 {
			return err
		}
		return revokeAll(ctx, tx, o.Table(), o.Projection())
	})
}

// renamedAway is true of a retired definition whose table someone has kept under another name.
const renamedAway = `state = 'retired' AND ` + tableExists + ` AND rows_table IS DISTINCT FROM to_regclass('operator.rows_' || id)`

func create(ctx context.Context, tx pgx.Tx, o objects, v *view.View, origin mirror.Origin) error {
	if err := tx.QueryRow(
		ctx,
		`SELECT nextval(pg_get_serial_sequence('operator.views', 'id'))`,
	).Scan(
		&o.id,
	); err != nil {
		return err
	}
	if o.state == mirror.Building {
		o.schema, o.table = "operator", buildingName(o.id)
	}
	if err := refuseTaken(ctx, tx, o.Table(), o.Projection()); err != nil {
		return err
	}
	if err := o.run(ctx, tx, "tables"); err != nil {
		return err
	}
	if err := o.install(ctx, tx); err != nil {
		return err
	}
	_, err := tx.Exec(
		ctx,
		`
		INSERT INTO operator.views (id, name, resource_type, hash, definition, state, table_schema, table_name, rows_table, objects_version, origin)
		OVERRIDING SYSTEM VALUE VALUES ($1, $2, $3, $4, $5, $6, $7, $8, to_regclass($9), $10, $11)`,
		o.id,
		v.Name,
		v.Resource,
		v.Hash(),
		string(v.Definition),
		o.state,
		o.schema,
		o.table,
		o.Table(),
		objectsVersion,
		origin.String(),
	)
	return err
}

func refuseTaken(ctx context.Context, tx pgx.Tx, names ...string) error {
	taken, err := collect(ctx, tx, pgx.RowTo[string],
		`SELECT name FROM unnest($1::text[]) name WHERE to_regclass(name) IS NOT NULL`, names)
	if len(taken) > 0 {
		return fmt.Errorf(
			"%s exists, and the operator did not make it: rename it or the view, or set database.schema",
			taken[0],
		)
	}
	return err
}

// Refit implements mirror.Catalog.
func (c Catalog) Refit(ctx context.Context, target projection.Target) error {
	name := target.View.Name
	// Only a role with more rights than the service's can do this, and only such a role can have made it necessary.
	err := c.transact(ctx, "take over the view "+name, func(tx pgx.Tx) error {
		if err := waitForLocks(ctx, tx, briefWait); err != nil {
			return err
		}
		if needed, err := (objects{id: target.ID}).holds(ctx, tx, otherOwner); err != nil || !needed {
			return err
		}
		_, err := tx.Exec(ctx, `SELECT operator.hand_over(`+ownerSQL+`)`)
		return err
	})
	if sqlState(err) == insufficientRights {
		return errors.New(
			"the tables of the view " + name + " belong to another role: operator doctor gives the statement to run",
		)
	}
	if err != nil {
		return err
	}
	return c.changeView(ctx, "refit the view "+name, name, func(tx pgx.Tx) error {
		found, err := findObjects(ctx, tx, `id = $1 AND objects_version <= $2`, target.ID, objectsVersion)
		if err != nil || len(found) == 0 {
			return err
		}
		o := found[0]
		o.columns = target.View.Columns
		return refit(ctx, tx, o)
	})
}

func refit(ctx context.Context, tx pgx.Tx, o objects) error {
	hasProjection, err := o.holds(ctx, tx, projectionInPlace)
	if err != nil {
		return err
	}
	if !hasProjection {
		if err := refuseTaken(ctx, tx, o.Projection()); err != nil {
			return err
		}
	}
	if err := o.install(ctx, tx); err != nil {
		return err
	}
	if !hasProjection {
		if err := revokeAll(ctx, tx, o.Projection()); err != nil {
			return err
		}
	}
	_, err = tx.Exec(ctx, `UPDATE operator.views SET objects_version = $2 WHERE id = $1`, o.id, objectsVersion)
	return err
}

// Retire implements mirror.Catalog.
func (c Catalog) Retire(ctx context.Context, d mirror.Definition) error {
	return c.changeView(ctx, "retire a definition of the view "+d.Name, d.Name, func(tx pgx.Tx) error {
		found, err := findObjects(ctx, tx, `id = $1 AND (state = 'building' OR NOT `+tableInPlace+`)`, d.ID)
		if err != nil || len(found) == 0 {
			return err
		}
		if err := dropProjection(ctx, tx, found[0]); err != nil {
			return err
		}
		return retire(ctx, tx, found[0])
	})
}

// dropProjection drops the SQL view under a definition's name, if it is the operator's own.
func dropProjection(ctx context.Context, tx pgx.Tx, o objects) error {
	ours, err := o.holds(ctx, tx, projectionInPlace)
	if err != nil || !ours {
		return err
	}
	if err := refuseDependents(ctx, tx, o); err != nil {
		return err
	}
	_, err = tx.Exec(ctx, `DROP VIEW `+o.Projection())
	return err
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
		SELECT id FROM operator.views WHERE state = 'retired' AND (`+versionsExist+` OR `+tableExists+`) AND NOT (`+renamedAway+`)`)
	for _, id := range leftovers {
		err = errors.Join(err, c.dropLeftovers(ctx, id))
	}
	return err
}

func (c Catalog) dropLeftovers(ctx context.Context, id int) error {
	err := c.transact(ctx, "drop retired tables", func(tx pgx.Tx) error {
		if err := waitForLocks(ctx, tx, 50*time.Millisecond); err != nil {
			return err
		}
		return dropTables(ctx, tx, objects{id: id, schema: "operator", table: buildingName(id)})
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
