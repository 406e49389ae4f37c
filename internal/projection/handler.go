package projection

import (
	"context"
	"slices"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// Outcome is what became of a hint or an entry.
type Outcome string

// The outcomes.
const (
	// Applied: a view now holds a newer version.
	Applied Outcome = "Applied"
	// Tombstoned: a view now records that the resource is deleted.
	Tombstoned Outcome = "Tombstoned"
	// SkippedNotNewer: every view already held this version or a later one.
	SkippedNotNewer Outcome = "SkippedNotNewer"
	// SkippedGone: the server no longer has the resource, and no view held it.
	SkippedGone Outcome = "SkippedGone"
	// Ignored: no view is of this type, or the resource is erased or redacted.
	Ignored Outcome = "Ignored"
)

// Handler applies changes. It is safe for concurrent use. The targets of one call are all of one resource type.
type Handler struct {
	FHIR  *fhir.Client
	Store Store
}

// Write is one record that a target accepted, or kept out.
type Write struct {
	Target  Target
	ID      string
	Outcome Outcome
	Repair  bool
	Failed  bool
}

// Apply stores entries that came from the server. It needs no second read, unless an entry is suspect.
func (h *Handler) Apply(ctx context.Context, targets []Target, entries []fhir.Entry) ([]Write, Unread, error) {
	if len(entries) == 0 {
		return nil, nil, nil
	}
	batches, err := h.batches(ctx, targets, entries)
	if err != nil {
		return nil, nil, err
	}
	writes, suspects, err := h.write(ctx, batches, IfNewer)
	if err != nil || len(suspects) == 0 {
		return writes, nil, err
	}
	repairs, unread, err := h.Repair(ctx, targets, suspects)
	return append(writes, repairs...), unread, err
}

// write stores batches, and returns what was written and the ids that are suspect.
func (h *Handler) write(ctx context.Context, batches []Batch, guard Guard) ([]Write, []string, error) {
	results, err := h.Store.Write(ctx, batches, guard)
	if parts := isolate(batches, err); len(parts) > 0 {
		return h.writeEach(ctx, parts, guard)
	}
	var writes []Write
	var suspects []string
	for i, result := range results {
		writes = appendWrites(writes, batches[i], result, guard)
		suspects = append(suspects, result.Suspect...)
	}
	return writes, suspects, err
}

// writeEach gives each batch a transaction of its own.
func (h *Handler) writeEach(ctx context.Context, batches []Batch, guard Guard) ([]Write, []string, error) {
	var writes []Write
	var suspects []string
	for _, batch := range batches {
		moreWrites, moreSuspects, err := h.write(ctx, []Batch{batch}, guard)
		writes = append(writes, moreWrites...)
		if err != nil {
			return writes, nil, err
		}
		suspects = append(suspects, moreSuspects...)
	}
	return writes, suspects, nil
}

func appendWrites(writes []Write, batch Batch, result WriteResult, guard Guard) []Write {
	for _, id := range result.Written {
		record := batch.record(id)
		outcome := Applied
		if record.Deleted {
			outcome = Tombstoned
		}
		writes = append(writes, Write{
			Target:  batch.Target,
			ID:      id,
			Outcome: outcome,
			Repair:  guard == IfUntouched,
			Failed:  record.Failure != "",
		})
	}
	for _, id := range result.KeptOut {
		// A delete refers to no Patient, so one of a resource that was once redacted is in both lists.
		if !slices.Contains(result.Written, id) {
			writes = append(writes, Write{Target: batch.Target, ID: id, Outcome: Ignored})
		}
	}
	return writes
}
