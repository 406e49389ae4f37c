package fhir

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"
)

// PageSize is what searches ask for. It is the most that Fire Arrow's sample configuration gives.
const PageSize = 200

// IDsPerSearch keeps a search within the 8 KB that HAPI allows a URL.
const IDsPerSearch = 100

const (
	maxPages = 100_000
	// maxEmptyPages is how many pages in a row may hold nothing but a next link.
	maxEmptyPages = 10
)

// ErrEndless says that following next links leads nowhere.
var ErrEndless = errors.New("the server's next links never come to an end")

// Page is one Bundle of a search or a history.
type Page struct {
	Entries []Entry
	// Total is negative if the server gave none.
	Total int
	// Clock is the server's time.
	Clock      time.Time
	self, next string
}

// More reports whether the server offers another page.
func (p Page) More() bool { return p.next != "" }

// Query is a search of one type, or a read of its history.
type Query struct {
	Type    string
	History bool
	// ID narrows a history to one resource.
	ID          string
	Params      url.Values
	Diagnostics Diagnostics
	// Unstored asks HAPI not to save the result for paging, which spares its database a write for every match.
	Unstored bool
}

func (q Query) request() request {
	req := request{method: http.MethodGet, path: q.Type, query: q.Params, expect: "Bundle", diagnostics: q.Diagnostics}
	if q.History {
		req.path = path.Join(q.Type, q.ID, "_history")
	}
	if q.Unstored {
		req.header = http.Header{"Cache-Control": {"no-cache, no-store"}}
	}
	return req
}

// Instant writes a time as search parameters take it.
func Instant(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// First returns a query's first page.
func (c *Client) First(ctx context.Context, q Query) (Page, error) {
	return c.page(ctx, q, q.request())
}

// Count tries a search and returns how many resources match, or a negative number if the server does not say.
func (c *Client) Count(ctx context.Context, q Query) (int, error) {
	req := q.request()
	req.header = http.Header{"Prefer": {"handling=strict"}}
	req.query = url.Values{}
	maps.Copy(req.query, q.Params)
	req.query.Set("_count", "0")
	page, err := c.page(ctx, q, req)
	return page.Total, err
}

// Pages follows a query's next links to the end. An error is the last item.
func (c *Client) Pages(ctx context.Context, q Query) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		req := q.request()
		followed := map[string]bool{}
		empty := 0
		for {
			page, err := c.page(ctx, q, req)
			if !yield(page, err) || err != nil || !page.More() {
				return
			}
			empty++
			if len(page.Entries) > 0 {
				empty = 0
			}
			req, err = rebase(q, page.next)
			if err == nil && (followed[req.query.Encode()] || len(followed) > maxPages || empty >= maxEmptyPages) {
				err = ErrEndless
			}
			if err != nil {
				yield(Page{}, fmt.Errorf("GET %s: %w", q.request().path, err))
				return
			}
			followed[req.query.Encode()] = true
		}
	}
}

// rebase keeps only the query of a next link, which names the server as the server sees itself.
func rebase(q Query, next string) (request, error) {
	req := q.request()
	link, err := url.Parse(next)
	if err == nil {
		req.query, err = url.ParseQuery(link.RawQuery)
	}
	if err != nil {
		return req, errors.New("the next link is not a valid URL")
	}
	if !strings.HasSuffix(strings.TrimSuffix(link.Path, "/"), "/"+req.path) {
		req.path = ""
	}
	return req, nil
}

func (c *Client) page(ctx context.Context, q Query, req request) (Page, error) {
	rep, err := c.do(ctx, req)
	if err != nil {
		return Page{}, err
	}
	page, err := parseBundle(rep, q)
	if err != nil {
		return Page{}, fmt.Errorf("GET %s: %w", q.request().path, err)
	}
	c.server.names.learn(page.self, q)
	return page, nil
}
