package fhir

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

const (
	listAttempts = 3
	// notCounted stands for the count of a search that has not been counted yet.
	notCounted = -1
)

// Listing is what a search finds.
type Listing[T any] struct {
	Items []T
	// Clock is the server's time when the listing began.
	Clock time.Time
	// Damaged has an id, or "", for each match that the server cannot load.
	Damaged []string
	// Shortfall, if set, says why there may be matches beyond Items and Damaged.
	Shortfall error

	resourceType string
}

// Doubt says why Items may not be every match, or is nil.
func (l Listing[T]) Doubt() error {
	switch {
	case l.Shortfall != nil:
		return l.Shortfall
	case len(l.Damaged) > 0:
		return fmt.Errorf("the server cannot load %s/%s", l.resourceType, cmp.Or(l.Damaged[0], "?"))
	}
	return nil
}

func (l Listing[T]) places() int { return len(l.Items) + len(l.Damaged) }

// List reads a search to its end, and checks it against a separate count, since HAPI can stop early with a total that
// agrees. If it falls short, or fails on something damaged, it is read again by offset. An error means that nothing
// could be listed. progress, if not nil, is told how many entries have come.
func List[T any](
	ctx context.Context,
	c *Client,
	q Query,
	convert func(Entry) (T, error),
	progress func(int),
) (Listing[T], error) {
	var best *Listing[T]
	var err error
	earlier := notCounted
	byOffset := false
	for range listAttempts {
		l := lister[T]{client: c, query: q, convert: convert, progress: progress, seen: map[string]bool{}}
		l.listing.resourceType = q.Type
		if byOffset {
			err = l.readByOffset(ctx, earlier)
		} else {
			err = l.readByLinks(ctx)
		}
		if err == nil {
			earlier = l.check(ctx, earlier)
			if l.listing.Shortfall == nil {
				return l.listing, nil
			}
			if best == nil || l.listing.places() >= best.places() {
				best = &l.listing
			}
			byOffset = !byOffset || len(l.listing.Damaged) > 0
			continue
		}
		switch {
		case Status(err) == http.StatusGone: // The pages have expired.
		case !byOffset && c.SuggestsDamage(ctx, q.Type, err):
			byOffset = true
		case best != nil:
			return *best, nil
		default:
			return Listing[T]{}, err
		}
	}
	if best == nil {
		return Listing[T]{}, err
	}
	return *best, nil
}

// lister is one attempt at a listing. Attempts are never joined, since an earlier one may hold what is gone by now.
type lister[T any] struct {
	client   *Client
	query    Query
	convert  func(Entry) (T, error)
	progress func(int)

	listing Listing[T]
	seen    map[string]bool
	// total is what the pages say of themselves.
	total int
}

func (l *lister[T]) readByLinks(ctx context.Context) error {
	q := l.query
	q.Params = maps.Clone(q.Params)
	q.Params.Set("_count", strconv.Itoa(PageSize))
	for page, err := range l.client.Pages(ctx, q) {
		if err != nil {
			return err
		}
		l.total = max(l.total, page.Total)
		if err := l.add(page.Entries, page.Clock); err != nil {
			return err
		}
	}
	return nil
}

// readByOffset steps through at least the expected number of places, whatever the pages say.
func (l *lister[T]) readByOffset(ctx context.Context, expected int) error {
	q := l.query
	q.Params = maps.Clone(q.Params)
	q.Params.Set("_sort", strings.TrimPrefix(q.Params.Get("_sort")+",_id", ","))
	for offset, more := 0, true; more || offset < expected; {
		before := l.listing.places()
		page, err := l.client.PageAt(ctx, q, offset, PageSize)
		if err != nil {
			return err
		}
		for _, id := range page.Damaged {
			if id == "" || !slices.Contains(l.listing.Damaged, id) {
				l.listing.Damaged = append(l.listing.Damaged, id)
			}
		}
		if err := l.add(page.Entries, page.Clock); err != nil {
			return err
		}
		offset += cmp.Or(page.Places(), SafePageSize)
		more = page.More && l.listing.places() > before
	}
	return nil
}

func (l *lister[T]) add(entries []Entry, clock time.Time) error {
	if l.listing.Clock.IsZero() {
		l.listing.Clock = clock
	}
	for _, entry := range entries {
		if l.seen[entry.ID] {
			continue
		}
		entry.ID = strings.Clone(entry.ID)
		item, err := l.convert(entry)
		if err != nil {
			return fmt.Errorf("GET %s: %w", l.query.Type, err)
		}
		l.seen[entry.ID] = true
		l.listing.Items = append(l.listing.Items, item)
	}
	if l.progress != nil {
		l.progress(len(l.listing.Items))
	}
	return nil
}

// check counts the matches, and returns that count. They change while they are listed, so it is enough to have as many
// as there are now, or as there were before this attempt.
func (l *lister[T]) check(ctx context.Context, earlier int) int {
	q := l.query
	q.Params = maps.Clone(q.Params)
	q.Params.Del("_sort")
	q.Params.Del("_elements")
	count, err := l.client.Count(ctx, q)
	if err != nil && !Rejected(err) {
		l.listing.Shortfall = fmt.Errorf("the listing could not be checked against a count: %w", err)
		return earlier
	}
	if err != nil || count < 0 { // This server or role does not count.
		count = l.total
	}
	listed := l.listing.places()
	meetsEarlier := earlier != notCounted && listed >= earlier
	if listed < count && !meetsEarlier {
		l.listing.Shortfall = fmt.Errorf("the server lists %s and counts %d", report.Count(listed, q.Type), count)
	}
	return count
}
