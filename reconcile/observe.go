package reconcile

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// tagsPerSearch keeps a search well within the 8 KB that HAPI allows a URL.
const tagsPerSearch = 40

// List returns every Subscription that a search finds, and the server's time.
func List(ctx context.Context, client *fhir.Client, params url.Values) ([]subscriptions.Live, time.Time, error) {
	q := fhir.Query{Type: "Subscription", Params: params, Plain: true}
	return fhir.List(ctx, client, q, func(e fhir.Entry) (subscriptions.Live, error) { return subscriptions.ParseLive(e.JSON) }, nil)
}

// observe finds the copies of each declaration, in the order of req.Declared.
func (r *Reconciler) observe(ctx context.Context, req Request) ([]subscriptions.Observed, error) {
	var all []subscriptions.Observed
	for batch := range slices.Chunk(req.Declared, tagsPerSearch) {
		tokens := make([]string, len(batch))
		for i, d := range batch {
			tokens[i] = d.Tag.String()
		}
		hits, now, err := List(ctx, r.FHIR, url.Values{"_tag": {strings.Join(tokens, ",")}})
		if err != nil {
			return nil, fmt.Errorf("find Subscriptions: %w", err)
		}
		if slices.ContainsFunc(hits, func(hit subscriptions.Live) bool { return declaring(batch, hit, "") == "" }) {
			return nil, errors.New("find Subscriptions: the server returned one without the tag that was searched for")
		}
		for _, d := range batch {
			observed := subscriptions.Observed{Now: now}
			for _, hit := range hits {
				if hit.Carries(d.Tag) {
					observed.Copies = append(observed.Copies, hit)
					observed.Shared = max(observed.Shared, declaring(req.All, hit, d.Name))
				}
			}
			all = append(all, observed)
		}
	}
	return all, nil
}

// declaring names a declaration, other than except, whose tag a Subscription carries.
func declaring(declared []subscriptions.Declared, live subscriptions.Live, except string) string {
	for _, d := range declared {
		if d.Name != except && live.Carries(d.Tag) {
			return d.Name
		}
	}
	return ""
}

// twins finds the undeclared Subscriptions that a new one would make a second route beside.
func (r *Reconciler) twins(ctx context.Context, d subscriptions.Declared, all []subscriptions.Declared) ([]subscriptions.Live, error) {
	resourceType := subscriptions.TypeOf(d.Criteria)
	params := url.Values{"criteria": {resourceType}}
	if d.Channel.Queue() != "" { // Any other endpoint may hold a secret, which has no place in a URL.
		params.Set("url", d.Channel.Endpoint)
	}
	found, _, err := List(ctx, r.FHIR, params)
	return slices.DeleteFunc(found, func(l subscriptions.Live) bool {
		return l.Channel.Endpoint != d.Channel.Endpoint || subscriptions.TypeOf(l.Criteria) != resourceType ||
			l.Carries(d.Tag) || declaring(all, l, "") != ""
	}), err
}
