package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"maps"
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
	// idsPerSearch keeps a search within the 8 KB that HAPI allows a URL.
	idsPerSearch = 100
)

// inventory is every Subscription on the server, in brief.
type inventory struct {
	byID map[string]subscriptions.Live
	// clock is the server's time up to which changes have been read.
	clock  time.Time
	relist time.Time
	// fullDoubt is about the last full listing, and changesDoubt about the last one of changes.
	fullDoubt, changesDoubt error
}

func (v *inventory) isStale() bool { return !time.Now().Before(v.relist) }

func (v *inventory) doubt() error { return cmp.Or(v.fullDoubt, v.changesDoubt) }

func (v *inventory) sorted() []subscriptions.Live {
	return slices.SortedFunc(maps.Values(v.byID), subscriptions.First)
}

// refresh reads what has changed and the given ids, or from time to time everything.
func (v *inventory) refresh(ctx context.Context, client *fhir.Client, ids []string) error {
	if v.isStale() {
		return v.readAll(ctx, client)
	}
	for batch := range slices.Chunk(ids, idsPerSearch) {
		listing, err := listInBrief(ctx, client, url.Values{"_id": {strings.Join(batch, ",")}})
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
	listing, err := listInBrief(ctx, client, url.Values{"_lastUpdated": {"ge" + fhir.Instant(v.clock.Add(-lateCommit))}})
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
	listing, err := listInBrief(ctx, client, url.Values{})
	if err != nil {
		return err
	}
	*v = inventory{byID: map[string]subscriptions.Live{}, clock: listing.Clock, fullDoubt: listing.Doubt()}
	v.relist = time.Now().Add(relistAfter)
	if v.fullDoubt != nil {
		v.relist = time.Now().Add(relistDoubtAfter)
	}
	v.add(listing.Items)
	return nil
}

func (v *inventory) add(lives []subscriptions.Live) {
	for _, live := range lives {
		v.byID[live.ID] = live
	}
}

func listInBrief(ctx context.Context, client *fhir.Client, params url.Values) (fhir.Listing[subscriptions.Live], error) {
	q := fhir.Query{Type: "Subscription", Params: params, Plain: true}
	listing, err := fhir.List(ctx, client, q, func(e fhir.Entry) (subscriptions.Live, error) {
		live, err := subscriptions.ParseLive(e.JSON)
		return live.Brief(), err
	}, nil)
	if err != nil {
		return listing, fmt.Errorf("list Subscriptions: %w", err)
	}
	return listing, nil
}
