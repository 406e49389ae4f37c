package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

// Peek implements mirror.Catalog.
func (c Catalog) Peek(ctx context.Context) (bound string, definitions []mirror.Definition, err error) {
	urls, err := peek(ctx, c.DB, "read the views", pgx.RowTo[string], `SELECT url FROM operator.server`)
	if err != nil || len(urls) == 0 {
		return "", nil, err
	}
	definitions, err = peek(ctx, c.DB, "read the views", func(row pgx.CollectableRow) (d mirror.Definition, err error) {
		var origin string
		err = row.Scan(&d.ID, &d.Name, &d.Hash, &d.State, &d.Loaded, &origin)
		d.Origin = mirror.ParseOrigin(origin)
		return d, err
	}, `SELECT id, name, hash, state, loaded, coalesce(to_jsonb(v) ->> 'origin', '') FROM operator.views v
		WHERE state <> 'retired' ORDER BY id`)
	return urls[0], definitions, err
}

// Forecast implements mirror.Catalog.
func (c Catalog) Forecast(ctx context.Context, id int, v *view.View) (f mirror.Forecast, err error) {
	err = c.pool.use(ctx, func(conn *pgxpool.Conn) error {
		found, err := findObjects(ctx, conn, `id = $1`, id)
		if err != nil || len(found) == 0 {
			return err
		}
		f, err = forecast(ctx, conn, found[0], v.OwnColumns())
		return err
	})
	return f, wrap("look at the view "+v.Name, err)
}

func forecast(ctx context.Context, q querier, o objects, columns []view.Column) (mirror.Forecast, error) {
	r, err := planReshaping(ctx, q, o, columns)
	if err != nil {
		return mirror.Forecast{}, err
	}
	ahead, err := collect(ctx, q, pgx.RowTo[string], aheadSQL, o.id)
	if err != nil {
		return mirror.Forecast{}, err
	}
	for _, c := range columns { // One that has been added ahead is still to be filled.
		if slices.Contains(ahead, c.Name) && !slices.Contains(namesOf(r.added), c.Name) {
			r.added = append(r.added, c)
		}
	}
	f := mirror.Forecast{Columns: r.fields(), Obstacles: r.obstacles}
	publications, err := collect(ctx, q, pgx.RowTo[string],
		`SELECT pubname FROM (`+publishedSQL+`) published WHERE relid = to_regclass($1) ORDER BY 1`, o.Table())
	if err != nil {
		return f, err
	}
	if len(publications) > 0 {
		f.ForSubscribers = subscriberSteps(o, f.Columns, strings.Join(publications, ", "))
	}
	o.columns = columns
	steps, err := planIndexes(ctx, q, o)
	for _, step := range steps {
		f.Indexes = append(f.Indexes, step.IndexChange)
	}
	for _, c := range r.added {
		build := mirror.IndexChange{Column: c.Name, Action: mirror.BuildIndex}
		if c.Indexed && !slices.Contains(f.Indexes, build) {
			f.Indexes = append(f.Indexes, build)
		}
	}
	return f, err
}

// publishedSQL selects each publication's tables.
const publishedSQL = `
	SELECT pubname, c.oid AS relid FROM pg_publication_tables
	JOIN pg_namespace n ON nspname = schemaname JOIN pg_class c ON relnamespace = n.oid AND relname = tablename`

// fields has each changing column's type before and after.
func (r reshaping) fields() (fields []report.Field) {
	for _, a := range r.dropped {
		fields = append(fields, report.Field{Name: a.Name, Before: a.Type})
	}
	for _, c := range r.added {
		i := slices.IndexFunc(fields, func(f report.Field) bool { return f.Name == c.Name })
		if i < 0 {
			i = len(fields)
			fields = append(fields, report.Field{Name: c.Name})
		}
		fields[i].After = c.SQLType.String()
	}
	return fields
}

// subscriberSteps says what logical replication, which sends no change of columns, needs at the other end. A column
// that changes its type is text meanwhile, which takes the values of both.
func subscriberSteps(o objects, columns []report.Field, publications string) (steps []string) {
	var first, afterwards []string
	for _, c := range columns {
		switch name := quote(c.Name); {
		case c.Before == "":
			first = append(first, "ADD "+name+" "+c.After)
		case c.After == "":
			afterwards = append(afterwards, "DROP "+name)
		default:
			first = append(first, "ALTER "+name+" TYPE text")
			afterwards = append(afterwards, fmt.Sprintf("ALTER %s TYPE %s USING %[1]s::%[2]s", name, c.After))
		}
	}
	say := func(when string, actions []string) {
		if len(actions) > 0 {
			const step = "%s, run on each subscriber of %s: ALTER TABLE %s %s;"
			steps = append(steps, fmt.Sprintf(step, when, publications, o.Table(), strings.Join(actions, ", ")))
		}
	}
	say("first", first)
	say("once the swap has reached it", afterwards)
	return steps
}
