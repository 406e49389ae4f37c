package feed

import (
	"context"
	"errors"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

const (
	// windowSize is about how many resources a window holds. HAPI sorts all that is left of a window for each page, so
	// a larger one makes every page dearer, and a smaller one needs more probes.
	windowSize = 2000
	firstReach = time.Hour
	// reachFactor is how much further a probe looks after one that found too little, or less far after one that timed out.
	reachFactor = 8
)

// window is the times from from up to, and not including, to.
type window struct{ from, to time.Time }

func (w window) bounds() []string {
	return []string{"ge" + fhir.Instant(w.from), "lt" + fhir.Instant(w.to)}
}

// probe finds the time of the resource at an offset.
func (f Feed) probe(ctx context.Context, w window, offset int) (fhir.Page, error) {
	params := url.Values{"_lastUpdated": w.bounds(), "_sort": {"_lastUpdated"}, "_count": {"1"}, "_elements": {"id"}}
	if !f.Microsoft {
		params.Set("_offset", strconv.Itoa(offset))
	}
	return f.FHIR.First(ctx, fhir.Query{Type: f.Type, Params: params})
}

// cut returns where the first window of a span ends, and how far to look for the end of the next. Resources that share a
// time are never parted.
//
// A probe costs HAPI as much as the range that it is given, whatever its offset. So it looks only about twice as far as
// the last window was wide, which keeps the cost of a whole load linear.
func (f Feed) cut(ctx context.Context, span window, reach time.Duration) (end time.Time, nextReach time.Duration, err error) {
	left := span.to.Sub(span.from)
	if f.Microsoft { // It has no offsets, so a window is a share of the time after the first resource.
		page, err := f.probe(ctx, span, 0)
		if err != nil || len(page.Entries) == 0 {
			return span.to, reach, err
		}
		first := page.Entries[0].Updated
		width := first.Sub(span.from) + max(firstReach, span.to.Sub(first)/16)
		return span.from.Add(min(width, left).Truncate(time.Millisecond)), reach, nil
	}
	reach = min(reach, left).Truncate(time.Millisecond)
	page, err := f.probe(ctx, window{span.from, span.from.Add(reach)}, windowSize)
	switch {
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil && reach > firstReach:
		return f.cut(ctx, span, reach/reachFactor)
	case err != nil || len(page.Entries) == 0:
		return span.from.Add(reach), min(reach, left/reachFactor+time.Millisecond) * reachFactor, err
	}
	width := page.Entries[0].Updated.Sub(span.from).Truncate(time.Millisecond)
	if width <= 0 {
		return span.from.Add(time.Millisecond), reach, nil
	}
	return span.from.Add(min(width, reach)), 2 * width, nil
}

// frontier follows the unbroken run of finished windows.
type frontier struct {
	mu      sync.Mutex
	at      time.Time
	ahead   map[int64]time.Time
	reached func(context.Context, time.Time) error
}

func (f *frontier) add(ctx context.Context, w window) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	before := f.at
	f.ahead[w.from.UnixMilli()] = w.to
	for to, ok := f.ahead[f.at.UnixMilli()]; ok; to, ok = f.ahead[f.at.UnixMilli()] {
		delete(f.ahead, f.at.UnixMilli())
		f.at = to
	}
	if f.reached == nil || !f.at.After(before) {
		return nil
	}
	return f.reached(ctx, f.at)
}
