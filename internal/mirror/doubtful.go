package mirror

import (
	"context"
	"slices"

	"github.com/fhiroperator/fhir-operator/internal/feed"
)

// fewExpunges is how many are mended one by one. More, as after a restore, are cheaper to find by count.
const fewExpunges = 20

// openBooks reads the explanations, and returns the windows that must be read again whatever their counts say.
func (c *census) openBooks(ctx context.Context) ([]feed.Window, error) {
	var doubtful []feed.Window
	for _, b := range c.books {
		if err := b.open(ctx, c.ledger); err != nil {
			return nil, err
		}
		changed, err := c.changedAroundUnreadable(ctx, b)
		if err != nil {
			return nil, err
		}
		stale, err := c.storedOfUnreadable(ctx, b)
		if err != nil {
			return nil, err
		}
		// In a count, one that is expunged can stand in for one that is missing.
		expunged, err := c.storedAt(ctx, b, c.sweep.expunged[:min(len(c.sweep.expunged), fewExpunges)])
		if err != nil {
			return nil, err
		}
		doubtful = slices.Concat(doubtful, changed, stale, expunged)
	}
	return c.books.enclose(doubtful), nil
}

// changedAroundUnreadable returns the windows with an unreadable resource in which anything has changed, or since
// which it has been stored. It may have been mended, with no effect on the count of a longer span.
func (c *census) changedAroundUnreadable(ctx context.Context, b *book) ([]feed.Window, error) {
	troubled := where(b.explained, Difference.hasUnreadable)
	if len(troubled) == 0 {
		return nil, nil
	}
	stored, err := c.ledger.Count(ctx, b.target.ID, windowsOf(troubled))
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, d := range troubled {
		ids = append(ids, d.Unreadable...)
	}
	states, err := c.sweep.mirror.Handler.Store.States(ctx, b.target, ids)
	if err != nil {
		return nil, err
	}
	var changed []feed.Window
	for i, d := range troubled {
		isStoredSince := func(id string) bool { return !states[id].Updated.Before(d.Window.To) }
		if stored[i] != d.Stored || slices.ContainsFunc(d.Unreadable, isStoredSince) {
			changed = append(changed, d.Window)
		}
	}
	return changed, nil
}

// storedOfUnreadable returns the times at which the resources are stored that this sweep is the first not to be able
// to read. In a count, an old version can stand in for the new one that is missing.
func (c *census) storedOfUnreadable(ctx context.Context, b *book) ([]feed.Window, error) {
	ids := where(c.sweep.unreadable.named, func(id string) bool {
		return !slices.ContainsFunc(b.explained, func(d Difference) bool { return slices.Contains(d.Unreadable, id) })
	})
	return c.storedAt(ctx, b, ids)
}

// storedAt returns the times at which those of some resources are stored that the census counts.
func (c *census) storedAt(ctx context.Context, b *book, ids []string) ([]feed.Window, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	states, err := c.sweep.mirror.Handler.Store.States(ctx, b.target, ids)
	var ticks []feed.Window
	for _, state := range states {
		from := state.Updated.Truncate(feed.Tick)
		if !state.Deleted && from.Before(c.sweep.now) {
			ticks = append(ticks, feed.Window{From: from, To: from.Add(feed.Tick)})
		}
	}
	return ticks, err
}
