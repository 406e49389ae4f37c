package projection

import (
	"slices"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/view"
)

// Record is one version of one resource, as one view sees it.
type Record struct {
	ID                 string
	Version            int64
	Updated            time.Time
	Deleted, Retracted bool
	// Unversioned is a delete to which the server gave no version, as in a 404.
	Unversioned bool
	// Patients are the ids of the Patients that the resource refers to.
	Patients []string
	// Failure says why the view has no rows for the resource, if it could not be evaluated.
	Failure string
	Rows    Rows
	// Writes is, under IfUntouched, how often the resource must have been written so far.
	Writes int64
}

// Rows are a view's rows for one resource, each with resource_id. They are kept encoded, so that a row costs no
// allocation of its own.
type Rows struct {
	// objects are JSON objects with commas between them.
	objects []byte
}

func encodeRows(id string, rows []view.Row) Rows {
	var objects []byte
	for i, row := range rows {
		objects = slices.Grow(objects, len(",")+row.Size()+len(id))
		if i > 0 {
			objects = append(objects, ',')
		}
		objects = row.AppendJSONWithID(objects, id)
	}
	return Rows{objects}
}

func (r Rows) isEmpty() bool { return len(r.objects) == 0 }

// Batch is records for one target, sorted by id, with no id twice.
type Batch struct {
	Target  Target
	Records []Record
}

// RowsJSON returns the rows of all its records as one JSON array.
func (b Batch) RowsJSON() []byte {
	size := len("[]")
	for _, record := range b.Records {
		size += len(",") + len(record.Rows.objects)
	}
	array := append(make([]byte, 0, size), '[')
	for _, record := range b.Records {
		if record.Rows.isEmpty() {
			continue
		}
		if len(array) > len("[") {
			array = append(array, ',')
		}
		array = append(array, record.Rows.objects...)
	}
	return append(array, ']')
}

// record returns the record of an id that the batch has.
func (b Batch) record(id string) Record {
	at, _ := slices.BinarySearchFunc(b.Records, id, func(r Record, id string) int { return strings.Compare(r.ID, id) })
	return b.Records[at]
}
