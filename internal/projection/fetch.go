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
	got := answers{unread: Unread{}, answered: map[string]bool{}}
	batches := slices.Collect(slices.Chunk(ids, FetchBatch))
	batches = slices.DeleteFunc(batches, func(batch []string) bool { return len(batch) == 1 })
	errSearches := parallel.Each(h.FHIR.Concurrency, batches, func(_ int, batch []string) error {
		hits, err := h.search(ctx, resourceType, batch)
		for _, id := range batch {
			i := slices.IndexFunc(hits, func(hit fhir.Entry) bool { return hit.ID == id })
			switch {
			case i >= 0:
				got.add(id, hits[i], nil)
			case fhir.Unavailable(err): // A server that is down or overloaded is not asked for each of them in turn.
				got.add(id, fhir.Entry{}, err)
			}
		}
		return nil
	})
	errReads := parallel.Each(h.FHIR.Concurrency, got.lacking(ids), func(_ int, id string) error {
		entry, err := h.FHIR.Read(ctx, resourceType, id)
		got.add(id, entry, err)
		return nil
	})
	for _, id := range got.lacking(ids) { // Only a panic leaves any.
		got.unread[id] = errors.Join(errSearches, errReads)
	}
	return got.entries, got.unread
}

func (h *Handler) search(ctx context.Context, resourceType string, ids []string) (hits []fhir.Entry, err error) {
	q := fhir.Query{
		Type:     resourceType,
		Params:   url.Values{"_id": {strings.Join(ids, ",")}, "_count": {strconv.Itoa(len(ids))}},
		Unstored: true,
	}
	for page, err := range h.FHIR.Pages(ctx, q) {
		hits = append(hits, page.Entries...)
		if err != nil || len(hits) >= len(ids) {
			return hits, err
		}
	}
	return hits, nil
}

// answers collects what the server says of each id in a Fetch. Only add is safe for concurrent use.
type answers struct {
	mu       sync.Mutex
	entries  []fhir.Entry
	unread   Unread
	answered map[string]bool
}

func (a *answers) add(id string, entry fhir.Entry, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.answered[id] = true
	if err != nil {
		a.unread[id] = err
		return
	}
	a.entries = append(a.entries, entry)
}

// lacking returns the ids that have no answer yet.
func (a *answers) lacking(ids []string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return a.answered[id] })
}
