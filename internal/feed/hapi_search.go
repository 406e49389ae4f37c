package feed

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

const (
	// maxIdlePages is how many pages in a row may bring nothing new before the server is taken to ignore the paging.
	maxIdlePages = 100
	// maxUnsorted is how often a page may come out of order. Once is no proof: a transaction that began within the
	// window can commit between the sort and the load.
	maxUnsorted = 3
)

func sortedSearch(s Source, w Window) fhir.Query {
	q := s.search(w)
	q.Params.Set("_sort", "_lastUpdated,_id")
	return q
}

// Search implements Dialect. It starts each page at the time of the last resource read. Plain offsets would skip a
// resource each time an earlier one is updated, and so leaves the window.
//
// Among resources that share that time there is only the offset. So a page starts one early, and counts only if its
// first resource has been seen: that proves that none lies between. If not, some have left, and it steps back.
func (HAPI) Search(ctx context.Context, s Source, w Window, sink Sink) error {
	c := cursor{left: w, seen: map[string]bool{}}
	for idle, unsorted := 0, 0; idle < maxIdlePages; idle++ {
		page, err := s.FHIR.PageAt(ctx, sortedSearch(s, c.left), c.offset, s.PageSize)
		if err != nil {
			return err
		}
		// HAPI sorts ids and then loads them, so one that was updated in between has its new time in its old place.
		placed := slices.DeleteFunc(slices.Clone(page.Entries), c.isOutside)
		if !slices.IsSortedFunc(placed, func(a, b fhir.Entry) int { return a.Updated.Compare(b.Updated) }) {
			unsorted++
			if unsorted == maxUnsorted {
				return fmt.Errorf("GET %s: the server ignores _sort=_lastUpdated", s.Type)
			}
			continue
		}
		unsorted = 0
		if len(page.Damaged) == 0 && !c.joins(placed) {
			c.offset = max(0, c.offset-s.PageSize/2)
			idle-- // It ends at offset 0.
			continue
		}
		sink.unreadable(page.Damaged...)
		fresh := slices.DeleteFunc(slices.Clone(page.Entries), c.hasSeen)
		// An entry that this role may not see takes the next link with it, so only a page with nothing new is the last.
		if len(fresh) == 0 && (!page.More || page.Places() < smallestPage) {
			return nil
		}
		if err := sink.page(ctx, fresh); err != nil {
			return err
		}
		if slices.ContainsFunc(placed, func(e fhir.Entry) bool { return !c.hasSeen(e) }) {
			idle = 0
		}
		c.advance(placed, len(page.Damaged))
	}
	const advice = "if it is Microsoft's, set fhir.dialect"
	return fmt.Errorf("GET %s: the server ignores _offset or _lastUpdated: %s", s.Type, advice)
}

// cursor is a position in a window.
type cursor struct {
	// left is what remains to be read.
	left Window
	// seen holds the ids that have been read of the resources at left.From, and offset is where to go on among them.
	seen   map[string]bool
	offset int
}

func timeOf(e fhir.Entry) time.Time { return e.Updated.Truncate(Tick) }

func (c *cursor) isOutside(e fhir.Entry) bool { return !c.left.Contains(e.Updated) }

func (c *cursor) atStart(e fhir.Entry) bool { return timeOf(e).Equal(c.left.From) }

func (c *cursor) hasSeen(e fhir.Entry) bool { return c.atStart(e) && c.seen[e.ID] }

// joins reports whether a page is proved to follow what has been read.
func (c *cursor) joins(placed []fhir.Entry) bool {
	return c.offset == 0 || len(placed) > 0 && c.hasSeen(placed[0])
}

// advance moves to the last place of a page.
func (c *cursor) advance(placed []fhir.Entry, damaged int) {
	passed := damaged
	if len(placed) > 0 && !c.atStart(placed[len(placed)-1]) {
		*c = cursor{left: Window{timeOf(placed[len(placed)-1]), c.left.To}, seen: map[string]bool{}}
		passed = 0
	}
	for _, e := range placed {
		if c.atStart(e) {
			c.seen[strings.Clone(e.ID)] = true
			passed++
		}
	}
	c.offset += max(0, passed-1)
}

// Relist implements Dialect. It steps through the places that the count promises, whatever the pages say.
func (HAPI) Relist(ctx context.Context, s Source, w Window, count int, sink Sink) error {
	for offset := 0; offset < count; {
		page, err := s.FHIR.PageAt(ctx, sortedSearch(s, w), offset, s.PageSize)
		if err != nil {
			return err
		}
		sink.unreadable(page.Damaged...)
		if err := sink.page(ctx, page.Entries); err != nil {
			return err
		}
		if page.Places() == 0 {
			offset += min(s.PageSize, fhir.SafePageSize)
		}
		offset += page.Places()
	}
	return nil
}
