package feed

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// maxIdlePages is how many pages in a row may bring nothing new before the server is taken to ignore the paging.
const maxIdlePages = 100

// Current reads the resources that last changed between two times.
func (f Feed) Current(ctx context.Context, from, to time.Time, sink Sink) error {
	return f.each(ctx, window{from, to}, sink, Feed.searchWindow)
}

// Updated reads the resources that have changed since a time, for a server that refuses _history.
func (f Feed) Updated(ctx context.Context, since time.Time, sink Sink) error {
	now, err := f.Clock(ctx)
	if err != nil {
		return err
	}
	if now.Before(since) {
		since = now.Add(-clockLookback)
	}
	return f.Current(ctx, since, now, sink)
}

func (f Feed) searchWindow(ctx context.Context, w window, sink Sink) error {
	if !f.Microsoft {
		return f.searchByKey(ctx, w, sink)
	}
	// Its continuation tokens are keys already.
	params := url.Values{"_lastUpdated": w.bounds(), "_sort": {"_lastUpdated"}, "_count": {strconv.Itoa(f.PageSize)}}
	for page, err := range f.FHIR.Pages(ctx, fhir.Query{Type: f.Type, Params: params}) {
		if err == nil {
			err = sink.Page(ctx, page.Entries)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// searchByKey starts each page at the time of the last resource read. Plain offsets would skip a resource each time
// an earlier one is updated, and so leaves the window.
//
// Among resources that share that time there is only the offset. So a page starts one early, and counts only if its
// first resource has been seen: that proves that none lies between. If not, some have left, and it steps back.
func (f Feed) searchByKey(ctx context.Context, w window, sink Sink) error {
	seen, offset := map[string]bool{}, 0 // Those read of the resources at w.from, and where to go on.
	for idle := 0; idle < maxIdlePages; {
		page, err := f.FHIR.First(ctx, fhir.Query{Type: f.Type, Params: url.Values{
			"_lastUpdated": w.bounds(), "_sort": {"_lastUpdated,_id"}, "_count": {strconv.Itoa(f.PageSize)}, "_offset": {strconv.Itoa(offset)},
		}})
		if err != nil {
			return err
		}
		entries := page.Entries
		if !slices.IsSortedFunc(entries, func(a, b fhir.Entry) int { return a.Updated.Compare(b.Updated) }) {
			return fmt.Errorf("GET %s: the server ignores _sort=_lastUpdated", f.Type)
		}
		atStart := func(e fhir.Entry) bool { return e.Updated.Truncate(time.Millisecond).Equal(w.from) }
		if offset > 0 && (len(entries) == 0 || !atStart(entries[0]) || !seen[entries[0].ID]) {
			offset = max(0, offset-f.PageSize/2)
			continue
		}
		fresh := slices.DeleteFunc(slices.Clone(entries), func(e fhir.Entry) bool { return atStart(e) && seen[e.ID] })
		// An entry that this role may not see can take the next link with it, so only a page with nothing new ends it.
		if len(fresh) == 0 && (!page.More() || len(entries) < 2) {
			return nil
		}
		if idle++; len(fresh) > 0 {
			if err := sink.Page(ctx, fresh); err != nil {
				return err
			}
			idle = 0
		}
		if last := entries[len(entries)-1]; !atStart(last) {
			w.from, offset, seen = last.Updated.Truncate(time.Millisecond), 0, map[string]bool{}
		}
		for _, e := range entries {
			if atStart(e) {
				seen[strings.Clone(e.ID)] = true
				offset++
			}
		}
		offset--
	}
	return errors.New("GET " + f.Type + ": the server ignores _offset: if it is Microsoft's, set fhir.dialect")
}
