package deliveries

import (
	"context"
	"slices"
	"strconv"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// isTwin is true of another's Subscription that may have put the same messages on the same queue.
func isTwin(d subscriptions.Declared, live subscriptions.Live) bool {
	own, _ := subscriptions.ParseCriteria(d.Criteria)
	theirs, _ := subscriptions.ParseCriteria(live.Criteria)
	return d.Channel.Queue() != "" && live.Channel.Queue() == d.Channel.Queue() && own.Overlaps(theirs)
}

// hasTwin looks among those that exist now. A few more than its own copies are enough to tell.
func (t *Tracker) hasTwin(ctx context.Context, d subscriptions.Declared, own []string) (bool, error) {
	if d.Channel.Queue() == "" {
		return false, nil
	}
	criteria, _ := subscriptions.ParseCriteria(d.Criteria)
	params := subscriptions.Selecting(criteria.Types...)
	params.Set("url", d.Channel.Endpoint)
	params.Set("_count", strconv.Itoa(len(own)+fhir.SafePageSize))
	page, err := t.FHIR.First(ctx, fhir.Query{Type: "Subscription", Params: params, Unstored: true})
	return slices.ContainsFunc(page.Entries, func(e fhir.Entry) bool {
		live, _ := subscriptions.ParseLive(e.JSON)
		return !slices.Contains(own, e.ID) && isTwin(d, live)
	}), err
}
