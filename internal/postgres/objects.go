package postgres

import (
	"context"
	_ "embed"
	"fmt"
	"strings"
	"text/template"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

//go:embed definition.sql
var definitionSQL string

// objectsVersion must rise with each change to definition.sql, so that the change reaches existing views.
const objectsVersion = 3

// objects names what belongs to one definition. Its methods return SQL with every name quoted.
type objects struct {
	id int
	// schema and table are where the rows are: in the schema operator while building, then under the view's name.
	schema, table string
	Resource      string
	state         mirror.State
	// columns are those besides resource_id.
	columns []view.Column
}

func versionsName(id int) string    { return fmt.Sprintf("versions_%d", id) }
func versionsTable(id int) string   { return "operator." + versionsName(id) }
func writeFunction(id int) string   { return fmt.Sprintf("operator.write_%d", id) }
func compareFunction(id int) string { return fmt.Sprintf("operator.compare_%d", id) }
func buildingName(id int) string    { return fmt.Sprintf("rows_%d", id) }

func (o objects) Versions() string  { return versionsTable(o.id) }
func (o objects) Write() string     { return writeFunction(o.id) }
func (o objects) Compare() string   { return compareFunction(o.id) }
func (o objects) Visible() string   { return fmt.Sprintf("operator.visible_%d", o.id) }
func (o objects) Index() string     { return fmt.Sprintf("operator_rows_%d", o.id) }
func (o objects) TimeIndex() string { return fmt.Sprintf("versions_%d_times", o.id) }
func (o objects) Table() string     { return quote(o.schema, o.table) }

func (o objects) TableOID() string {
	return "'" + strings.ReplaceAll(o.Table(), "'", "''") + "'::regclass"
}

func (o objects) Projection() string { return quote(o.schema, o.table+view.ProjectionSuffix) }

// allColumns are those that the operator writes.
func (o objects) allColumns() []view.Column {
	return append([]view.Column{{Name: view.ResourceID, SQLType: view.TextType()}}, o.columns...)
}

// Columns lists allColumns, each under an alias if one is given.
func (o objects) Columns(alias string) string {
	return o.list(func(c view.Column) string { return strings.TrimPrefix(alias+"."+quote(c.Name), ".") })
}

// Typed lists allColumns with their types.
func (o objects) Typed() string { return o.list(typed) }

func typed(c view.Column) string {
	if c.Name == view.ResourceID {
		return `resource_id text COLLATE "C"`
	}
	return quote(c.Name) + " " + c.SQLType.String()
}

func quote(name ...string) string { return pgx.Identifier(name).Sanitize() }

func (o objects) list(format func(view.Column) string) string {
	var parts []string
	for _, c := range o.allColumns() {
		parts = append(parts, format(c))
	}
	return strings.Join(parts, ", ")
}

// comparison sets the rows that are wanted for some resources against those that they have.
type comparison struct {
	objects
	Wanted, IDs string
}

// Against is how definition.sql makes a comparison.
func (o objects) Against(wanted, ids string) comparison { return comparison{o, wanted, ids} }

var definitionParts = template.Must(template.New("").Parse(definitionSQL))

// runParts runs the named parts of definition.sql, which take their names from subject.
func runParts(ctx context.Context, tx pgx.Tx, subject any, parts ...string) error {
	var script strings.Builder
	for _, part := range parts {
		if err := definitionParts.ExecuteTemplate(&script, part, subject); err != nil {
			return err
		}
	}
	return runAll(ctx, tx, script.String())
}

func runAll(ctx context.Context, tx pgx.Tx, statements ...string) error {
	_, err := tx.Exec(ctx, strings.Join(statements, ";"))
	return err
}

// install makes, or brings up to date, all that a definition has besides its two tables.
func (o objects) install(ctx context.Context, tx pgx.Tx) error {
	if err := runParts(ctx, tx, o, "indexes", "functions"); err != nil {
		return err
	}
	if o.state == mirror.Live {
		if err := o.installProjection(ctx, tx); err != nil {
			return err
		}
		if err := installOverview(ctx, tx, o.schema); err != nil {
			return err
		}
	}
	// A publication refuses deletes from a table that has no replica identity. One that a user chose is kept.
	return runEach(ctx, tx, `
		SELECT format('ALTER TABLE %s REPLICA IDENTITY FULL', oid::regclass) FROM pg_class
		WHERE oid = to_regclass($1) AND relreplident = 'd'
			AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = oid AND indisprimary)`,
		o.Table())
}

// runEach runs the statements that a query writes.
func runEach(ctx context.Context, tx pgx.Tx, sql string, args ...any) error {
	statements, err := collect(ctx, tx, pgx.RowTo[string], sql, args...)
	if err != nil {
		return err
	}
	return runAll(ctx, tx, statements...)
}

// Conditions on a row of operator.views.
const (
	tableExists    = `EXISTS (SELECT FROM pg_class WHERE oid = rows_table)`
	tableInPlace   = `coalesce(rows_table = to_regclass(format('%I.%I', table_schema, table_name)), false)`
	versionsExist  = `to_regclass('operator.versions_' || id) IS NOT NULL`
	projectionName = `to_regclass(format('%I.%I', table_schema, table_name || '_projection'))`
	// projectionInPlace knows the operator's own SQL view by its reading the versions.
	projectionInPlace = `EXISTS (
		SELECT FROM pg_rewrite w JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = w.oid
		WHERE w.ev_class = ` + projectionName + ` AND d.refobjid = to_regclass('operator.versions_' || id))`
)

// findObjects returns the definitions that meet a condition and are not retired.
func findObjects(ctx context.Context, q querier, condition string, args ...any) ([]objects, error) {
	return collect(ctx, q, func(row pgx.CollectableRow) (o objects, err error) {
		err = row.Scan(&o.id, &o.schema, &o.table, &o.Resource, &o.state)
		return o, err
	}, `SELECT id, table_schema, table_name, resource_type, state FROM operator.views
		WHERE state <> 'retired' AND `+condition+` ORDER BY id`, args...)
}

// holds reports whether a condition is true of the definition.
func (o objects) holds(ctx context.Context, q querier, condition string) (bool, error) {
	found, err := findObjects(ctx, q, `id = $1 AND `+condition, o.id)
	return len(found) > 0, err
}
