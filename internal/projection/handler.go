package projection

import (
	"context"
	"errors"
	"slices"
	"strings"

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
	// Ignored: no view is of this type, or the resource has been erased.
	Ignored Outcome = "Ignored"
)

// Handler applies changes. It is safe for concurrent use. The targets of one call are all of one resource type.
type Handler struct {
	FHIR  *fhir.Client
	Store Store
}

// Write is one record that a target accepted, or refused as erased.
type Write struct {
	Target  Target
	ID      string
	Outcome Outcome
	Repair  bool
	Failed  bool
}

// Apply stores entries that came from the server. It needs no second read, unless an entry is suspect.
func (h *Handler) Apply(ctx context.Context, targets []Target, entries []fhir.Entry) ([]Write, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	batches, err := evaluate(targets, entries)
	if err != nil {
		return nil, err
	}
	writes, suspects, err := h.write(ctx, batches, false)
	if err != nil || len(suspects) == 0 {
		return writes, err
	}
	repairs, unread, err := h.Repair(ctx, targets, suspects, false)
	for _, cause := range unread {
		if fhir.Unavailable(cause) { // One that fails for a reason of its own is left to verify, and blocks no other.
			err = cause
		}
	}
	return append(writes, repairs...), err
}

// write stores batches, and returns what was written and the ids that are suspect.
func (h *Handler) write(ctx context.Context, batches []Batch, repair bool) (writes []Write, suspects []string, err error) {
	verdicts, err := h.Store.Write(ctx, batches, repair)
	if refusal, ok := errors.AsType[ValueError](err); ok {
		parts, ok := isolate(batches, refusal)
		if !ok {
			return nil, nil, err
		}
		for _, part := range parts {
			moreWrites, moreSuspects, err := h.write(ctx, []Batch{part}, repair)
			if writes, suspects = append(writes, moreWrites...), append(suspects, moreSuspects...); err != nil {
				return writes, nil, err
			}
		}
		return writes, suspects, nil
	}
	for i, verdict := range verdicts {
		target, records := batches[i].Target, batches[i].Records
		for _, id := range verdict.Accepted {
			at, _ := slices.BinarySearchFunc(records, id, func(r Record, id string) int { return strings.Compare(r.ID, id) })
			write := Write{Target: target, ID: id, Outcome: Applied, Repair: repair, Failed: records[at].Failure != ""}
			if records[at].Deleted {
				write.Outcome = Tombstoned
			}
			writes = append(writes, write)
		}
		for _, id := range verdict.Erased {
			writes = append(writes, Write{Target: target, ID: id, Outcome: Ignored})
		}
		suspects = append(suspects, verdict.Suspect...)
	}
	return writes, suspects, err
}

// isolate narrows down the record whose rows the store refuses: by view, then by halves, and at last by recording it
// as failed. It is not ok when there are no rows left to blame.
func isolate(batches []Batch, refusal ValueError) (parts []Batch, ok bool) {
	if len(batches) > 1 {
		return batches, true
	}
	target, records := batches[0].Target, batches[0].Records
	if half := len(records) / 2; half > 0 {
		return []Batch{{target, records[:half]}, {target, records[half:]}}, true
	}
	failed := records[0]
	failed.Rows, failed.Failure = nil, refusal.Error()
	return []Batch{{target, []Record{failed}}}, len(records[0].Rows) > 0
}

// Differing compares entries from the server with what is stored, and returns a verdict for each target.
func (h *Handler) Differing(ctx context.Context, targets []Target, entries []fhir.Entry) ([]Verdicts, error) {
	batches, err := evaluate(targets, entries)
	if err != nil {
		return nil, err
	}
	return h.compare(ctx, batches)
}

func (h *Handler) compare(ctx context.Context, batches []Batch) ([]Verdicts, error) {
	verdicts, err := h.Store.Compare(ctx, batches)
	refusal, refused := errors.AsType[ValueError](err)
	if !refused {
		return verdicts, err
	}
	parts, ok := isolate(batches, refusal)
	if !ok {
		return nil, err
	}
	verdicts = make([]Verdicts, len(batches))
	for i, part := range parts {
		more, err := h.compare(ctx, []Batch{part})
		if err != nil {
			return nil, err
		}
		v := &verdicts[min(i, len(batches)-1)]
		v.Accepted, v.Erased = append(v.Accepted, more[0].Accepted...), append(v.Erased, more[0].Erased...)
	}
	return verdicts, nil
}
