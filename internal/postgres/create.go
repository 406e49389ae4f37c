package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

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
		o := objects{schema: c.schema, table: v.Name, Resource: v.Resource, state: mirror.Live, columns: v.OwnColumns()}
		for _, other := range existing {
			if other.state == mirror.Live {
				o.state = mirror.Building
				continue
			}
			if err := retire(ctx, tx, other); err != nil {
				return err
			}
		}
		if err := create(ctx, tx, o, v, origin); err != nil {
			return err
		}
		if o.state == mirror.Building {
			return nil
		}
		// A renamed table has taken its policies and revoked grants along. Its successor must not be more open.
		const renamedSQL = `SELECT id FROM operator.views WHERE name = $1 AND ` + renamedAway
		renamed, err := collect(ctx, tx, pgx.RowTo[int], renamedSQL, v.Name)
		if err != nil || len(renamed) == 0 {
			return err
		}
		return revokeAll(ctx, tx, o.Table(), o.Projection())
	})
}

func create(ctx context.Context, tx pgx.Tx, o objects, v *view.View, origin mirror.Origin) error {
	const nextID = `SELECT nextval(pg_get_serial_sequence('operator.views', 'id'))`
	if err := tx.QueryRow(ctx, nextID).Scan(&o.id); err != nil {
		return err
	}
	if o.state == mirror.Building {
		o.schema = "operator"
		o.table = buildingName(o.id)
	}
	if err := refuseTaken(ctx, tx, o.Table(), o.Projection()); err != nil {
		return err
	}
	if err := runParts(ctx, tx, o, "tables"); err != nil {
		return err
	}
	if err := o.install(ctx, tx); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, `
		INSERT INTO operator.views (id, name, resource_type, hash, definition, state,
			table_schema, table_name, rows_table, objects_version, origin)
		OVERRIDING SYSTEM VALUE VALUES ($1, $2, $3, $4, $5, $6, $7, $8, to_regclass($9), $10, $11)`,
		o.id, v.Name, v.Resource, v.Hash(), string(v.Definition), o.state,
		o.schema, o.table, o.Table(), objectsVersion, origin.String())
	return err
}

func refuseTaken(ctx context.Context, tx pgx.Tx, names ...string) error {
	taken, err := collect(ctx, tx, pgx.RowTo[string],
		`SELECT name FROM unnest($1::text[]) name WHERE to_regclass(name) IS NOT NULL`, names)
	if len(taken) > 0 {
		const text = "%s exists, and the operator did not make it: rename it or the view, or set database.schema"
		return fmt.Errorf(text, taken[0])
	}
	return err
}
