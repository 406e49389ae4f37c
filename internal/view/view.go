// Package view compiles a SQL on FHIR v2 ViewDefinition and turns a resource into its rows.
//
// What is not supported is refused by Compile, with the file, line, view and column. A resource yields all of its
// rows or an error, and the error names a column and never a value. The package does no I/O.
package view

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/fhiroperator/fhir-operator/internal/fhirpath"
)

// ProjectionSuffix names the SQL view that adds the Bookkeeping columns to a view's table.
const ProjectionSuffix = "_projection"

// Bookkeeping lists the columns that a stored view has besides its own.
func Bookkeeping() []string {
	return []string{"resource_type", "resource_id", "version", "deleted", "retracted", "processed_at"}
}

// View is a compiled ViewDefinition. It is safe for concurrent use.
type View struct {
	Name     string
	Resource string
	Columns  []Column
	// Definition is JSON that compiles to the same view. It leaves out whatever cannot change a row.
	Definition []byte

	where []fhirpath.Expression
	root  *selection
}

// Column is one column of a view.
type Column struct {
	Name string
	// SQLType is a PostgreSQL type from a fixed list, so it is safe in a statement.
	SQLType string
	// Line is where the column is defined.
	Line int
}

// Hash identifies the definition. Edits to descriptions, comments or layout do not change it.
func (v *View) Hash() string {
	sum := sha256.Sum256(v.Definition)
	return hex.EncodeToString(sum[:])
}

// iteration is how a selection goes from its focus to the items that it makes rows of.
type iteration uint8

const (
	// once takes the focus itself.
	once iteration = iota
	forEach
	// forEachOrNull is forEach, but gives one row of nulls for no items.
	forEachOrNull
	// repeat follows its paths to any depth.
	repeat
)

// selection is one select structure. Its rows are the product of its columns, its selects and its union.
type selection struct {
	iteration iteration
	// paths lead to the items. Only a repeat has more than one.
	paths   []fhirpath.Expression
	columns []column
	selects []*selection
	union   []*selection
	// output lists the columns that the structure produces, in order.
	output []column
}

type column struct {
	Column
	// key is the text that opens the column's cell in a row: ,"name":
	key        string
	path       fhirpath.Expression
	typ        *fhirpath.Type
	collection bool
	isRowIndex bool
}
