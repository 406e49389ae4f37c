package mirror

import (
	"context"
	"slices"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/parallel"
)

// reading is the counts of one span.
type reading struct {
	span   feed.Window
	server int
	// These have a count for each book, from before and after the server's.
	storedBefore, storedAfter []int
}

// shifted says that resources left the span around the time of the server's count, which so cannot prove it whole.
func (r reading) shifted() bool { return !slices.Equal(r.storedBefore, r.storedAfter) }

func spansOf(readings []reading) []feed.Window {
	spans := make([]feed.Window, len(readings))
	for i, r := range readings {
		spans[i] = r.span
	}
	return spans
}

// leastExpected is the least that any book expects the server to count.
func (bs books) leastExpected(r reading) int {
	counts := make([]int, len(bs))
	for i, b := range bs {
		counts[i] = r.storedBefore[i] + b.surplus(r.span)
	}
	return slices.Min(counts)
}

// differs reports whether the server's count is one that some book had at no time during the reading.
func (bs books) differs(r reading) bool {
	for i, b := range bs {
		unexplained := r.server - b.surplus(r.span)
		if unexplained < min(r.storedBefore[i], r.storedAfter[i]) ||
			unexplained > max(r.storedBefore[i], r.storedAfter[i]) {
			return true
		}
	}
	return false
}

// count counts what is stored, and then what the server has.
func (c *census) count(ctx context.Context, spans []feed.Window) ([]reading, error) {
	readings, err := c.countStored(ctx, spans)
	if err != nil {
		return nil, err
	}
	f := c.sweep.feed
	err = parallel.All(ctx, f.FHIR.Concurrency, spans, func(ctx context.Context, i int, span feed.Window) (err error) {
		readings[i].server, err = f.Count(ctx, span)
		return err
	})
	return readings, err
}

// recount stores the changes made since before the readings, and counts what is stored again. An update takes a
// resource out of its span, which would otherwise pass for a fault, or hide one.
func (c *census) recount(ctx context.Context, readings []reading) error {
	s := c.sweep
	now, err := s.feed.Clock(ctx)
	if err != nil {
		return err
	}
	before := s.entriesRead.Load()
	upToNow := feed.Window{From: c.caughtUp, To: now.Add(feed.Tick)}
	if err := s.changes(ctx, upToNow, s.sink(c.books.targets())); err != nil {
		return err
	}
	c.caughtUp = now
	if s.entriesRead.Load() == before {
		return nil
	}
	after, err := c.countStored(ctx, spansOf(readings))
	if err != nil {
		return err
	}
	for i := range readings {
		readings[i].storedAfter = after[i].storedBefore
	}
	return nil
}

func (c *census) countStored(ctx context.Context, spans []feed.Window) ([]reading, error) {
	readings := make([]reading, len(spans))
	for _, b := range c.books {
		stored, err := c.ledger.Count(ctx, b.target.ID, spans)
		if err != nil {
			return nil, err
		}
		for i, span := range spans {
			readings[i].span = span
			readings[i].storedBefore = append(readings[i].storedBefore, stored[i])
			readings[i].storedAfter = readings[i].storedBefore
		}
	}
	return readings, nil
}
