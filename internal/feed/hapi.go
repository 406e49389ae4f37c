package feed

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// HAPI is the dialect of HAPI FHIR and Fire Arrow. It pages by offset, and never needs a next link.
type HAPI struct{}

const (
	firstReach = time.Hour
	// reachFactor is how much further a probe looks after one that found too little, or less far after a timeout.
	reachFactor = 8
	// probeSize lets a probe find a time although an entry is torn, hidden or damaged.
	probeSize = 3
)

// Windows implements Dialect. Resources that share a time are never parted.
//
// A probe costs HAPI as much as the range that it is given, whatever its offset. So it looks only about twice as far as
// the last window was wide, which keeps the cost of a whole load linear.
func (HAPI) Windows(ctx context.Context, s Source, span Window) iter.Seq2[Window, error] {
	return func(yield func(Window, error) bool) {
		reach := firstReach
		if span.From.Equal(Beginning()) {
			reach = span.Width() // Most types fit one window, and this finds that out at once.
		}
		for left := span; left.Width() > 0; {
			reach = min(reach, left.Width()).Truncate(Tick)
			w := Window{left.From, left.From.Add(reach)}
			end, full, err := probe(ctx, s, w)
			timedOut := errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil
			switch {
			case timedOut && reach > firstReach:
				reach /= reachFactor
				continue
			case !full:
				reach = min(reach, left.Width()/reachFactor+Tick) * reachFactor
			case end.Equal(w.From):
				w.To = end.Add(Tick)
			default:
				w.To = end
				reach = 2 * w.Width()
			}
			if !yield(w, err) || err != nil {
				return
			}
			left.From = w.To
		}
	}
}

// probe returns the time by which a span holds a window's worth of resources, if it does.
func probe(ctx context.Context, s Source, span Window) (end time.Time, full bool, err error) {
	q := s.search(span)
	q.Params.Set("_sort", "_lastUpdated")
	q.Params.Set("_elements", "id")
	page, err := readAt(ctx, s, q, s.WindowSize, probeSize)
	for _, entry := range page.entries {
		if span.Contains(entry.Updated) {
			return entry.Updated.Truncate(Tick), true, err
		}
	}
	return time.Time{}, false, err
}

// offsetPage is consecutive places of a listing.
type offsetPage struct {
	entries []fhir.Entry
	// damaged has an id, or "", for each place that the server cannot load.
	damaged []string
	// more is the server's claim that the listing goes on.
	more bool
}

// places is how many the page covers at least. A resource that the role may not see takes one without a trace.
func (p offsetPage) places() int { return len(p.entries) + len(p.damaged) }

// readAt reads a page, around whatever is damaged in it.
func readAt(ctx context.Context, s Source, q fhir.Query, offset, count int) (offsetPage, error) {
	page, err := requestAt(ctx, s, q, offset, count)
	if !s.suggestsDamage(ctx, err) {
		return page, err
	}
	salvage := salvage{source: s, query: q, offset: offset}
	if err := salvage.halves(ctx, count); err != nil {
		return offsetPage{}, err
	}
	if salvage.unnamed == count { // Nothing shows that the request itself can succeed.
		return offsetPage{}, err
	}
	return salvage.page, nil
}

func requestAt(ctx context.Context, s Source, q fhir.Query, offset, count int) (offsetPage, error) {
	q.Params = maps.Clone(q.Params)
	q.Params.Set("_offset", strconv.Itoa(offset))
	q.Params.Set("_count", strconv.Itoa(count))
	page, err := s.FHIR.First(ctx, q)
	return offsetPage{entries: page.Entries, more: page.More()}, err
}

// salvage puts a page together from ever smaller parts.
type salvage struct {
	source Source
	query  fhir.Query
	// offset is the first place that is not in page yet.
	offset  int
	page    offsetPage
	unnamed int
}

func (s *salvage) halves(ctx context.Context, count int) error {
	for _, half := range slices.DeleteFunc([]int{count / 2, count - count/2}, func(n int) bool { return n == 0 }) {
		if err := s.part(ctx, half); err != nil {
			return err
		}
	}
	return nil
}

func (s *salvage) part(ctx context.Context, count int) error {
	source := s.source
	if count > 1 { // Only the verdict on a single place is worth the retries.
		source = source.once()
	}
	part, err := requestAt(ctx, source, s.query, s.offset, count)
	switch {
	case err == nil:
		s.page.entries = append(s.page.entries, part.entries...)
		s.page.more = part.more
		if part.more && len(part.entries) > 0 {
			count = len(part.entries) // The server may have clamped it.
		}
		s.offset += count
		return nil
	case !isServerError(err) || s.unnamed == maxUnnamed:
		return err
	case count > 1:
		return s.halves(ctx, count)
	}
	id := fhir.Damaged(err)
	if id == "" {
		s.unnamed++
	}
	s.page.damaged = append(s.page.damaged, id)
	s.page.more = true
	s.offset++
	return nil
}
