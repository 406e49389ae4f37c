package feed

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/parallel"
)

// Feed reads one type.
type Feed struct {
	Source
	Dialect Dialect
	// Until, if set, is when to stop starting windows.
	Until time.Time
}

var (
	// ErrUnfinished says that the feed stopped at Until, having reported how far it came.
	ErrUnfinished = errors.New("the time for reading is up")
	// ErrNoHistory says that the server, or the operator's role, does not allow _history.
	ErrNoHistory = errors.New("the server refuses _history")
)

// Current reads the resources that last changed in a span.
func (f Feed) Current(ctx context.Context, span Window, sink Sink) error {
	return f.each(ctx, span, sink, f.Dialect.Search)
}

// Relist reads a small window in which the server has just counted so many resources.
func (f Feed) Relist(ctx context.Context, w Window, count int, sink Sink) error {
	return f.shrinking(func(s Source) error { return f.Dialect.Relist(ctx, s, w, count, sink) })
}

// Changes reads every version written in a span, deletes included.
func (f Feed) Changes(ctx context.Context, span Window, sink Sink) error {
	span.From = span.From.Truncate(Tick)
	if span.Width() <= 0 {
		return nil
	}
	var all bool
	err := f.shrinking(func(s Source) (err error) {
		all, err = f.Dialect.Latest(ctx, s, span, sink)
		return err
	})
	switch {
	case fhir.Rejected(err):
		return errors.Join(ErrNoHistory, err)
	case errors.Is(err, errUnreliable):
		return f.Current(ctx, span, sink)
	case err != nil:
		return err
	case all:
		return sink.reached(ctx, span.To)
	}
	return f.each(ctx, span, sink, f.historyWindow)
}

// Glance reads the versions in a span that is likely to have none, as far as that is quick.
func (f Feed) Glance(ctx context.Context, span Window, sink Sink) error {
	err := f.shrinking(func(s Source) error {
		_, err := f.Dialect.Latest(ctx, s, span, sink)
		return err
	})
	if errors.Is(err, errUnreliable) {
		return nil
	}
	return err
}

// historyWindow falls back on a search, which has every change but the deletes.
func (f Feed) historyWindow(ctx context.Context, s Source, w Window, sink Sink) error {
	err := f.Dialect.History(ctx, s, w, sink)
	if errors.Is(err, errUnreliable) || errors.Is(err, fhir.ErrEndless) {
		return f.Dialect.Search(ctx, s, w, sink)
	}
	return err
}

type windowReader func(context.Context, Source, Window, Sink) error

// each reads the windows of a span in parallel. After a failure it starts no more, and finishes those under way.
func (f Feed) each(ctx context.Context, span Window, sink Sink, read windowReader) error {
	span.From = span.From.Truncate(Tick)
	workers, starting := parallel.WithContext(ctx)
	// Half again the client's concurrency keeps the server's slots full while some workers are storing their pages.
	free := semaphore.NewWeighted(int64(f.FHIR.Concurrency * 3 / 2))
	done := frontier{at: span.From, ahead: map[int64]time.Time{}, reached: sink.reached}
	workers.Go(func() error {
		// A window is cut only when a worker is free, so that probes do not run ahead of the reading.
		if err := free.Acquire(starting, 1); err != nil {
			return err
		}
		for w, err := range f.Dialect.Windows(starting, f.Source, span) {
			if err != nil {
				return err
			}
			workers.Go(func() error {
				defer free.Release(1)
				if err := f.shrinking(func(s Source) error { return read(ctx, s, w, sink) }); err != nil {
					return err
				}
				if err := sink.finished(ctx, w); err != nil {
					return err
				}
				return done.add(ctx, w)
			})
			if !f.Until.IsZero() && time.Now().After(f.Until) {
				return nil
			}
			if err := free.Acquire(starting, 1); err != nil {
				return err
			}
		}
		return nil
	})
	if err := workers.Wait(); err != nil {
		return err
	}
	if done.at.Before(span.To) {
		return ErrUnfinished
	}
	return nil
}

// smallestPage leaves room for one new resource beside the one that proves the page's position.
const smallestPage = 2

// shrinking reads again with smaller pages for as long as a reply is too large.
func (f Feed) shrinking(read func(Source) error) error {
	for s := f.Source; ; s.PageSize = max(smallestPage, s.PageSize/4) {
		err := read(s)
		if !errors.Is(err, fhir.ErrTooLarge) {
			return err
		}
		if s.PageSize == smallestPage {
			return fmt.Errorf("with only two resources in a page: %w", err)
		}
	}
}
