package fhir

import (
	"context"
	"maps"
	"net/url"
	"strconv"
	"time"
)

const (
	// SafePageSize is one that no server clamps.
	SafePageSize = 10
	// MaxUnnamedDamage is how many failures for which the server blames no resource are put down to damage in one read.
	MaxUnnamedDamage = 10
)

// OffsetPage is consecutive places of a search or a history.
type OffsetPage struct {
	Entries []Entry
	// Damaged has an id, or "", for each place that the server cannot load.
	Damaged []string
	// More is the server's claim that there are further places.
	More bool
	// Clock is the server's time. It is zero if every place is damaged.
	Clock time.Time
}

// Places is how many the page covers at least. A resource that the role may not see takes one without a trace.
func (p OffsetPage) Places() int { return len(p.Entries) + len(p.Damaged) }

// PageAt reads a page by its offset, around whatever is damaged in it.
func (c *Client) PageAt(ctx context.Context, q Query, offset, count int) (OffsetPage, error) {
	page, err := c.requestAt(ctx, q, offset, count)
	if !c.SuggestsDamage(ctx, q.Type, err) {
		return page, err
	}
	salvage := salvage{client: c, query: q, offset: offset}
	if err := salvage.halves(ctx, count); err != nil {
		return OffsetPage{}, err
	}
	if salvage.unnamed == count { // Nothing shows that the request itself can succeed.
		return OffsetPage{}, err
	}
	return salvage.page, nil
}

// SuggestsDamage reports whether a page failed because of something in it: the server says so, or it can answer a
// search that finds nothing.
func (c *Client) SuggestsDamage(ctx context.Context, resourceType string, err error) bool {
	if !ServerError(err) {
		return false
	}
	if Damaged(err) != "" {
		return true
	}
	nothing := url.Values{"_lastUpdated": {"lt" + Instant(time.Unix(0, 0))}, "_count": {"1"}}
	_, err = c.Once().First(ctx, Query{Type: resourceType, Params: nothing, Unstored: true})
	return err == nil
}

func (c *Client) requestAt(ctx context.Context, q Query, offset, count int) (OffsetPage, error) {
	q.Params = maps.Clone(q.Params)
	q.Params.Set("_offset", strconv.Itoa(offset))
	q.Params.Set("_count", strconv.Itoa(count))
	page, err := c.First(ctx, q)
	return OffsetPage{Entries: page.Entries, More: page.More(), Clock: page.Clock}, err
}

// salvage puts a page together from ever smaller parts.
type salvage struct {
	client *Client
	query  Query
	// offset is the first place that is not in page yet.
	offset  int
	page    OffsetPage
	unnamed int
}

func (s *salvage) halves(ctx context.Context, count int) error {
	for _, half := range []int{count / 2, count - count/2} {
		if half == 0 {
			continue
		}
		if err := s.part(ctx, half); err != nil {
			return err
		}
	}
	return nil
}

func (s *salvage) part(ctx context.Context, count int) error {
	client := s.client
	if count > 1 { // Only the verdict on a single place is worth the retries.
		client = client.Once()
	}
	part, err := client.requestAt(ctx, s.query, s.offset, count)
	switch {
	case err == nil:
		s.page.Entries = append(s.page.Entries, part.Entries...)
		s.page.More = part.More
		if s.page.Clock.IsZero() {
			s.page.Clock = part.Clock
		}
		if part.More && len(part.Entries) > 0 {
			count = len(part.Entries) // The server may have clamped it.
		}
		s.offset += count
		return nil
	case !ServerError(err) || s.unnamed == MaxUnnamedDamage:
		return err
	case count > 1:
		return s.halves(ctx, count)
	}
	id := Damaged(err)
	if id == "" {
		s.unnamed++
	}
	s.page.Damaged = append(s.page.Damaged, id)
	s.page.More = true
	s.offset++
	return nil
}
