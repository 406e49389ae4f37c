package feed

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// DefaultWindowSize suits HAPI, which sorts all that is left of a window for each page. A larger window makes every
// page dearer, and a smaller one needs more probes.
const DefaultWindowSize = 2000

// Source is one resource type on the server, and the sizes in which to read it.
type Source struct {
	FHIR     *fhir.Client
	Type     string
	PageSize int
	// WindowSize is about how many resources a window holds.
	WindowSize int
}

// ErrNoCounts says that the server, or the operator's role, does not allow counting.
var ErrNoCounts = errors.New("the server refuses to count")

// Clock returns the server's time.
func (s Source) Clock(ctx context.Context) (time.Time, error) {
	q := s.search(Window{Beginning(), Beginning().Add(time.Second)})
	q.Params.Set("_count", "1")
	q.Unstored = true
	page, err := s.FHIR.First(ctx, q)
	return page.Clock.Truncate(Tick), err
}

// Count returns how many resources last changed in a window. A refusal switches a check off, so one is not enough.
func (s Source) Count(ctx context.Context, w Window) (int, error) {
	count, err := s.count(ctx, w)
	if errors.Is(err, ErrNoCounts) {
		return s.count(ctx, w)
	}
	return count, err
}

func (s Source) count(ctx context.Context, w Window) (int, error) {
	q := s.search(w)
	q.Params.Set("_summary", "count")
	count, err := s.FHIR.Count(ctx, q)
	answeredWithoutTotal := err == nil && count < 0
	if fhir.Rejected(err) || answeredWithoutTotal {
		return 0, errors.Join(ErrNoCounts, err)
	}
	return count, err
}

// Uncounted returns those of some ids that a search does not find. They are no more than fit a URL. If it finds all,
// which is usual, that costs only a count.
func (s Source) Uncounted(ctx context.Context, ids []string) ([]string, error) {
	list := strings.Join(ids, ",")
	counting := url.Values{"_id": {list}, "_summary": {"count"}}
	count, err := s.FHIR.Count(ctx, fhir.Query{Type: s.Type, Params: counting})
	if err != nil && !fhir.Rejected(err) || count == len(ids) {
		return nil, err
	}
	listing := url.Values{"_id": {list}, "_elements": {"id"}}
	page, err := s.FHIR.PageAt(ctx, fhir.Query{Type: s.Type, Params: listing}, 0, len(ids))
	isListed := func(id string) bool {
		return slices.ContainsFunc(page.Entries, func(e fhir.Entry) bool { return e.ID == id })
	}
	return slices.DeleteFunc(slices.Clone(ids), isListed), err
}

func (s Source) search(w Window) fhir.Query {
	return fhir.Query{Type: s.Type, Params: url.Values{"_lastUpdated": w.bounds()}}
}

func (s Source) history(params url.Values) fhir.Query {
	return fhir.Query{Type: s.Type, History: true, Params: params}
}
