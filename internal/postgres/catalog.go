package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

// Catalog is the mirror.Catalog.
type Catalog struct{ *DB }

// Bind implements mirror.Catalog.
func (c Catalog) Bind(ctx context.Context, url string) (string, error) {
	if err := c.exec(ctx, "bind", `INSERT INTO operator.server (url) VALUES ($1) ON CONFLICT DO NOTHING`, url); err != nil {
		return "", err
	}
	var bound string
	err := c.pool.QueryRow(ctx, `SELECT url FROM operator.server`).Scan(&bound)
	return bound, wrap("bind", err)
}

// Rebind ties the database to another server. The checkpoints were on the old one's clock, so each view loads again.
func (c Catalog) Rebind(ctx context.Context, url string) error {
	return c.exec(ctx, "rebind", `
		WITH moved AS (UPDATE operator.server SET url = $1, dialect = NULL WHERE url <> $1 RETURNING 1)
		UPDATE operator.views SET checkpoint = NULL, loaded_until = NULL, loaded = false, history_from = NULL WHERE EXISTS (SELECT FROM moved)`, url)
}

// Definitions implements mirror.Catalog.
func (c Catalog) Definitions(ctx context.Context) ([]mirror.Definition, error) {
	return query(ctx, c.DB, "read the views", func(row pgx.CollectableRow) (d mirror.Definition, err error) {
		var seconds float64
		err = row.Scan(&d.ID, &d.Name, &d.Hash, &d.State, &d.JSON, moment{&d.Checkpoint}, moment{&d.LoadedUntil}, &d.Loaded, moment{&d.HistoryFrom}, &seconds, &d.TableMissing)
		d.Unclaimed = report.Seconds(seconds)
		return d, err
	}, `SELECT id, name, hash, state, definition, checkpoint, loaded_until, loaded, history_from, extract(epoch FROM now() - claimed_at)::float8, NOT `+ownsTable+`
		FROM operator.views ORDER BY id`)
}

// Claim implements mirror.Catalog.
func (c Catalog) Claim(ctx context.Context, ids []int) error {
	return c.exec(ctx, "claim the views", `UPDATE operator.views SET claimed_at = now() WHERE `+inOrder, ids)
}

// inOrder selects the definitions in $1, locked in the one order that keeps concurrent updates from deadlocking.
const inOrder = `id IN (SELECT id FROM operator.views WHERE id = ANY ($1) ORDER BY id FOR UPDATE)`

// Create implements mirror.Catalog. A view's first definition is live at once, since there is no other to read.
func (c Catalog) Create(ctx context.Context, v *view.View, newest int) error {
	return c.changeViews(ctx, "create the view "+v.Name, func(tx pgx.Tx) error {
		existing, err := findObjects(ctx, tx, `name = $1`, v.Name)
		if err != nil || len(existing) == 0 && newest != 0 || len(existing) > 0 && existing[len(existing)-1].id != newest {
			return err
		}
		o := objects{schema: c.schema, table: v.Name, Resource: v.Resource, state: mirror.Live, columns: v.Columns}
		for _, other := range existing {
			if other.state == mirror.Live {
				o.state = mirror.Building
			} else if err := retire(ctx, tx, other); err != nil {
				return err
			}
		}
		if err := tx.QueryRow(ctx, `SELECT nextval(pg_get_serial_sequence('operator.views', 'id'))`).Scan(&o.id); err != nil {
			return err
		}
		parts := []string{"tables", "functions", "projection"}
		if o.state == mirror.Building {
			o.schema, o.table, parts = "operator", fmt.Sprintf("rows_%d", o.id), parts[:2]
		} else if err := refuseTaken(ctx, tx, o); err != nil {
			return err
		}
		if err := o.create(ctx, tx, parts...); err != nil {
			return err
		}
		_, err = tx.Exec(ctx, `INSERT INTO operator.views (id, name, resource_type, hash, definition, state, table_schema, table_name)
			OVERRIDING SYSTEM VALUE VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`, o.id, v.Name, v.Resource, v.Hash(), string(v.Definition), o.state, o.schema, o.table)
		return err
	})
}

func refuseTaken(ctx context.Context, tx pgx.Tx, o objects) error {
	taken, err := collect(ctx, tx, pgx.RowTo[string], `SELECT name FROM unnest($1::text[]) name WHERE to_regclass(name) IS NOT NULL`, []string{o.Table(), o.Projection()})
	if len(taken) > 0 {
		return fmt.Errorf("%s exists, and the operator did not make it: rename it or the view, or set database.schema", taken[0])
	}
	return err
}

// Retire implements mirror.Catalog.
func (c Catalog) Retire(ctx context.Context, id int) error {
	return c.changeViews(ctx, "drop what is left of a view whose table or index is gone", func(tx pgx.Tx) error {
		found, err := findObjects(ctx, tx, `id = $1 AND (state = 'building' OR NOT `+ownsTable+`)`, id)
		if err != nil || len(found) == 0 {
			return err
		}
		return retire(ctx, tx, found[0])
	})
}

// retire drops a definition's objects, but no table that is under a view's name. Without its functions, no replica
// can write for it.
func retire(ctx context.Context, tx pgx.Tx, o objects) error {
	_, err := tx.Exec(ctx, fmt.Sprintf(`DROP FUNCTION %s, %s; DROP TABLE IF EXISTS operator.rows_%d, %s;
		UPDATE operator.views SET state = 'retired' WHERE id = %[3]d`, o.Write(), o.Compare(), o.id, o.Versions()))
	return err
}
