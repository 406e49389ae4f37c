package mirror

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// maxListings is how often a window is listed in search of a time at which it holds still.
const maxListings = 3

// listing is what the server has in one window.
type listing struct {
	window feed.Window
	// count was taken just before the window was read.
	count int
	// neverHeldStill says that the window changed under each reading, so count does not go with what was listed.
	neverHeldStill bool
	unreadable     unreadables

	mu sync.Mutex
	// updated has the time of each resource that was listed.
	updated map[string]time.Time
}

// list reads and stores a window until it has every resource that the server counts, or until the window has held
// still and a second reading has brought no more. The rest is then withheld or unreadable.
func (c *census) list(ctx context.Context, w feed.Window) (*listing, error) {
	f := c.sweep.feed
	var l *listing
	for range maxListings {
		count, err := f.Count(ctx, w)
		if err != nil {
			return nil, err
		}
		heldStill := l != nil && count == l.count
		if !heldStill {
			l = &listing{window: w, count: count, updated: map[string]time.Time{}}
		}
		before := len(l.updated)
		err = f.Relist(ctx, w, count, c.sink(l))
		isWhole := len(l.updated) == count
		isExhausted := heldStill && len(l.updated) == before
		if err != nil || isWhole || isExhausted {
			return l, err
		}
	}
	// Resources keep leaving it, as they do a large tie during a backfill. The feed's own paging is made for that.
	l.neverHeldStill = true
	return l, f.Current(ctx, w, c.sink(l))
}

// sink notes and stores what is listed.
func (c *census) sink(l *listing) feed.Sink {
	return feed.Sink{Unreadable: l.unreadable.add, Page: func(ctx context.Context, entries []fhir.Entry) error {
		l.mu.Lock()
		for _, entry := range entries {
			if l.window.Contains(entry.Updated) {
				l.updated[strings.Clone(entry.ID)] = entry.Updated
			}
		}
		l.mu.Unlock()
		return c.sweep.store(ctx, c.books.targets(), entries)
	}}
}

// shortfall explains what the server counts and does not list.
func (l *listing) shortfall() Difference {
	d := Difference{Window: l.window, Surplus: l.count - len(l.updated), Unreadable: slices.Clone(l.unreadable.named)}
	if l.neverHeldStill {
		d.Surplus = l.unreadable.count()
	}
	rest := max(0, d.Surplus-len(d.Unreadable))
	if l.unreadable.unnamed {
		d.Unnamed = rest
	} else {
		d.Withheld = rest
	}
	return d
}
