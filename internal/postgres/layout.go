package postgres

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/view"
)

// attribute is a column as the database has it.
type attribute struct {
	Number     int
	Name, Type string
}

func attributesOf(ctx context.Context, q querier, relation string) ([]attribute, error) {
	return collect(ctx, q, pgx.RowToStructByPos[attribute], `
		SELECT attnum, attname, format_type(atttypid, atttypmod) FROM pg_attribute
		WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum`, relation)
}

func (a attribute) is(c view.Column) bool { return a.Name == c.Name && a.Type == c.SQLType.String() }

// unusedPrefix starts the name of a column of nulls. It keeps the place of one that has left a SQL view on which others
// depend, since PostgreSQL lets such a view only grow.
const unusedPrefix = "_unused_"

func (a attribute) placeholder() string { return unusedPrefix + strconv.Itoa(a.Number) }

func (a attribute) isUnused() bool { return strings.HasPrefix(a.Name, unusedPrefix) }

// makeWay is the statement that frees the column's name.
func (a attribute) makeWay(relation string) string {
	return `ALTER TABLE ` + relation + ` RENAME ` + quote(a.Name) + ` TO ` + a.placeholder()
}

// layout is a definition with the columns that its SQL view has so far.
type layout struct {
	objects
	existing []attribute
}

// Projected is the SQL view's select list: the columns that it has, in their order, and then those that it lacks.
func (l layout) Projected() string {
	names := []string{"resource_type", view.ResourceID, "version", "deleted", "retracted"}
	for _, c := range l.columns {
		names = append(names, c.Name)
	}
	names = append(names, "processed_at")
	var list []string
	for _, a := range l.existing {
		list = append(list, l.expression(a))
		names = slices.DeleteFunc(names, func(name string) bool { return name == a.Name })
	}
	for _, name := range names {
		list = append(list, l.expression(attribute{Name: name}))
	}
	return strings.Join(list, ", ")
}

func (l layout) expression(a attribute) string {
	switch {
	case a.isUnused():
		return "NULL::" + a.Type + " AS " + quote(a.Name)
	case a.Name == "resource_type":
		return "'" + l.Resource + "'::text AS resource_type"
	case a.Name == view.ResourceID:
		return a.Name
	case slices.Contains(view.Bookkeeping(), a.Name):
		return "v." + a.Name
	}
	return "r." + quote(a.Name)
}

// installProjection makes the SQL view, or brings it up to date in place.
func (o objects) installProjection(ctx context.Context, tx pgx.Tx) error {
	existing, err := attributesOf(ctx, tx, o.Projection())
	if err != nil {
		return err
	}
	replace := func() error { return runParts(ctx, tx, layout{o, existing}, "projection") }
	return keeping(ctx, tx, replace, optionKeepsakes, o.Projection())
}

// staleIn returns those of a SQL view's columns that the definition does not have, or has with another type.
func (o objects) staleIn(projected []attribute) []attribute {
	return slices.DeleteFunc(slices.Clone(projected), func(a attribute) bool {
		return a.isUnused() || slices.Contains(view.Bookkeeping(), a.Name) || slices.ContainsFunc(o.columns, a.is)
	})
}

// reshapeProjection takes the stale columns out of the SQL view, and adds the missing ones.
func (o objects) reshapeProjection(ctx context.Context, tx pgx.Tx, stale []attribute) error {
	dependents, err := dependentsOf(ctx, tx, o, o.Projection())
	if err != nil {
		return err
	}
	if len(stale) > 0 && len(dependents) == 0 {
		return o.remakeProjection(ctx, tx)
	}
	var renames, retyped []string
	for _, a := range stale {
		renames = append(renames, a.makeWay(o.Projection()))
		if slices.Contains(namesOf(o.columns), a.Name) {
			retyped = append(retyped, a.Name)
		}
	}
	return keeping(ctx, tx, func() error {
		if err := runAll(ctx, tx, renames...); err != nil {
			return err
		}
		return o.installProjection(ctx, tx)
	}, columnKeepsakes, o.Projection(), retyped)
}

// remakeProjection gives the new SQL view what users had set on the old one, and no other grants.
func (o objects) remakeProjection(ctx context.Context, tx pgx.Tx) error {
	remake := func() error {
		if err := runAll(ctx, tx, `DROP VIEW `+o.Projection()); err != nil {
			return err
		}
		if err := o.installProjection(ctx, tx); err != nil {
			return err
		}
		return revokeAll(ctx, tx, o.Projection())
	}
	staying := append(view.Bookkeeping(), namesOf(o.columns)...)
	return keeping(ctx, tx, remake, `(`+columnKeepsakes+`) UNION ALL `+viewKeepsakes, o.Projection(), staying)
}

func namesOf(columns []view.Column) (names []string) {
	for _, c := range columns {
		names = append(names, c.Name)
	}
	return names
}
