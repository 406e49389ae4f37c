package feed

import (
	"context"
	"errors"
	"iter"
	"time"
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
	page, err := s.FHIR.PageAt(ctx, q, s.WindowSize, probeSize)
	for _, entry := range page.Entries {
		if span.Contains(entry.Updated) {
			return entry.Updated.Truncate(Tick), true, err
		}
	}
	return time.Time{}, false, err
}
