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
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// NewWorkers makes the bound on windows being read, and so on pages in memory, for feeds to share. It is half again the
// client's concurrency, to keep the server's slots full while others are storing their pages.
func NewWorkers(client *fhir.Client) *semaphore.Weighted {
	return semaphore.NewWeighted(int64(client.Concurrency * 3 / 2))
}

// clockLookback is how far back a read starts when it was to start in the server's future, as after its clock was put back.
const clockLookback = time.Hour

// Feed reads one type.
type Feed struct {
	FHIR     *fhir.Client
	Workers  *semaphore.Weighted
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

// Clock returns the server's time.
func (f Feed) Clock(ctx context.Context) (time.Time, error) {
	page, err := f.probe(ctx, window{Beginning(), Beginning().Add(time.Second)}, 0)
	return page.Clock.Truncate(time.Millisecond), err
}

// Count returns how many resources last changed between two times, or a negative number.
func (f Feed) Count(ctx context.Context, from, to time.Time) (int, error) {
	return f.FHIR.Once().Count(ctx, fhir.Query{Type: f.Type, Params: url.Values{"_lastUpdated": window{from, to}.bounds(), "_summary": {"count"}}})
}

// each reads the windows of a span in parallel.
func (f Feed) each(parent context.Context, span window, sink Sink, read func(Feed, context.Context, window, Sink) error) error {
	workers, ctx := errgroup.WithContext(parent)
	span.from = span.from.Truncate(time.Millisecond)
	done := frontier{at: span.from, ahead: map[int64]time.Time{}, reached: sink.Reached}
	var stopped error
	reach := firstReach
	if span.from.Equal(Beginning()) {
		reach = span.to.Sub(span.from) // Most types fit one window, and this finds that out at once.
	}
	for span.from.Before(span.to) && stopped == nil {
		if stopped = f.Workers.Acquire(ctx, 1); stopped != nil {
			break
		}
		w := window{from: span.from}
		if w.to, reach, stopped = f.cut(ctx, span, reach); stopped != nil {
			f.Workers.Release(1)
			break
		}
		workers.Go(func() error {
			defer f.Workers.Release(1)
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
