package projection

import (
	"context"
	"slices"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// Confirm replaces the entries of a history that cannot be taken at their word with what a direct read says. Those are
// the ones that do not say whether they are deletes, and deletes of what no target has stored: while HAPI expunges a
// resource, its history lists it under an internal number in place of its id.
func (h *Handler) Confirm(ctx context.Context, targets []Target, entries []fhir.Entry) ([]fhir.Entry, error) {
	var ids []string
	for _, entry := range entries {
		if entry.State != fhir.Present {
			ids = append(ids, entry.ID)
		}
	}
	if len(ids) == 0 {
		return entries, nil
	}
	states, err := h.states(ctx, targets, ids)
	if err != nil {
		return nil, err
	}
	var doubtful []string
	for _, entry := range entries {
		isUnknownDelete := entry.State == fhir.Deleted && !states.anyHas(entry.ID)
		if entry.State == fhir.Unclear || isUnknownDelete {
			doubtful = append(doubtful, entry.ID)
		}
	}
	slices.Sort(doubtful)
	doubtful = slices.Compact(doubtful)
	read, unread := h.Fetch(ctx, resourceTypeOf(targets), doubtful)
	read = slices.DeleteFunc(read, func(e fhir.Entry) bool { return e.State == fhir.Absent && !states.anyHas(e.ID) })
	// Where the read is refused, the history's word stands. An unclear entry has none, and is left to the count.
	kept := slices.DeleteFunc(slices.Clone(entries), func(e fhir.Entry) bool {
		_, isDoubtful := slices.BinarySearch(doubtful, e.ID)
		wasRead := isDoubtful && unread[e.ID] == nil
		return e.State == fhir.Unclear || wasRead
	})
	return append(kept, read...), unread.Outage()
}
