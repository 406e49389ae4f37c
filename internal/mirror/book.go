package mirror

import (
	"context"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/projection"
)

// book is what a census knows of one target.
type book struct {
	target    projection.Target
	explained []Difference
	// counted is how many stored versions the census covers, and removed how many of them it has removed.
	counted, removed int
}

// surplus is how many more the server is known to count in a span.
func (b *book) surplus(span feed.Window) (sum int) {
	first, _ := slices.BinarySearchFunc(
		b.explained,
		span.From,
		func(d Difference, t time.Time) int { return d.Window.From.Compare(t) },
	)
	for _, d := range b.explained[first:] {
		if d.Window.To.After(span.To) {
			break
		}
		sum += d.Surplus
	}
	return sum
}

func (c *census) explain(ctx context.Context, b *book, windows []feed.Window, differences []Difference) (err error) {
	if err := c.ledger.Explain(ctx, b.target.ID, windows, differences); err != nil {
		return err
	}
	b.explained, err = c.ledger.Differences(ctx, b.target.ID)
	return err
}

func windowsOf(differences []Difference) []feed.Window {
	windows := make([]feed.Window, len(differences))
	for i, d := range differences {
		windows[i] = d.Window
	}
	return windows
}

// openBooks reads the explanations, and returns the windows that must be read again whatever their counts say.
func (c *census) openBooks(ctx context.Context) ([]feed.Window, error) {
	var doubtful []feed.Window
	for _, b := range c.books {
		var err error
		b.explained, err = c.ledger.Differences(ctx, b.target.ID)
		if err != nil {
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
		doubtful = slices.Concat(doubtful, changed, stale)
	}
	return c.enclose(doubtful), nil
}

// changedAroundUnreadable returns the windows with an unreadable resource in which anything has changed. The resource
// may have been mended, with no effect on the count of a longer span.
func (c *census) changedAroundUnreadable(ctx context.Context, b *book) ([]feed.Window, error) {
	troubled := where(b.explained, Difference.hasUnreadable)
	if len(troubled) == 0 {
		return nil, nil
	}
	stored, err := c.ledger.Count(ctx, b.target.ID, windowsOf(troubled))
	if err != nil {
		return nil, err
	}
	var changed []feed.Window
	for i, d := range troubled {
		if stored[i] != d.Stored {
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
	if len(ids) == 0 {
		return nil, nil
	}
	states, err := c.sweep.mirror.Handler.Store.States(ctx, b.target, ids)
	var ticks []feed.Window
	for _, state := range states {
		if from := state.Updated.Truncate(feed.Tick); !state.Deleted && from.Before(c.sweep.now) {
			ticks = append(ticks, feed.Window{From: from, To: from.Add(feed.Tick)})
		}
	}
	return ticks, err
}
