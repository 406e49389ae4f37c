// Package view compiles a SQL on FHIR v2 ViewDefinition and turns a resource into its rows.
//
// What is not supported is refused by Compile, with the file, line, view and column. A resource yields all of its
// rows or an error, and the error names a column and never a value. The package does no I/O.
package view

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhirpath"
	"github.com/fhiroperator/fhir-operator/internal/input"
)

// ProjectionSuffix names the SQL view that adds the Bookkeeping columns to a view's table.
const ProjectionSuffix = "_projection"

// ResourceID is the column in which every view's table has the resource's key.
const ResourceID = "resource_id"

// Bookkeeping lists the columns that a stored view has besides its own.
func Bookkeeping() []string {
	return []string{"resource_type", ResourceID, "version", "deleted", "retracted", "processed_at"}
}

// View is a compiled ViewDefinition. It is safe for concurrent use.
type View struct {
	Name     string
	Resource string
	Columns  []Column
	// Definition is JSON that compiles to the same view. It leaves out descriptions and the like.
	Definition []byte
	// Flaws are the misspelt elements, each of which gives nothing. They do not keep a view from loading.
	Flaws input.Errors

	hash  [sha256.Size]byte
	where []fhirpath.Expression
	root  *selection
}

// Column is one column of a view.
type Column struct {
	Name    string
	SQLType SQLType
	Indexed bool
	// IsResourceID says that it is the ResourceID that the table has anyway.
	IsResourceID bool
	// Line is where the column is defined.
	Line int
}

// OwnColumns lists those that the table has besides ResourceID.
func (v *View) OwnColumns() []Column {
	return slices.DeleteFunc(slices.Clone(v.Columns), func(c Column) bool { return c.IsResourceID })
}

// Indexed names those of OwnColumns that are to have an index.
func (v *View) Indexed() []string {
	names := []string{}
	for _, c := range v.OwnColumns() {
		if c.Indexed {
			names = append(names, c.Name)
		}
	}
	return names
}

// Hash identifies the definition. Edits to descriptions, comments, layout or indexes do not change it.
func (v *View) Hash() string { return hex.EncodeToString(v.hash[:]) }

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
	// zone is that of a timestamp which has none of its own.
	zone                  *time.Location
	isOwnKey, hasIndexTag bool
}
