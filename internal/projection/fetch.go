package projection

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/parallel"
)

// FetchBatch is the most ids in one search: 100 of the longest fit the 8 KB that HAPI allows a URL.
const FetchBatch = 100

// Unread holds, by id, why the server did not give a resource.
type Unread map[string]error

// Outage returns a cause that has nothing to do with the resource that was asked for, if there is one.
func (u Unread) Outage() error {
	for _, cause := range u {
		if fhir.Unavailable(cause) {
			return cause
		}
	}
	return nil
}

// Fetch reads the current state of resources, by search where there are several. Absence from a search proves nothing,
// so each id that it lacks is read directly.
func (h *Handler) Fetch(ctx context.Context, resourceType string, ids []string) ([]fhir.Entry, Unread) {
	var mu sync.Mutex
	var entries []fhir.Entry
	unread, settled := Unread{}, map[string]bool{}
	settle := func(id string, entry fhir.Entry, err error) {
		mu.Lock()
		defer mu.Unlock()
		settled[id] = true
		if err != nil {
			unread[id] = err
		} else {
			entries = append(entries, entry)
		}
	}
	unsettled := func() []string {
		return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return settled[id] })
	}
	batches := slices.Collect(slices.Chunk(ids, FetchBatch))
	batches = slices.DeleteFunc(batches, func(batch []string) bool { return len(batch) == 1 })
	errSearches := parallel.Each(h.FHIR.Concurrency, batches, func(_ int, batch []string) error {
		hits, err := h.search(ctx, resourceType, batch)
		for _, id := range batch {
			if i := slices.IndexFunc(hits, func(hit fhir.Entry) bool { return hit.ID == id }); i >= 0 {
				settle(id, hits[i], nil)
			} else if fhir.Unavailable(err) { // A server that is down or overloaded is not asked for each of them in turn.
				settle(id, fhir.Entry{}, err)
			}
		}
		return nil
	})
	errReads := parallel.Each(h.FHIR.Concurrency, unsettled(), func(_ int, id string) error {
		entry, err := h.FHIR.Read(ctx, resourceType, id)
		settle(id, entry, err)
		return nil
	})
	for _, id := range unsettled() { // Only a panic leaves any.
		unread[id] = errors.Join(errSearches, errReads)
	}
	return entries, unread
}

func (h *Handler) search(ctx context.Context, resourceType string, ids []string) (hits []fhir.Entry, err error) {
	q := fhir.Query{
		Type:     resourceType,
		Params:   url.Values{"_id": {strings.Join(ids, ",")}, "_count": {strconv.Itoa(len(ids))}},
		Unstored: true,
	}
	for page, err := range h.FHIR.Pages(ctx, q) {
		if hits = append(hits, page.Entries...); err != nil || len(hits) >= len(ids) {
			return hits, err
		}
	}
	return hits, nil
}
