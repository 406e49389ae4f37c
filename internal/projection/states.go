package projection

import (
	"context"
	"slices"
)

// statesByTarget holds what each target has stored, by id.
type statesByTarget []map[string]State

func (h *Handler) states(ctx context.Context, targets []Target, ids []string) (statesByTarget, error) {
	states := make(statesByTarget, len(targets))
	for i, target := range targets {
		byID, err := h.Store.States(ctx, target, ids)
		if err != nil {
			return nil, err
		}
		states[i] = byID
	}
	return states, nil
}

// anyHas reports whether some target has a version of a resource, even a tombstone.
func (s statesByTarget) anyHas(id string) bool {
	return slices.ContainsFunc(s, func(byID map[string]State) bool {
		_, stored := byID[id]
		return stored
	})
}

// anyHasLive reports whether some target has a version of a resource that is not a tombstone.
func (s statesByTarget) anyHasLive(id string) bool {
	return slices.ContainsFunc(s, func(byID map[string]State) bool {
		state, stored := byID[id]
		return stored && !state.Deleted
	})
}

// anyMayLack reports whether a hint may be news to some target.
func (s statesByTarget) anyMayLack(hint Hint) bool {
	if !hint.namesVersion() {
		return true
	}
	return slices.ContainsFunc(s, func(byID map[string]State) bool {
		state := byID[hint.ID]
		// HAPI's delete names the version before it, so only a tombstone can answer a delete.
		isNewDelete := hint.Deleted && !state.Deleted
		return hint.Version > state.Version || isNewDelete
	})
}
