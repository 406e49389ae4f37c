package projection

import (
	"context"
	"errors"
	"maps"
	"slices"
)

const repairAttempts = 5

// Repair makes the stored state of resources equal to the server's, even if that is a step back. With rewrite, it
// replaces the rows even where the stored version looks right.
func (h *Handler) Repair(
	ctx context.Context,
	targets []Target,
	ids []string,
	rewrite bool,
) (writes []Write, unread Unread, err error) {
	unread = Unread{}
	for range repairAttempts {
		slices.Sort(ids)
		ids = slices.Compact(ids)
		// The counters are read before the server is, so a write of anything that was read later defeats this one.
		states, err := h.states(ctx, targets, ids)
		if err != nil {
			return writes, unread, err
		}
		entries, failed := h.Fetch(ctx, targets[0].View.Resource, ids)
		maps.Copy(unread, failed)
		if len(entries) == 0 {
			return writes, unread, nil
		}
		batches, err := h.evaluate(ctx, targets, entries)
		if err != nil {
			return writes, unread, err
		}
		for i := range batches {
			batches[i].Records = corrections(batches[i].Records, states[i], rewrite)
		}
		var written []Write
		written, ids, err = h.write(ctx, batches, true)
		if writes = append(writes, written...); err != nil || len(ids) == 0 {
			return writes, unread, err
		}
	}
	return writes, unread, errors.New("a repair was overtaken by other writes every time")
}

// statesByTarget holds what each target has stored, by id.
type statesByTarget []map[string]State

// anywhere reports whether a test holds of a resource in any target.
func (s statesByTarget) anywhere(id string, test func(state State, stored bool) bool) bool {
	return slices.ContainsFunc(s, func(byID map[string]State) bool {
		state, stored := byID[id]
		return test(state, stored)
	})
}

func (h *Handler) states(ctx context.Context, targets []Target, ids []string) (statesByTarget, error) {
	states := make(statesByTarget, len(targets))
	for i, target := range targets {
		var err error
		if states[i], err = h.Store.States(ctx, target, ids); err != nil {
			return nil, err
		}
	}
	return states, nil
}

// corrections keeps the records that would change something, each tied to the write counter that was read.
func corrections(records []Record, states map[string]State, rewrite bool) []Record {
	var kept []Record
	for _, record := range records {
		state, stored := states[record.ID]
		record.Writes = state.Writes
		switch {
		case record.Deleted && (!stored || state.Deleted):
			continue
		case record.Deleted && record.Version == 0: // A 404 has no version of its own.
			record.Version = state.Version
		case !rewrite && !record.Deleted && !state.Deleted && record.Version == state.Version && record.Updated.Equal(state.Updated):
			continue
		}
		kept = append(kept, record)
	}
	return kept
}
