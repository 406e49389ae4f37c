package postgres

import (
	"context"
	_ "embed"
	"fmt"
	"strings"
	"text/template"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/view"
)

//go:embed definition.sql
var definitionSQL string

// objects names what belongs to one definition. Its methods return SQL with every name quoted.
type objects struct {
	id int
	// schema and table are where the rows are: in the schema operator while building, and under the view's name once live.
	schema, table string
	Resource      string
	state         string
	columns       []view.Column
}

func versionsTable(id int) string   { return fmt.Sprintf("operator.versions_%d", id) }
func writeFunction(id int) string   { return fmt.Sprintf("operator.write_%d", id) }
func compareFunction(id int) string { return fmt.Sprintf("operator.compare_%d", id) }

func (o objects) Versions() string { return versionsTable(o.id) }
func (o objects) Write() string    { return writeFunction(o.id) }
func (o objects) Compare() string  { return compareFunction(o.id) }
func (o objects) Index() string    { return fmt.Sprintf("operator_rows_%d", o.id) }
func (o objects) Table() string    { return pgx.Identifier{o.schema, o.table}.Sanitize() }
func (o objects) Projection() string {
	return pgx.Identifier{o.schema, o.table + view.ProjectionSuffix}.Sanitize()
}

// Columns lists the view's columns, each under an alias if one is given.
func (o objects) Columns(alias string) string {
	return o.list(func(name string, _ view.Column) string { return strings.TrimPrefix(alias+"."+name, ".") })
}

// Typed lists the view's columns with their types.
func (o objects) Typed() string {
	return o.list(func(name string, c view.Column) string { return name + " " + c.SQLType })
}

func (o objects) list(format func(quotedName string, c view.Column) string) string {
	parts := make([]string, len(o.columns))
	for i, c := range o.columns {
		parts[i] = format(pgx.Identifier{c.Name}.Sanitize(), c)
	}
	return strings.Join(parts, ", ")
}

// create runs the named parts of definition.sql.
func (o objects) create(ctx context.Context, tx pgx.Tx, parts ...string) error {
	templates := template.Must(template.New("").Parse(definitionSQL))
	var script strings.Builder
	for _, part := range parts {
		if err := templates.ExecuteTemplate(&script, part, o); err != nil {
			return err
		}
	}
	_, err := tx.Exec(ctx, script.String())
	return err
}

// ownsTable is true while the table under a definition's name is the one that the operator made, which has its index.
const ownsTable = `EXISTS (SELECT FROM pg_index WHERE indrelid = to_regclass(format('%I.%I', table_schema, table_name))
	AND indexrelid = to_regclass(format('%I.operator_rows_%s', table_schema, id)))`

// findObjects returns the definitions that meet a condition and are not retired.
func findObjects(ctx context.Context, q querier, condition string, args ...any) ([]objects, error) {
	return collect(ctx, q, func(row pgx.CollectableRow) (o objects, err error) {
		err = row.Scan(&o.id, &o.schema, &o.table, &o.Resource, &o.state)
		return o, err
	}, `SELECT id, table_schema, table_name, resource_type, state FROM operator.views WHERE state <> 'retired' AND `+condition+` ORDER BY id`, args...)
}
