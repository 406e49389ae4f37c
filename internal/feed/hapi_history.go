package feed

import (
	"context"
	"errors"
	"net/url"
	"slices"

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

// Latest implements Dialect.
func (HAPI) Latest(ctx context.Context, s Source, span Window, sink Sink) (bool, error) {
	const tooManyWindows = 2
	err := newHistoryWalk(s, span, sink).toEnd(ctx, func(walk *historyWalk) (bool, error) {
		if walk.pages > 1 || !walk.last.more {
			return false, nil
		}
		return reaches(ctx, s, span, probeSize, tooManyWindows*s.WindowSize)
	})
	if errors.Is(err, errCrowded) {
		return false, nil
	}
	return err == nil, err
}

// Exceeds implements Dialect. It looks at a whole page, so as to see past as many hidden versions as a reading does.
func (HAPI) Exceeds(ctx context.Context, s Source, w Window, versions int) (bool, error) {
	return reaches(ctx, s, w, s.PageSize, versions)
}

// reaches reports whether any of a few places of a history is taken, from an offset on.
func reaches(ctx context.Context, s Source, w Window, places, offset int) (bool, error) {
	beyond, err := s.FHIR.PageAt(ctx, hapiHistory(s, w), offset, places)
	return beyond.Places() > 0 || beyond.More, err
}

func hapiHistory(s Source, w Window) fhir.Query { return s.history(url.Values{"_at": w.bounds()}) }

// History implements Dialect. A window that turns out to be crowded is read in parts.
func (d HAPI) History(ctx context.Context, s Source, w Window, sink Sink) error {
	err := newHistoryWalk(s, w, sink).toEnd(ctx, func(walk *historyWalk) (bool, error) {
		return walk.offset > crowdedFactor*s.WindowSize && w.Width() > Tick, nil
	})
	if errors.Is(err, errCrowded) {
		return d.historyInParts(ctx, s, w, sink)
	}
	return err
}

func neverCrowded(*historyWalk) (bool, error) { return false, nil }

// historyInParts halves a window until each part is not crowded, or cannot be parted.
func (d HAPI) historyInParts(ctx context.Context, s Source, w Window, sink Sink) error {
	isCrowded, err := reaches(ctx, s, w, probeSize, crowdedFactor*s.WindowSize)
	if err != nil {
		return err
	}
	if !isCrowded || w.Width() <= Tick {
		return newHistoryWalk(s, w, sink).toEnd(ctx, neverCrowded)
	}
	var verdict error
	for _, half := range w.halves() {
		err := d.historyInParts(ctx, s, half, sink)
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
	seen   map[string]bool
	survey surveyor

	offset, pages int
	last          historyStep
}

func newHistoryWalk(s Source, w Window, sink Sink) *historyWalk {
	return &historyWalk{
		source: s,
		query:  hapiHistory(s, w),
		sink:   sink,
		seen:   map[string]bool{},
		survey: newSurveyor(w),
	}
}

// historyStep is what one page brought.
type historyStep struct {
	fresh, repeated int
	more            bool
}

// isLast is true of a page that brought nothing new, and promises nothing more. The want of a next link is not enough:
// an entry that this role may not see takes the link with it.
func (s historyStep) isLast() bool { return s.fresh == 0 && !s.more }

func (h *historyWalk) next(ctx context.Context) error {
	page, err := h.source.FHIR.PageAt(ctx, h.query, h.offset, h.source.PageSize)
	if err != nil {
		return err
	}
	h.pages++
	h.offset += max(1, page.Places())
	h.sink.unreadable(page.Damaged...)
	listed := len(page.Entries)
	fresh := slices.DeleteFunc(page.Entries, func(e fhir.Entry) bool {
		key := e.ID + "/" + e.Version
		seen := h.seen[key]
		h.seen[key] = true
		return seen
	})
	h.last = historyStep{fresh: len(fresh), repeated: listed - len(fresh), more: page.More}
	for _, e := range fresh {
		h.survey.add(e)
	}
	if len(page.Damaged) > 0 || h.last.repeated > 0 || listed == 0 && page.More {
		h.survey.isSpoilt = true
	}
	return h.sink.page(ctx, fresh)
}

// toEnd asks after each page whether to give up with errCrowded.
func (h *historyWalk) toEnd(ctx context.Context, isCrowded func(*historyWalk) (bool, error)) error {
	var verdict error
	for idle := 0; idle < maxIdleHistory; {
		if err := h.next(ctx); err != nil {
			return err
		}
		// HAPI leaves the order of versions that share a time to its database. If one came twice, another may not have.
		if h.last.repeated > 0 {
			verdict = errUnreliable
		}
		if h.last.isLast() {
			h.sink.listed(h.survey.stretches())
			return verdict
		}
		switch crowded, err := isCrowded(h); {
		case err != nil:
			return err
		case crowded:
			return errCrowded
		case h.last.fresh == 0:
			idle++
		default:
			idle = 0
		}
	}
	return errUnreliable
}
