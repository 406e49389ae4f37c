package fhir

import (
	"context"
	"net/url"
	"slices"
	"strconv"
	"time"
)

// historyPages bounds a search of a history, which cannot be narrowed on the server.
const historyPages = 10

// HistoryAnswer is what a search of a history has shown.
type HistoryAnswer int

// The answers.
const (
	// HistoryUnknown is for a history that cannot be read, or is too long to be read to its end.
	HistoryUnknown HistoryAnswer = iota
	InHistory
	NotInHistory
)

// SearchHistory looks for a version among the latest of a type.
func (c *Client) SearchHistory(ctx context.Context, resourceType string, wanted func(Entry) bool) HistoryAnswer {
	return c.SearchHistorySince(ctx, resourceType, time.Unix(0, 0), wanted)
}

// SearchHistorySince looks only among those since a time, newest first.
func (c *Client) SearchHistorySince(
	ctx context.Context,
	resourceType string,
	since time.Time,
	wanted func(Entry) bool,
) HistoryAnswer {
	params := url.Values{"_count": {strconv.Itoa(PageSize)}, "_since": {Instant(since)}}
	pages := 0
	for page, err := range c.Pages(ctx, Query{Type: resourceType, History: true, Params: params}) {
		if slices.ContainsFunc(page.Entries, wanted) {
			return InHistory
		}
		pages++
		if err != nil || pages == historyPages {
			return HistoryUnknown
		}
	}
	return NotInHistory
}
