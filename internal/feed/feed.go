// Package feed reads one resource type whole from the server: its current resources, or its changes since a time.
//
// A span of time is cut into windows that are read in parallel, so no request needs a deep offset. A resource that
// does not change while it is being read is never skipped, however many others do. Progress is reported only for the
// unbroken run of windows whose pages have all been taken.
package feed

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

const (
	// windowSize is about how many resources a window holds: enough that finding its end costs little, and few enough
	// that the workers finish together.
	windowSize = 4000
	// spareWorkers keep the server's slots full while others are storing their pages.
	spareWorkers = 2
)

// Feed reads one type.
type Feed struct {
	FHIR     *fhir.Client
	Type     string
	PageSize int
	// Microsoft selects that server's dialect: opaque paging, and _before in place of _at.
	Microsoft bool
	// Until, if set, is when to stop starting windows.
	Until time.Time
}

// Sink takes what a feed reads.
type Sink struct {
	// Page is called from several goroutines at once. It may see an entry more than once.
	Page func(ctx context.Context, entries []fhir.Entry) error
	// Reached, if set, is told each time that everything before a later time has been taken.
	Reached func(ctx context.Context, t time.Time) error
}

// ErrUnfinished says that the feed stopped at Until, having reported how far it came.
var ErrUnfinished = errors.New("the time for reading is up")

// Beginning is before any resource was written.
func Beginning() time.Time { return time.Unix(0, 0) }

// window is the times from from up to, and not including, to.
type window struct{ from, to time.Time }

func (w window) bounds() []string {
	return []string{"ge" + fhir.Instant(w.from), "lt" + fhir.Instant(w.to)}
}

// Clock returns the server's time.
func (f Feed) Clock(ctx context.Context) (time.Time, error) {
	page, err := f.probe(ctx, []string{"ge" + fhir.Instant(Beginning())}, 0)
	return page.Clock.Truncate(time.Millisecond), err
}

// Count returns how many resources last changed between two times, or a negative number.
func (f Feed) Count(ctx context.Context, from, to time.Time) (int, error) {
	return f.FHIR.Once().Count(ctx, fhir.Query{Type: f.Type, Params: url.Values{"_lastUpdated": window{from, to}.bounds(), "_summary": {"count"}}})
}

// probe finds the time of the resource at an offset.
func (f Feed) probe(ctx context.Context, bounds []string, offset int) (fhir.Page, error) {
	params := url.Values{"_lastUpdated": bounds, "_sort": {"_lastUpdated"}, "_count": {"1"}, "_elements": {"id"}}
	if !f.Microsoft {
		params.Set("_offset", strconv.Itoa(offset))
	}
	return f.FHIR.First(ctx, fhir.Query{Type: f.Type, Params: params})
}

// cut returns where the first window of a span ends. Resources that share a time are never parted.
func (f Feed) cut(ctx context.Context, span window) (time.Time, error) {
	page, err := f.probe(ctx, span.bounds(), windowSize)
	if err != nil || len(page.Entries) == 0 {
		return span.to, err
	}
	end := page.Entries[0].Updated.Truncate(time.Millisecond)
	if f.Microsoft { // It has no offsets, so the probe found the first resource.
		end = end.Add(max(time.Hour, span.to.Sub(end)/16)).Truncate(time.Millisecond)
	}
	switch {
	case end.After(span.to):
		return span.to, nil
	case !end.After(span.from):
		return span.from.Add(time.Millisecond), nil
	}
	return end, nil
}

// each reads the windows of a span in parallel.
func (f Feed) each(parent context.Context, span window, sink Sink, read func(Feed, context.Context, window, Sink) error) error {
	workers, ctx := errgroup.WithContext(parent)
	workers.SetLimit(f.FHIR.Concurrency + spareWorkers)
	span.from = span.from.Truncate(time.Millisecond)
	done := frontier{at: span.from, ahead: map[int64]time.Time{}, reached: sink.Reached}
	var stopped error
	for span.from.Before(span.to) && stopped == nil {
		w := window{from: span.from}
		if w.to, stopped = f.cut(ctx, span); stopped != nil {
			break
		}
		workers.Go(func() error {
			if err := f.shrinking(func(f Feed) error { return read(f, ctx, w, sink) }); err != nil {
				return err
			}
			return done.add(ctx, w)
		})
		if span.from = w.to; !f.Until.IsZero() && time.Now().After(f.Until) && span.from.Before(span.to) {
			stopped = ErrUnfinished
		}
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	return stopped
}

// shrinking reads again with smaller pages for as long as a reply is too large.
func (f Feed) shrinking(read func(Feed) error) error {
	for {
		err := read(f)
		if !errors.Is(err, fhir.ErrTooLarge) {
			return err
		}
		if f.PageSize == 2 {
			return fmt.Errorf("with only two resources in a page: %w", err)
		}
		f.PageSize = max(2, f.PageSize/4)
	}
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
