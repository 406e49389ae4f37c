package feed

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// ErrNoHistory says that the server, or the operator's role, does not allow _history.
var ErrNoHistory = errors.New("the server refuses _history")

// Changes reads every version written since a time, deletes included. When they fit a page, it is one request.
func (f Feed) Changes(ctx context.Context, since time.Time, sink Sink) error {
	var page fhir.Page
	err := f.shrinking(func(f Feed) (err error) {
		page, err = f.FHIR.First(ctx, f.history(url.Values{"_since": {fhir.Instant(since)}}))
		return err
	})
	if fhir.Rejected(err) || fhir.Status(err) == http.StatusNotImplemented {
		return errors.Join(ErrNoHistory, err)
	}
	if err == nil {
		err = sink.Page(ctx, page.Entries)
	}
	if err != nil {
		return err
	}
	now := page.Clock.Truncate(time.Millisecond)
	if now.Before(since.Truncate(time.Millisecond)) {
		return f.Changes(ctx, now.Add(-clockLookback), sink)
	}
	if page.More() {
		return f.each(ctx, window{since, now}, sink, Feed.historyWindow)
	}
	return sink.Reached(ctx, now)
}

func (f Feed) history(params url.Values) fhir.Query {
	params.Set("_count", strconv.Itoa(f.PageSize))
	return fhir.Query{Type: f.Type, History: true, Params: params}
}

// crowded is how many versions make a window's offsets too deep. Windows are cut by a search, which sees neither deletes
// nor earlier versions.
const crowded = 5 * windowSize

var errCrowded = errors.New("the window is crowded")

func (f Feed) historyWindow(ctx context.Context, w window, sink Sink) error {
	if err := f.readHistory(ctx, w, sink, !f.Microsoft); !errors.Is(err, errCrowded) {
		return err
	}
	return f.halve(ctx, w, sink)
}

// halve reads a window in parts that are not crowded, or cannot be parted.
func (f Feed) halve(ctx context.Context, w window, sink Sink) error {
	middle := w.from.Add(w.to.Sub(w.from) / 2).Truncate(time.Millisecond)
	beyond, err := f.FHIR.First(ctx, fhir.Query{Type: f.Type, History: true, Params: url.Values{"_at": w.bounds(), "_count": {"1"}, "_offset": {strconv.Itoa(crowded)}}})
	if err != nil {
		return err
	}
	if len(beyond.Entries) == 0 || middle.Equal(w.from) {
		return f.readHistory(ctx, w, sink, false)
	}
	if err := f.halve(ctx, window{w.from, middle}, sink); err != nil {
		return err
	}
	return f.halve(ctx, window{middle, w.to}, sink)
}

// readHistory follows next links, which is safe because no version ever leaves a history.
func (f Feed) readHistory(ctx context.Context, w window, sink Sink, mayGiveUp bool) error {
	params := url.Values{"_at": w.bounds()}
	if f.Microsoft {
		params = url.Values{"_since": {fhir.Instant(w.from)}, "_before": {fhir.Instant(w.to)}}
	}
	seen, repeated := map[string]bool{}, false
	for page, err := range f.FHIR.Pages(ctx, f.history(params)) {
		if err == nil {
			err = sink.Page(ctx, page.Entries)
		}
		if err != nil {
			return err
		}
		for _, entry := range page.Entries {
			key := entry.ID + "/" + entry.Version
			repeated, seen[key] = repeated || seen[key], true
		}
		if mayGiveUp && len(seen) > crowded && w.to.Sub(w.from) > time.Millisecond {
			return errCrowded
		}
	}
	// HAPI leaves the order of versions that share a time to its database. If one came twice, another may not have come.
	if repeated {
		return f.searchWindow(ctx, w, sink)
	}
	return nil
}
