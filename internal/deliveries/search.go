package deliveries

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// errAnyType is the error for criteria that no search can stand for.
var errAnyType = errors.New("the criteria [*] name no type to search")

// cannotBeListed reports whether an error will come again, whoever tries the search.
func cannotBeListed(err error) bool {
	return errors.Is(err, errAnyType) || fhir.Status(err) == http.StatusBadRequest
}

// selection is what some criteria select, of what last changed in a span.
type selection struct {
	criteria subscriptions.Criteria
	Span
}

func selecting(criteria string, span Span) selection {
	c, _ := subscriptions.ParseCriteria(criteria) // What cannot be read, the server refuses.
	return selection{c, span}
}

// and narrows it to what other criteria select too.
func (s selection) and(other subscriptions.Criteria) selection {
	s.criteria = s.criteria.And(other)
	return s
}

// with narrows it to any of a parameter's values.
func (s selection) with(name string, values []string) selection {
	return s.and(subscriptions.Criteria{Types: s.criteria.Types, Params: url.Values{name: {strings.Join(values, ",")}}})
}

func (s selection) queries() ([]fhir.Query, error) {
	if slices.Contains(s.criteria.Types, subscriptions.AnyType) {
		return nil, errAnyType
	}
	if !s.Until.IsZero() && s.Until.Before(s.Since) {
		return nil, nil
	}
	var queries []fhir.Query
	for _, search := range s.criteria.Searches() {
		if !s.Since.IsZero() {
			search.Params.Add("_lastUpdated", "ge"+fhir.Instant(s.Since))
		}
		if !s.Until.IsZero() {
			search.Params.Add("_lastUpdated", "le"+fhir.Instant(s.Until))
		}
		queries = append(queries, fhir.Query{Type: search.Type, Params: search.Params})
	}
	return queries, nil
}

// list fails unless the listing is whole.
func (t *Tracker) list(ctx context.Context, s selection) (matches []match, err error) {
	queries, err := s.queries()
	for _, q := range queries {
		q.Params.Set("_elements", matchElements)
		parse := func(e fhir.Entry) (match, error) { return parseMatch(q.Type, e), nil }
		listing, err := fhir.List(ctx, t.FHIR, q, parse, nil)
		if err := cmp.Or(err, listing.Doubt()); err != nil {
			return nil, err
		}
		// One that changed after the server had chosen it comes with its new time.
		hasMovedOn := func(m match) bool { return !s.Until.IsZero() && m.Written.After(s.Until) }
		matches = append(matches, slices.DeleteFunc(listing.Items, hasMovedOn)...)
	}
	return matches, err
}

// count lists what a server does not count.
func (t *Tracker) count(ctx context.Context, s selection) (sum int, err error) {
	queries, err := s.queries()
	for _, q := range queries {
		n, err := t.FHIR.Count(ctx, q)
		if err != nil {
			return 0, err
		}
		if n < 0 {
			matches, err := t.list(ctx, s)
			return len(matches), err
		}
		sum += n
	}
	return sum, err
}

// unchanged returns those of the versions that are still current, and that the criteria select.
func (t *Tracker) unchanged(ctx context.Context, criteria string, versions []Version) (matches []match, err error) {
	for batch := range slices.Chunk(versions, fhir.IDsPerSearch/2) {
		ids := make([]string, len(batch))
		for i, v := range batch {
			_, ids[i], _ = strings.Cut(v.Resource, "/")
		}
		found, err := t.list(ctx, selecting(criteria, Span{}).with("_id", ids))
		if err != nil {
			return nil, err
		}
		isOther := func(m match) bool { return !slices.Contains(batch, m.Version) }
		matches = append(matches, slices.DeleteFunc(found, isOther)...)
	}
	return matches, nil
}
