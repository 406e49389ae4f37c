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
func (h *Handler) Apply(ctx context.Context, targets []Target, entries []fhir.Entry) ([]Write, Unread, error) {
	if len(entries) == 0 {
		return nil, nil, nil
	}
	batches, err := h.evaluate(ctx, targets, entries)
	if err != nil {
		return nil, nil, err
	}
	writes, suspects, err := h.write(ctx, batches, false)
	if err != nil || len(suspects) == 0 {
		return writes, nil, err
	}
	repairs, unread, err := h.Repair(ctx, targets, suspects, false)
	return append(writes, repairs...), unread, err
}

// write stores batches, and returns what was written and the ids that are suspect.
func (h *Handler) write(
	ctx context.Context,
	batches []Batch,
	repair bool,
) (writes []Write, suspects []string, err error) {
	verdicts, err := h.Store.Write(ctx, batches, repair)
	if parts := isolate(batches, err); parts != nil {
		for _, part := range parts {
			moreWrites, moreSuspects, err := h.write(ctx, []Batch{part}, repair)
			writes, suspects = append(writes, moreWrites...), append(suspects, moreSuspects...)
			if err != nil {
				return writes, nil, err
			}
		}
		return writes, suspects, nil
	}
	for i, verdict := range verdicts {
		target, records := batches[i].Target, batches[i].Records
		for _, id := range verdict.Accepted {
			at, _ := slices.BinarySearchFunc(
				records,
				id,
				func(r Record, id string) int { return strings.Compare(r.ID, id) },
			)
			write := Write{Target: target, ID: id, Outcome: Applied, Repair: repair, Failed: records[at].Failure != ""}
			if records[at].Deleted {
				write.Outcome = Tombstoned
			}
			writes = append(writes, write)
		}
		for _, id := range verdict.Erased {
			if !slices.Contains(verdict.Accepted, id) { // The delete of one that has since become another patient's is.
				writes = append(writes, Write{Target: target, ID: id, Outcome: Ignored})
			}
		}
		suspects = append(suspects, verdict.Suspect...)
	}
	return writes, suspects, err
}

// isolate narrows down what the store refuses: by view, then by halves, and at last by recording the record as failed.
// It returns the parts to try instead, or nil if there is nothing smaller to blame.
func isolate(batches []Batch, err error) []Batch {
	refusal, refusesValue := errors.AsType[ValueError](err)
	_, refusesTarget := errors.AsType[TargetError](err)
	if len(batches) > 1 && (refusesValue || refusesTarget) {
		return batches
	}
	if !refusesValue {
		return nil
	}
	target, records := batches[0].Target, batches[0].Records
	if half := len(records) / 2; half > 0 {
		return []Batch{{target, records[:half]}, {target, records[half:]}}
	}
	failed := records[0]
	if len(failed.Rows) == 0 {
		return nil
	}
	failed.Rows, failed.Failure = nil, refusal.Error()
	return []Batch{{target, []Record{failed}}}
}

// Differing compares entries from the server with what is stored, and returns a verdict for each target.
func (h *Handler) Differing(ctx context.Context, targets []Target, entries []fhir.Entry) ([]Verdicts, error) {
	batches, err := h.evaluate(ctx, targets, entries)
	if err != nil {
		return nil, err
	}
	return h.compare(ctx, batches)
}

func (h *Handler) compare(ctx context.Context, batches []Batch) ([]Verdicts, error) {
	verdicts, err := h.Store.Compare(ctx, batches)
	parts := isolate(batches, err)
	if parts == nil {
		return verdicts, err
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
