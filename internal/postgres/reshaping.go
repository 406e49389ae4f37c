package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/view"
)

// reshaping is how a live table's columns must change for a new definition. Columns that users have added stay.
type reshaping struct {
	// added include those whose type changes, which are among the dropped too.
	added   []view.Column
	dropped []attribute
	// stale are the columns that its SQL view loses, if that is there.
	hasProjection bool
	stale         []attribute
	// obstacles describe the users' objects that stand in the way.
	obstacles []string
}

// planReshaping only reads, and works on the tables of every release.
func planReshaping(ctx context.Context, q querier, old objects, columns []view.Column) (r reshaping, err error) {
	next := old
	next.columns = columns
	existing, err := attributesOf(ctx, q, old.Table())
	if err != nil {
		return r, err
	}
	own, err := ownColumns(ctx, q, old)
	if err != nil {
		return r, err
	}
	r = compareColumns(existing, own, next.allColumns())
	if err := r.addDependents(ctx, q, old, old.Table(), r.dropped); err != nil {
		return r, err
	}
	r.hasProjection, err = old.holds(ctx, q, projectionInPlace)
	if err != nil || !r.hasProjection {
		return r, err
	}
	projected, err := attributesOf(ctx, q, old.Projection())
	if err != nil {
		return r, err
	}
	r.stale = next.staleIn(projected)
	return r, r.addDependents(ctx, q, old, old.Projection(), r.stale)
}

// aheadSQL selects the columns that definition $1 has been given ahead of a swap. An older database has no such list.
const aheadSQL = `SELECT jsonb_array_elements_text(to_jsonb(v) -> 'ahead') FROM operator.views v WHERE id = $1`

// ownColumns names those that the operator made: for the definition, ahead of a swap, or under a name that someone has
// since changed, which the SQL view follows.
func ownColumns(ctx context.Context, q querier, o objects) ([]string, error) {
	stored, err := collect(ctx, q, pgx.RowTo[[]byte], `SELECT definition FROM operator.views WHERE id = $1`, o.id)
	if err != nil {
		return nil, err
	}
	if v, _ := view.Compile("", slices.Concat(stored...)); v != nil { // Even one with mistakes names its columns.
		o.columns = v.Columns
	}
	others, err := collect(ctx, q, pgx.RowTo[string], `
		`+aheadSQL+`
		UNION
		SELECT attname FROM pg_rewrite w
		JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = w.oid
		JOIN pg_attribute ON attrelid = d.refobjid AND attnum = d.refobjsubid
		WHERE w.ev_class = to_regclass($2) AND attrelid = to_regclass($3) AND EXISTS (
			SELECT FROM pg_depend WHERE objid = w.oid AND refobjid = to_regclass($4))`,
		o.id, o.Projection(), o.Table(), o.Versions())
	return append(namesOf(o.allColumns()), others...), err
}

func compareColumns(existing []attribute, own []string, wanted []view.Column) (r reshaping) {
	for _, a := range existing {
		switch isOwn := slices.Contains(own, a.Name); {
		case isOwn && !slices.ContainsFunc(wanted, a.is):
			r.dropped = append(r.dropped, a)
		case !isOwn && slices.Contains(namesOf(wanted), a.Name):
			r.obstacles = append(r.obstacles, "the column "+a.Name+", which the operator did not make")
		}
	}
	for _, c := range wanted {
		if !slices.ContainsFunc(existing, func(a attribute) bool { return a.is(c) }) {
			r.added = append(r.added, c)
		}
	}
	return r
}

func (r *reshaping) addDependents(ctx context.Context, q querier, o objects, relation string, going []attribute) error {
	dependents, err := dependentsOf(ctx, q, o, relation)
	for _, d := range dependents.on(attributeNames(going)) {
		if obstacle := d.Description + ", which uses the column " + d.Column; !slices.Contains(r.obstacles, obstacle) {
			r.obstacles = append(r.obstacles, obstacle)
		}
	}
	return err
}

func attributeNames(attributes []attribute) (names []string) {
	for _, a := range attributes {
		names = append(names, a.Name)
	}
	return names
}

// retyped names the columns that are dropped and added again.
func (r reshaping) retyped() []string {
	dropped := attributeNames(r.dropped)
	return slices.DeleteFunc(namesOf(r.added), func(name string) bool { return !slices.Contains(dropped, name) })
}

// apply changes the table and its SQL view, both of which must be locked. next has the new definition's columns.
func (r reshaping) apply(ctx context.Context, tx pgx.Tx, next objects) error {
	// A column cannot be dropped while the SQL view reads it, so it makes way for its successor first.
	var renames, going []string
	for _, a := range r.dropped {
		going = append(going, a.placeholder())
		renames = append(renames, a.makeWay(next.Table()))
	}
	err := keeping(ctx, tx, func() error {
		if err := runAll(ctx, tx, renames...); err != nil {
			return err
		}
		return addColumns(ctx, tx, next, r.added)
	}, columnKeepsakes, next.Table(), r.retyped())
	if err != nil {
		return err
	}
	if r.hasProjection {
		if err := next.reshapeProjection(ctx, tx, r.stale); err != nil {
			return err
		}
	}
	return dropColumns(ctx, tx, next, going)
}

func addColumns(ctx context.Context, tx pgx.Tx, o objects, columns []view.Column) error {
	var statements []string
	for _, c := range columns {
		add := `ALTER TABLE ` + o.Table() + ` ADD ` + typed(c)
		if c.Name == view.ResourceID { // Someone has taken it away, so no row is any resource's.
			add = `DELETE FROM ` + o.Table() + `; ` + add + ` NOT NULL`
		}
		statements = append(statements, add)
	}
	return runAll(ctx, tx, statements...)
}

func dropColumns(ctx context.Context, tx pgx.Tx, o objects, names []string) error {
	var statements []string
	for _, name := range names {
		statements = append(statements, `ALTER TABLE `+o.Table()+` DROP IF EXISTS `+quote(name))
	}
	return runAll(ctx, tx, statements...)
}
