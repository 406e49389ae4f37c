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

// resourceTypeOf returns the one type that the targets of a call have.
func resourceTypeOf(targets []Target) string { return targets[0].View.Resource }

// State is what is stored about a resource.
type State struct {
	Version, Writes int64
	Updated         time.Time
	Deleted         bool
}

// Guard is the condition on which the store writes a record.
type Guard int

// The guards.
const (
	// IfNewer lets the stored version only move forward.
	IfNewer Guard = iota
	// IfUntouched is a repair's: any version goes in, if the stored write counter is still the record's.
	IfUntouched
)

// WriteResult sorts the ids of a batch that was written. Any other was not newer than what is stored.
type WriteResult struct {
	Written []string
	// Suspect were not written, and must be read again: their version and their time disagree about which is newer, or
	// another write has overtaken their repair.
	Suspect []string
	// KeptOut are erased or redacted.
	KeptOut []string
}

// Comparison sorts the ids of a batch that was compared. Any other is stored as it is in the batch.
type Comparison struct {
	Differing []string
	// KeptOut are erased or redacted.
	KeptOut []string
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
	// Write stores batches in one transaction, and returns a result for each.
	Write(ctx context.Context, batches []Batch, guard Guard) ([]WriteResult, error)
	// Compare checks batches against the stored versions and rows, and writes nothing.
	Compare(ctx context.Context, batches []Batch) ([]Comparison, error)
}

// ErrRetired is the cause of a TargetError for a definition that another has replaced, or that has lost a part.
var ErrRetired = errors.New("the view's definition has been replaced, or its table dropped or altered")

// ValueError is the store's error for a row that it cannot hold. It does not quote the value.
type ValueError struct{ Reason string }

func (e ValueError) Error() string { return "PostgreSQL refuses a value: " + e.Reason }
