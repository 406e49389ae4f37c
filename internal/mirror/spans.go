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
	s, size := c.sweep, c.partSize()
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
	spans := c.cut(everything, edge)
	chosen := scope{recent: spans[len(spans)-1]}
	left := feed.Window{From: feed.Beginning(), To: chosen.recent.From}
	needsAll := slices.ContainsFunc(c.targets(), func(t projection.Target) bool {
		return !s.isLoaded(t) || s.isBuilding(t) && s.progress[t.ID].Counted.IsZero()
	})
	if next := s.progress[c.reference()].NextPart; !needsAll && left.Contains(next) {
		left.From = c.outside(next)
	}
	for left.Width() > 0 {
		end, err := c.ledger.Oldest(ctx, c.reference(), left, size-recentSize+1)
		if err != nil {
			return scope{}, err
		}
		part := c.cut(left, aroundTies(left, end))[0]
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

// routineSpans are few. The last starts at the newest version that was known, which any restore of the server takes
// away, and which nothing from an earlier span can make up for.
func (c *census) routineSpans(ctx context.Context, in scope) ([]feed.Window, error) {
	cuts, err := c.ledger.Newest(ctx, c.reference(), c.known(in), 1)
	cuts = append(cuts, c.sweep.now.Add(-c.sweep.mirror.Overlap-lately).Truncate(feed.Tick))
	return slices.Concat(in.older, c.cut(in.recent, cuts)), err
}

// fineSpans grow fourfold into the past, so that whatever a restore has taken away fills the newer ones whole.
func (c *census) fineSpans(ctx context.Context, in scope) ([]feed.Window, error) {
	var ranks []int
	for rank := 1; rank <= c.partSize(); rank *= 4 {
		ranks = append(ranks, rank)
	}
	cuts, err := c.ledger.Newest(ctx, c.reference(), c.known(in), ranks...)
	return slices.Concat(in.older, c.cut(in.recent, cuts)), err
}

// cutsOf shares a span's stored versions out evenly, or its time if they are too few to go by.
func (c *census) cutsOf(ctx context.Context, r reading) ([]time.Time, error) {
	stored := slices.Max(r.stored)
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
	fullest := c.books[slices.Index(r.stored, stored)]
	times, err := c.ledger.Oldest(ctx, fullest.target.ID, r.span, ranks...)
	return aroundTies(r.span, times), err
}

// aroundTies adds a cut behind each time that comes twice, or at the span's start, to set the tie there apart.
func aroundTies(span feed.Window, times []time.Time) []time.Time {
	cuts, previous := slices.Clone(times), span.From
	for _, t := range times {
		if t.Equal(previous) {
			cuts = append(cuts, t.Add(feed.Tick))
		}
		previous = t
	}
	return cuts
}

// cut parts a span at some times, in order, but never within an explained window: that is counted as a whole.
func (c *census) cut(span feed.Window, times []time.Time) []feed.Window {
	var edges []time.Time
	for _, t := range times {
		if w, within := c.explainedAround(t); within && !w.From.After(span.From) {
			t = w.To
		}
		if t = c.outside(t); t.After(span.From) && t.Before(span.To) {
			edges = append(edges, t)
		}
	}
	slices.SortFunc(edges, time.Time.Compare)
	var parts []feed.Window
	from := span.From
	for _, edge := range append(slices.CompactFunc(edges, time.Time.Equal), span.To) {
		parts = append(parts, feed.Window{From: from, To: edge})
		from = edge
	}
	return parts
}

// outside returns the latest time, up to a given one, that is within no explained window.
func (c *census) outside(t time.Time) time.Time {
	for w, within := c.explainedAround(t); within; w, within = c.explainedAround(t) {
		t = w.From
	}
	return t
}

// explainedAround finds an explained window that a cut at a time would part.
func (c *census) explainedAround(t time.Time) (feed.Window, bool) {
	for _, b := range c.books {
		after, _ := slices.BinarySearchFunc(
			b.explained,
			t,
			func(d Difference, t time.Time) int { return d.Window.From.Compare(t) },
		)
		if after > 0 && b.explained[after-1].Window.Contains(t) {
			return b.explained[after-1].Window, true
		}
	}
	return feed.Window{}, false
}

// enclose widens windows until they part no explained one, and returns them in order, joined where they overlap.
func (c *census) enclose(windows []feed.Window) []feed.Window {
	slices.SortFunc(windows, func(a, b feed.Window) int { return a.From.Compare(b.From) })
	var joined []feed.Window
	for _, w := range windows {
		w.From = c.outside(w.From)
		for around, within := c.explainedAround(w.To); within; around, within = c.explainedAround(w.To) {
			w.To = around.To
		}
		if last := len(joined) - 1; last < 0 || !w.From.Before(joined[last].To) {
			joined = append(joined, w)
		} else if w.To.After(joined[last].To) {
			joined[last].To = w.To
		}
	}
	return joined
}
