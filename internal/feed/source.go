package feed

import (
	"context"
	"errors"
	"net/url"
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

// HasAll reports whether the server counts each of some resources, of which there are no more than fit a URL.
func (s Source) HasAll(ctx context.Context, ids []string) (bool, error) {
	params := url.Values{"_id": {strings.Join(ids, ",")}, "_summary": {"count"}}
	count, err := s.FHIR.Count(ctx, fhir.Query{Type: s.Type, Params: params})
	if fhir.Rejected(err) {
		return false, nil
	}
	return count == len(ids), err
}

func (s Source) search(w Window) fhir.Query {
	return fhir.Query{Type: s.Type, Params: url.Values{"_lastUpdated": w.bounds()}}
}

func (s Source) history(params url.Values) fhir.Query {
	return fhir.Query{Type: s.Type, History: true, Params: params}
}
