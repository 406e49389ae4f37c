package postgres

import (
	"context"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

// otherOwner is true of a definition whose tables the operator's own role cannot alter.
const otherOwner = `EXISTS (
	SELECT FROM pg_class WHERE oid = to_regclass('operator.versions_' || id)
		AND NOT pg_has_role(` + ownerSQL + `, relowner, 'USAGE'))`

// faults lists what can be wrong with a definition's objects, worst first, each with the test that finds it.
func faults() []fault {
	const (
		indexGone     = `to_regclass(format('%I.operator_rows_%s', table_schema, id)) IS NULL`
		functionGone  = `to_regproc('operator.write_' || id) IS NULL OR to_regproc('operator.compare_' || id) IS NULL`
		timeIndexGone = `to_regclass(format('operator.versions_%s_times', id)) IS NULL`
	)
	return []fault{
		{mirror.Lost, "its table was dropped", `NOT ` + tableExists},
		{mirror.Lost, "its table was renamed or moved", `NOT ` + tableInPlace},
		{mirror.Broken, "its table of versions was dropped", `NOT ` + versionsExist},
		{mirror.Incomplete, "its _projection view was dropped", `state = 'live' AND NOT ` + projectionInPlace},
		{mirror.Incomplete, "its index was dropped", indexGone},
		{mirror.Incomplete, "a function of it was dropped", functionGone},
		{mirror.Outdated, "an earlier release made it", `objects_version < ` + strconv.Itoa(objectsVersion)},
		{mirror.Outdated, "another role made it", otherOwner},
		{mirror.Incomplete, "its index of times was dropped", timeIndexGone},
	}
}

type fault struct {
	condition mirror.Condition
	detail    string
	test      string
}

// Definitions implements mirror.Catalog.
func (c Catalog) Definitions(ctx context.Context) ([]mirror.Definition, error) {
	known := faults()
	worst := `CASE WHEN state = 'retired' THEN NULL`
	for i, f := range known {
		worst += ` WHEN ` + f.test + ` THEN ` + strconv.Itoa(i)
	}
	scan := func(row pgx.CollectableRow) (mirror.Definition, error) { return scanDefinition(row, known) }
	definitions, err := query(ctx, c.DB, "read the views", scan, `
		SELECT id, name, hash, state, origin, loaded, definition, extract(epoch FROM now() - claimed_at)::float8,
			`+worst+` END
		FROM operator.views ORDER BY id`)
	if err != nil {
		return nil, err
	}
	return definitions, c.checkColumns(ctx, definitions)
}

// scanDefinition reads a row whose last column is the index of its worst fault, or NULL.
func scanDefinition(row pgx.CollectableRow, known []fault) (d mirror.Definition, err error) {
	var (
		origin  string
		text    []byte
		seconds float64
		worst   *int
	)
	err = row.Scan(&d.ID, &d.Name, &d.Hash, &d.State, &origin, &d.Loaded, &text, &seconds, &worst)
	if err != nil || d.State == mirror.Retired {
		return d, err
	}
	d.Origin = mirror.ParseOrigin(origin)
	d.SinceKeepalive = report.Seconds(seconds)
	if worst != nil {
		d.Condition = known[*worst].condition
		d.Damage = known[*worst].detail
	}
	d.View, err = view.Compile("the stored definition of "+d.Name, text)
	if err != nil && d.Condition < mirror.Broken {
		d.Condition = mirror.Broken
		d.Damage = err.Error()
	}
	return d, nil
}

// checkColumns marks as broken the definitions whose tables lack a column, or have it with another type.
func (c Catalog) checkColumns(ctx context.Context, definitions []mirror.Definition) error {
	var places, ids []int
	var names, types []string
	for i, d := range definitions {
		if d.State == mirror.Retired || d.Condition >= mirror.Broken {
			continue
		}
		for _, column := range (objects{columns: d.View.OwnColumns()}).allColumns() {
			places = append(places, i)
			ids = append(ids, d.ID)
			names = append(names, column.Name)
			types = append(types, column.SQLType.String())
		}
	}
	type missing struct {
		Place  int
		Column string
	}
	// A definition that a swap has retired since it was read has no table, and is not broken.
	found, err := query(ctx, c.DB, "check the views' columns", pgx.RowToStructByPos[missing], `
		SELECT place, c.name
		FROM unnest($1::int[], $2::int[], $3::text[], $4::text[]) c (place, id, name, type)
		JOIN operator.views USING (id)
		WHERE state <> 'retired' AND NOT EXISTS (
			SELECT FROM pg_attribute
			WHERE attrelid = rows_table AND attname = c.name AND atttypid = to_regtype(c.type))`,
		places, ids, names, types)
	for _, m := range found {
		d := &definitions[m.Place]
		d.Condition = mirror.Broken
		d.Damage = "its column " + m.Column + " was dropped or altered"
	}
	return err
}

// LiveViews compiles the definitions of the tables that readers see. It changes nothing, not even an empty or
// older database.
func (c Catalog) LiveViews(ctx context.Context) ([]*view.View, error) {
	return peek(ctx, c.DB, "read the views", func(row pgx.CollectableRow) (*view.View, error) {
		var name string
		var text []byte
		if err := row.Scan(&name, &text); err != nil {
			return nil, err
		}
		return view.Compile("the stored definition of "+name, text)
	}, `SELECT name, definition FROM operator.views WHERE state = 'live' ORDER BY name`)
}
