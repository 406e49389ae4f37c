package projection

import (
	"context"
	"errors"
	"maps"
	"slices"
)

const repairAttempts = 5

// Repair makes the stored state of resources equal to the server's, even if that is a step back. It leaves those that
// are stored with the server's version and time.
func (h *Handler) Repair(ctx context.Context, targets []Target, ids []string) ([]Write, Unread, error) {
	return h.repair(ctx, targets, ids, trustVersions)
}

// Rewrite is Repair that also replaces the rows where the stored version looks right.
func (h *Handler) Rewrite(ctx context.Context, targets []Target, ids []string) ([]Write, Unread, error) {
	return h.repair(ctx, targets, ids, trustNothing)
}

// trust reports whether a live resource is taken to be stored as its record has it.
type trust func(Record, State) bool

func trustVersions(record Record, state State) bool {
	return !state.Deleted && record.Version == state.Version && record.Updated.Equal(state.Updated)
}

func trustNothing(Record, State) bool { return false }

func (h *Handler) repair(ctx context.Context, targets []Target, ids []string, trusted trust) ([]Write, Unread, error) {
	var writes []Write
	unread := Unread{}
	for range repairAttempts {
		slices.Sort(ids)
		ids = slices.Compact(ids)
		// The counters are read before the server is, so a write of anything that was read later defeats this one.
		states, err := h.states(ctx, targets, ids)
		if err != nil {
			return writes, unread, err
		}
		entries, failed := h.Fetch(ctx, resourceTypeOf(targets), ids)
		maps.Copy(unread, failed)
		if len(entries) == 0 {
			return writes, unread, nil
		}
		batches, err := h.batches(ctx, targets, entries)
		if err != nil {
			return writes, unread, err
		}
		for i := range batches {
			batches[i].Records = corrections(batches[i].Records, states[i], trusted)
		}
		written, overtaken, err := h.write(ctx, batches, IfUntouched)
		writes = append(writes, written...)
		if err != nil || len(overtaken) == 0 {
			return writes, unread, err
		}
		ids = overtaken
	}
	return writes, unread, errors.New("a repair was overtaken by other writes every time")
}

// corrections keeps the records that would change something, each tied to the write counter that was read.
func corrections(records []Record, states map[string]State, trusted trust) []Record {
	var kept []Record
	for _, record := range records {
		state, stored := states[record.ID]
		isLive := stored && !state.Deleted
		if record.Deleted && !isLive {
			continue
		}
		if !record.Deleted && trusted(record, state) {
			continue
		}
		if record.Unversioned {
			record.Version = state.Version
		}
		record.Writes = state.Writes
		kept = append(kept, record)
	}
	return kept
}
