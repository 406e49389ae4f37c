package mirror

import (
	"context"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/projection"
)

const (
	// fanOut is into how many spans one that differs is cut.
	fanOut = 8
	// lately is how long before the overlap a transaction may have begun and still fall in a span of its own kind: an
	// update that commits late then moves a resource from one counted span to another.
	lately = time.Hour
)

// scope is what one census counts.
type scope struct {
	// older is empty if the recent span is everything.
	older    []feed.Window
	recent   feed.Window
	nextPart time.Time
}

// reference is the definition whose stored times decide where spans are cut: the oldest, which is the most complete.
func (c *census) reference() int { return c.books[0].target.ID }

// chooseScope takes everything, unless that is too much for a routine sweep: then the recent span, and one older part
// in turn. Before a view counts as loaded, it takes every part.
func (c *census) chooseScope(ctx context.Context) (scope, error) {
	s := c.sweep
	size := c.sweep.mirror.partSize()
	everything := feed.Window{From: feed.Beginning(), To: s.now}
	beyond, err := c.ledger.Oldest(ctx, c.reference(), everything, size+1)
	if err != nil || len(beyond) == 0 {
		return scope{recent: everything}, err
	}
	recentSize := size / 4
	edge, err := c.ledger.Newest(ctx, c.reference(), everything, recentSize)
	if err != nil {
		return scope{}, err
	}
	spans := c.books.cut(everything, edge)
	chosen := scope{recent: spans[len(spans)-1]}
	left := feed.Window{From: feed.Beginning(), To: chosen.recent.From}
	needsAll := slices.ContainsFunc(c.books.targets(), func(t projection.Target) bool {
		isUncountedRebuild := s.isBuilding(t) && s.progress[t.ID].Counted.IsZero()
		return !s.isLoaded(t) || isUncountedRebuild
	})
	if next := s.progress[c.reference()].NextPart; !needsAll && left.Contains(next) {
		left.From = c.books.outside(next)
	}
	for left.Width() > 0 {
		end, err := c.ledger.Oldest(ctx, c.reference(), left, size-recentSize+1)
		if err != nil {
			return scope{}, err
		}
		part := c.books.cut(left, aroundTies(left, end))[0]
		chosen.older = append(chosen.older, part)
		left.From = part.To
		if !needsAll {
			chosen.nextPart = part.To
			break
		}
	}
	return chosen, nil
}

// known is the part of the recent span that had been counted before this sweep.
func (c *census) known(in scope) feed.Window {
	known := in.recent
	if counted := c.sweep.progress[c.reference()].Counted; known.Contains(counted) {
		known.To = counted
	}
	return known
}

// newestKnown is the time of the newest version in the known span, or zero if it has none.
func (c *census) newestKnown(ctx context.Context, in scope) (time.Time, error) {
	times, err := c.ledger.Newest(ctx, c.reference(), c.known(in), 1)
	if err != nil || len(times) == 0 {
		return time.Time{}, err
	}
	return times[0], nil
}

// routineSpans are few. The last starts at the newest version that was known, which any restore of the server takes
// away, and which nothing from an earlier span can make up for.
func (c *census) routineSpans(in scope) []feed.Window {
	startOfLately := c.sweep.now.Add(-c.sweep.mirror.Overlap - lately).Truncate(feed.Tick)
	return slices.Concat(in.older, c.books.cut(in.recent, []time.Time{c.restore.newestKnown, startOfLately}))
}

// fineSpans grow fourfold into the past, so that whatever a restore has taken away fills the newer ones whole.
func (c *census) fineSpans(ctx context.Context, in scope) ([]feed.Window, error) {
	var ranks []int
	for rank := 1; rank <= c.sweep.mirror.partSize(); rank *= 4 {
		ranks = append(ranks, rank)
	}
	cuts, err := c.ledger.Newest(ctx, c.reference(), c.known(in), ranks...)
	return slices.Concat(in.older, c.books.cut(in.recent, cuts)), err
}

// cutsOf shares a span's stored versions out evenly, or its time if they are too few to go by.
func (c *census) cutsOf(ctx context.Context, r reading) ([]time.Time, error) {
	stored := slices.Max(r.storedBefore)
	if stored <= r.server/2 {
		var cuts []time.Time
		for i := range fanOut {
			cuts = append(cuts, r.span.From.Add(r.span.Width()/fanOut*time.Duration(i)).Truncate(feed.Tick))
		}
		return cuts, nil
	}
	parts := min(fanOut, stored/c.sweep.feed.PageSize+2)
	var ranks []int
	for i := 1; i < parts; i++ {
		ranks = append(ranks, stored*i/parts+1)
	}
	fullest := c.books[slices.Index(r.storedBefore, stored)]
	times, err := c.ledger.Oldest(ctx, fullest.target.ID, r.span, ranks...)
	return aroundTies(r.span, times), err
}
