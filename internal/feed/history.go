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
	if page.More() {
		return f.each(ctx, window{since, now}, sink, Feed.historyWindow)
	}
	return sink.Reached(ctx, now)
}

func (f Feed) history(params url.Values) fhir.Query {
	params.Set("_count", strconv.Itoa(f.PageSize))
	return fhir.Query{Type: f.Type, History: true, Params: params}
}

// historyWindow follows next links, which is safe because no version ever leaves a history.
func (f Feed) historyWindow(ctx context.Context, w window, sink Sink) error {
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
	}
	// HAPI leaves the order of versions that share a time to its database. If one came twice, another may not have come.
	if repeated {
		return f.searchWindow(ctx, w, sink)
	}
	return nil
}
