package projection

import (
	"context"
	"maps"
	"slices"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// Hint says that a resource may have changed.
type Hint struct {
	Type, ID string
	// Version is zero if the notification named none.
	Version int64
	Deleted bool
}

// Result is what became of a hint. With an error, it must be tried again.
type Result struct {
	Outcome Outcome
	Err     error
}

// Handle reads the resources that hints of one type name, each at most once, and applies what it read. If one
// target fails, the others are still written, and the hints must be tried again.
func (h *Handler) Handle(ctx context.Context, targets []Target, hints []Hint) []Result {
	results := make([]Result, len(hints))
	var outcomes map[string]Outcome
	var unread Unread
	err := Isolating(targets, func(targets []Target) (err error) {
		outcomes, unread, err = h.handle(ctx, targets, hints)
		return err
	})
	// The first hint that could have caused a write gets its outcome, and a delete comes before the others.
	for _, deletes := range []bool{true, false} {
		for i, hint := range hints {
			if hint.Deleted != deletes {
				continue
			}
			outcome, known := outcomes[hint.ID]
			switch {
			case err != nil:
				results[i].Err = err
			case unread[hint.ID] != nil:
				results[i].Err = unread[hint.ID]
			case !known:
				results[i].Outcome = SkippedNotNewer
			default:
				if results[i].Outcome = outcome; outcome == Applied || outcome == Tombstoned {
					delete(outcomes, hint.ID)
				}
			}
		}
	}
	return results
}

func (h *Handler) handle(
	ctx context.Context,
	targets []Target,
	hints []Hint,
) (outcomes map[string]Outcome, unread Unread, err error) {
	ids := make([]string, len(hints))
	for i, hint := range hints {
		ids[i] = hint.ID
	}
	states, err := h.states(ctx, targets, ids)
	if err != nil {
		return nil, nil, err
	}
	deleteHinted := map[string]bool{} // Its keys are the ids to read.
	for _, hint := range hints {
		// HAPI's delete names the version before it, so only a tombstone can answer a delete.
		if states.anywhere(hint.ID, func(s State, _ bool) bool {
			return hint.Version == 0 || hint.Version > s.Version || hint.Deleted && !s.Deleted
		}) {
			deleteHinted[hint.ID] = deleteHinted[hint.ID] || hint.Deleted
		}
	}
	entries, unread := h.Fetch(ctx, targets[0].View.Resource, slices.Sorted(maps.Keys(deleteHinted)))

	outcomes = map[string]Outcome{}
	var vanished []string
	entries = slices.DeleteFunc(entries, func(e fhir.Entry) bool {
		switch {
		case !e.Gone():
			return false
		case e.State == fhir.Deleted && (deleteHinted[e.ID] || states.anywhere(e.ID, func(_ State, stored bool) bool { return stored })):
			return false
		case states.anywhere(e.ID, func(s State, stored bool) bool { return stored && !s.Deleted }):
			vanished = append(vanished, e.ID)
		default:
			outcomes[e.ID] = SkippedGone
		}
		return true
	})
	writes, alsoUnread, err := h.Apply(ctx, targets, entries)
	maps.Copy(unread, alsoUnread)
	if err == nil && len(vanished) > 0 {
		var repairs []Write
		repairs, alsoUnread, err = h.Repair(ctx, targets, vanished, false)
		writes = append(writes, repairs...)
		maps.Copy(unread, alsoUnread)
	}
	for _, write := range writes {
		outcomes[write.ID] = write.Outcome
	}
	return outcomes, unread, err
}
