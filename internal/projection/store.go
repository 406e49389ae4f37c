package projection

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/view"
)

// Target is one definition of one view. Versions and checkpoints belong to it alone.
type Target struct {
	ID   int
	View *view.View
}

// Record is one version of one resource, as one view sees it.
type Record struct {
	ID                 string
	Version            int64
	Updated            time.Time
	Deleted, Retracted bool
	// Patients are the ids of the Patients that the resource refers to.
	Patients []string
	// Failure says why the view has no rows for the resource, if it could not be evaluated.
	Failure string
	// Rows are JSON objects that hold resource_id and the view's columns, each followed by a comma.
	Rows []byte
	// Writes is, for a repair, the write counter that must still be stored. Zero is no stored version.
	Writes int64
}

// Batch is records for one target, sorted by id, with no id twice.
type Batch struct {
	Target  Target
	Records []Record
}

// State is what is stored about a resource.
type State struct {
	Version, Writes int64
	Updated         time.Time
	Deleted         bool
}

// Verdicts sorts the ids of a batch. Any other was not newer than what is stored, or was the same.
type Verdicts struct {
	// Accepted were written. In a comparison, they differ from what is stored.
	Accepted []string
	// Suspect were not written, because their version and their time disagree about which is newer.
	Suspect []string
	// Erased are never stored.
	Erased []string
}

// Stored is what a view holds of one resource.
type Stored struct {
	ResourceType string `json:"resourceType"`
	ResourceID   string `json:"resourceId"`
	Version      int64  `json:"version"`
	Deleted      bool   `json:"deleted"`
	Retracted    bool   `json:"retracted"`
	Failure      string `json:"failure,omitempty"`
	// Rows is a JSON array.
	Rows json.RawMessage `json:"rows"`
}

// Store keeps versions and rows.
type Store interface {
	States(ctx context.Context, target Target, ids []string) (map[string]State, error)
	// Write stores batches in one transaction: guarded by version, or for a repair, by write counter.
	Write(ctx context.Context, batches []Batch, repair bool) ([]Verdicts, error)
	// Compare checks batches against the stored versions and rows, and writes nothing.
	Compare(ctx context.Context, batches []Batch) ([]Verdicts, error)
}

// ErrRetired is the cause of a TargetError for a definition that another has replaced, or that has lost a part.
var ErrRetired = errors.New("the view's definition has been replaced, or its table dropped or altered")

// ValueError is the store's error for a row that it cannot hold. It does not quote the value.
type ValueError struct{ Reason string }

func (e ValueError) Error() string { return "PostgreSQL refuses a value: " + e.Reason }
