package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

const (
	// relistAfter is the time between full listings, and relistDoubtAfter that after one that was not whole.
	relistAfter      = time.Hour
	relistDoubtAfter = 2 * time.Minute
	// lateCommit is how far before the last listing the next one starts.
	lateCommit = time.Minute
)

// inventory is every Subscription on the server, in brief.
type inventory struct {
	byID map[string]listed
	// shared holds the forms that the Subscriptions of plans have in common, of which there may be 100,000.
	shared map[string]*form
	// clock is the server's time up to which changes have been read.
	clock  time.Time
	relist time.Time
	// fullDoubt is about the last full listing, and changesDoubt about the last one of changes.
	fullDoubt, changesDoubt error
}

// listed is one Subscription of an inventory.
type listed struct {
	id, status string
	*form
}

func (l listed) live() subscriptions.Live {
	live := l.sample
	live.ID, live.Status = l.id, l.status
	return live
}

// form is all of a Subscription but its id and status. Those of plans differ only in the plan, and share one.
type form struct {
	sample subscriptions.Live
	// search is the same for the criteria that one search can vouch for.
	search     string
	forOnePlan bool
	throws     bool
}

func (v *inventory) isStale() bool { return !time.Now().Before(v.relist) }

func (v *inventory) doubt() error { return cmp.Or(v.fullDoubt, v.changesDoubt) }

// refresh reads what has changed and the given ids, or from time to time everything.
func (v *inventory) refresh(ctx context.Context, client *fhir.Client, ids []string) error {
	if v.isStale() {
		return v.readAll(ctx, client)
	}
	for batch := range slices.Chunk(ids, fhir.IDsPerSearch) {
		listing, err := v.list(ctx, client, url.Values{"_id": {strings.Join(batch, ",")}})
		if err != nil {
			return err
		}
		if listing.Doubt() == nil {
			for _, id := range batch {
				delete(v.byID, id)
			}
		}
		v.add(listing.Items)
	}
	listing, err := v.list(ctx, client, url.Values{"_lastUpdated": {"ge" + fhir.Instant(v.clock.Add(-lateCommit))}})
	if err != nil {
		return err
	}
	v.add(listing.Items)
	v.changesDoubt = listing.Doubt()
	if v.changesDoubt == nil {
		v.clock = listing.Clock
	}
	return nil
}

func (v *inventory) readAll(ctx context.Context, client *fhir.Client) error {
	v.shared = map[string]*form{}
	listing, err := v.list(ctx, client, url.Values{})
	if err != nil {
		return err
	}
	*v = inventory{byID: map[string]listed{}, shared: v.shared, clock: listing.Clock, fullDoubt: listing.Doubt()}
	v.relist = time.Now().Add(relistAfter)
	if v.fullDoubt != nil {
		v.relist = time.Now().Add(relistDoubtAfter)
	}
	v.add(listing.Items)
	return nil
}

func (v *inventory) add(all []listed) {
	for _, l := range all {
		v.byID[l.id] = l
	}
}

func (v *inventory) list(ctx context.Context, client *fhir.Client, params url.Values) (fhir.Listing[listed], error) {
	q := fhir.Query{Type: "Subscription", Params: params, Diagnostics: fhir.QuoteDiagnostics}
	listing, err := fhir.List(ctx, client, q, func(e fhir.Entry) (listed, error) {
		live, err := subscriptions.ParseLive(e.JSON)
		live = live.Brief()
		return listed{live.ID, live.Status, v.formOf(live)}, err
	}, nil)
	if err != nil {
		return listing, fmt.Errorf("list Subscriptions: %w", err)
	}
	return listing, nil
}

func (v *inventory) formOf(live subscriptions.Live) *form {
	f := &form{sample: live, search: live.Criteria, forOnePlan: live.IsForOnePlan() && !live.Labelled}
	if f.forOnePlan {
		c, _ := subscriptions.ParseCriteria(live.Criteria)
		f.search = c.Shape()
		key := fmt.Sprint(f.search, live.Tags)
		if shared := v.shared[key]; shared != nil {
			return shared
		}
		v.shared[key] = f
	}
	f.throws = len(subscriptions.WithEffect(subscriptions.Flaws(live.Criteria), subscriptions.Throws)) > 0
	return f
}
