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

func (h Hint) namesVersion() bool { return h.Version != 0 }

// Result is what became of a hint. With an error, it must be tried again.
type Result struct {
	Outcome Outcome
	Err     error
}

// Handle reads the resources that hints of one type name, each at most once, and applies what it read. If one
// target fails, the others are still written, and the hints must be tried again.
func (h *Handler) Handle(ctx context.Context, targets []Target, hints []Hint) []Result {
	var done handled
	err := Isolating(targets, func(targets []Target) (err error) {
		done, err = h.handle(ctx, targets, hints)
		return err
	})
	if err != nil {
		return slices.Repeat([]Result{{Err: err}}, len(hints))
	}
	return done.results(hints)
}

// handled is what became of the resources that some hints name, by id.
type handled struct {
	outcomes map[string]Outcome
	unread   Unread
}

func (h *Handler) handle(ctx context.Context, targets []Target, hints []Hint) (handled, error) {
	ids := make([]string, len(hints))
	for i, hint := range hints {
		ids[i] = hint.ID
	}
	states, err := h.states(ctx, targets, ids)
	if err != nil {
		return handled{}, err
	}
	toRead, deleteHinted := news(hints, states)
	entries, unread := h.Fetch(ctx, resourceTypeOf(targets), toRead)

	done := handled{outcomes: map[string]Outcome{}, unread: unread}
	var vanished []string
	toApply := entries[:0]
	for _, entry := range entries {
		isTombstone := entry.State == fhir.Deleted && (deleteHinted[entry.ID] || states.anyHas(entry.ID))
		switch {
		case !entry.Gone() || isTombstone:
			toApply = append(toApply, entry)
		case states.anyHasLive(entry.ID): // A 404 has no version with which to pass the guard.
			vanished = append(vanished, entry.ID)
		default:
			done.outcomes[entry.ID] = SkippedGone
		}
	}
	writes, unread, err := h.Apply(ctx, targets, toApply)
	done.note(writes, unread)
	if err != nil || len(vanished) == 0 {
		return done, err
	}
	writes, unread, err = h.Repair(ctx, targets, vanished)
	done.note(writes, unread)
	return done, err
}

// news returns the ids that are worth a read, in order, and which of them a hint says are deleted.
func news(hints []Hint, states statesByTarget) (ids []string, deleteHinted map[string]bool) {
	deleteHinted = map[string]bool{}
	for _, hint := range hints {
		if !states.anyMayLack(hint) {
			continue
		}
		ids = append(ids, hint.ID)
		if hint.Deleted {
			deleteHinted[hint.ID] = true
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), deleteHinted
}

func (d handled) note(writes []Write, unread Unread) {
	for _, write := range writes {
		d.outcomes[write.ID] = write.Outcome
	}
	maps.Copy(d.unread, unread)
}

// results credits each write to the first hint that could have caused it, and a delete comes before the others.
func (d handled) results(hints []Hint) []Result {
	results := make([]Result, len(hints))
	for i, hint := range hints {
		if hint.Deleted {
			results[i] = d.take(hint.ID)
		}
	}
	for i, hint := range hints {
		if !hint.Deleted {
			results[i] = d.take(hint.ID)
		}
	}
	return results
}

// take returns the result for a resource. It gives out a write only once.
func (d handled) take(id string) Result {
	if err := d.unread[id]; err != nil {
		return Result{Err: err}
	}
	outcome, known := d.outcomes[id]
	if !known {
		return Result{Outcome: SkippedNotNewer}
	}
	if outcome == Applied || outcome == Tombstoned {
		delete(d.outcomes, id)
	}
	return Result{Outcome: outcome}
}
