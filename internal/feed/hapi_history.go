package feed

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

const (
	// crowdedFactor is how many windows' worth of versions make a window's offsets too deep. Windows are cut by a
	// search, which sees neither deletes nor earlier versions.
	crowdedFactor = 5
	// maxIdleHistory is how many pages of a history may in a row bring nothing but a next link.
	maxIdleHistory = 3
)

var errCrowded = errors.New("the window is crowded")

// Latest implements Dialect. A page without a next link may only be short, so it looks behind it.
func (HAPI) Latest(ctx context.Context, s Source, since time.Time, sink Sink) (bool, error) {
	walk := newHistoryWalk(s, url.Values{"_since": {fhir.Instant(since)}}, sink)
	step, err := walk.next(ctx)
	if err == nil && step.fresh > 0 && !step.more {
		step, err = walk.next(ctx)
	}
	return step.isLast(), err
}

// History implements Dialect. A window that turns out to be crowded is read in parts.
func (HAPI) History(ctx context.Context, s Source, w Window, sink Sink) error {
	isCrowded := func(walk *historyWalk) bool { return walk.offset > crowdedFactor*s.WindowSize && w.Width() > Tick }
	err := newHistoryWalk(s, url.Values{"_at": w.bounds()}, sink).toEnd(ctx, isCrowded)
	if errors.Is(err, errCrowded) {
		return historyInParts(ctx, s, w, sink)
	}
	return err
}

func neverCrowded(*historyWalk) bool { return false }

// historyInParts halves a window until each part is not crowded, or cannot be parted.
func historyInParts(ctx context.Context, s Source, w Window, sink Sink) error {
	walk := newHistoryWalk(s, url.Values{"_at": w.bounds()}, sink)
	beyond, err := s.FHIR.PageAt(ctx, walk.query, crowdedFactor*s.WindowSize, probeSize)
	if err != nil {
		return err
	}
	if beyond.Places() == 0 || w.Width() <= Tick {
		return walk.toEnd(ctx, neverCrowded)
	}
	var verdict error
	for _, half := range w.halves() {
		err := historyInParts(ctx, s, half, sink)
		if errors.Is(err, errUnreliable) {
			verdict = err // The other half still has deletes to tell of.
		} else if err != nil {
			return err
		}
	}
	return verdict
}

// historyWalk pages through a history by offset, which is safe because versions are added to it and do not leave it.
type historyWalk struct {
	source Source
	query  fhir.Query
	sink   Sink
	offset int
	seen   map[string]bool
}

func newHistoryWalk(s Source, params url.Values, sink Sink) *historyWalk {
	return &historyWalk{source: s, query: s.history(params), sink: sink, seen: map[string]bool{}}
}

// historyStep is what one page brought.
type historyStep struct {
	fresh, repeated int
	more            bool
}

// isLast is true of a page that brought nothing new, and promises nothing more. The want of a next link is not enough:
// an entry that this role may not see takes the link with it.
func (s historyStep) isLast() bool { return s.fresh == 0 && !s.more }

func (h *historyWalk) next(ctx context.Context) (historyStep, error) {
	page, err := h.source.FHIR.PageAt(ctx, h.query, h.offset, h.source.PageSize)
	if err != nil {
		return historyStep{}, err
	}
	h.offset += max(1, page.Places())
	h.sink.unreadable(page.Damaged...)
	listed := len(page.Entries)
	fresh := slices.DeleteFunc(page.Entries, func(e fhir.Entry) bool {
		key := e.ID + "/" + e.Version
		seen := h.seen[key]
		h.seen[key] = true
		return seen
	})
	step := historyStep{fresh: len(fresh), repeated: listed - len(fresh), more: page.More}
	return step, h.sink.page(ctx, fresh)
}

func (h *historyWalk) toEnd(ctx context.Context, isCrowded func(*historyWalk) bool) error {
	var verdict error
	for idle := 0; idle < maxIdleHistory; {
		step, err := h.next(ctx)
		if err != nil {
			return err
		}
		// HAPI leaves the order of versions that share a time to its database. If one came twice, another may not have.
		if step.repeated > 0 {
			verdict = errUnreliable
		}
		switch {
		case step.isLast():
			return verdict
		case isCrowded(h):
			return errCrowded
		case step.fresh == 0:
			idle++
		default:
			idle = 0
		}
	}
	return errUnreliable
}
