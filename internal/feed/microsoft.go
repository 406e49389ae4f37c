package feed

import (
	"context"
	"iter"
	"net/url"
	"strconv"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// Microsoft is the dialect of Microsoft's FHIR server. It has no offsets, but its next links hold keys, so following
// them skips nothing.
type Microsoft struct{}

// shares is into how many windows the time after the first resource is cut.
const shares = 16

// Windows implements Dialect.
func (Microsoft) Windows(ctx context.Context, s Source, span Window) iter.Seq2[Window, error] {
	return func(yield func(Window, error) bool) {
		for left := span; left.Width() > 0; {
			w := left
			q := microsoftSearch(s, left)
			q.Params.Set("_count", "1")
			q.Params.Set("_elements", "id")
			page, err := s.FHIR.First(ctx, q)
			if s.FHIR.SuggestsDamage(ctx, s.Type, err) {
				err = nil // Reading the window deals with it.
			}
			if len(page.Entries) > 0 && left.Contains(page.Entries[0].Updated) {
				first := page.Entries[0].Updated
				width := min(max(firstReach, left.To.Sub(first)/shares), left.To.Sub(first))
				w.To = first.Add(width).Truncate(Tick)
			}
			if !yield(w, err) || err != nil {
				return
			}
			left.From = w.To
		}
	}
}

func microsoftSearch(s Source, w Window) fhir.Query {
	q := s.search(w)
	q.Params.Set("_sort", "_lastUpdated")
	return q
}

func microsoftHistory(s Source, w Window) fhir.Query {
	return s.history(url.Values{"_since": {fhir.Instant(w.From)}, "_before": {fhir.Instant(w.To)}})
}

// Search implements Dialect.
func (Microsoft) Search(ctx context.Context, s Source, w Window, sink Sink) error {
	return (&linkWalk{source: s, query: microsoftSearch, sink: sink}).read(ctx, w)
}

// Relist implements Dialect. Without offsets, there is no other way to read.
func (m Microsoft) Relist(ctx context.Context, s Source, w Window, _ int, sink Sink) error {
	return m.Search(ctx, s, w, sink)
}

// History implements Dialect.
func (Microsoft) History(ctx context.Context, s Source, w Window, sink Sink) error {
	return (&linkWalk{source: s, query: microsoftHistory, sink: sink}).read(ctx, w)
}

// Latest implements Dialect.
func (Microsoft) Latest(ctx context.Context, s Source, span Window, sink Sink) (bool, error) {
	params := url.Values{"_since": {fhir.Instant(span.From)}, "_count": {strconv.Itoa(s.PageSize)}}
	page, err := s.FHIR.First(ctx, s.history(params))
	if s.FHIR.SuggestsDamage(ctx, s.Type, err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return !page.More(), sink.page(ctx, page.Entries)
}

// Exceeds implements Dialect. Without offsets, only reading could tell.
func (Microsoft) Exceeds(context.Context, Source, Window, int) (bool, error) { return true, nil }

// linkWalk follows next links. No link leads past a damaged resource, so it reads around one by halving the window.
type linkWalk struct {
	source  Source
	query   func(Source, Window) fhir.Query
	sink    Sink
	damaged int
}

func (l *linkWalk) read(ctx context.Context, w Window) error {
	err := l.follow(ctx, l.source, w)
	if !l.source.FHIR.SuggestsDamage(ctx, l.source.Type, err) {
		return err
	}
	return l.salvage(ctx, w, err)
}

func (l *linkWalk) salvage(ctx context.Context, w Window, cause error) error {
	if w.Width() <= Tick {
		l.damaged++
		if l.damaged > fhir.MaxUnnamedDamage {
			return cause
		}
		l.sink.unreadable(fhir.Damaged(cause))
		return nil
	}
	for _, half := range w.halves() {
		source := l.source
		if half.Width() > Tick { // Only the verdict on a single tick is worth the retries.
			source.FHIR = source.FHIR.Once()
		}
		err := l.follow(ctx, source, half)
		if fhir.ServerError(err) {
			err = l.salvage(ctx, half, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *linkWalk) follow(ctx context.Context, s Source, w Window) error {
	q := l.query(s, w)
	q.Params.Set("_count", strconv.Itoa(s.PageSize))
	for page, err := range s.FHIR.Pages(ctx, q) {
		if err != nil {
			return err
		}
		if err := l.sink.page(ctx, page.Entries); err != nil {
			return err
		}
	}
	return nil
}
