package projection

import (
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// FetchBatch is the most ids in one search: 100 of the longest fit the 8 KB that HAPI allows a URL.
const FetchBatch = 100

// Fetch reads the current state of resources, by search where there are several. Absence from a search proves nothing,
// so each id that it lacks is read directly. Unread holds the cause for each id that could not be read.
func (h *Handler) Fetch(ctx context.Context, resourceType string, ids []string) (entries []fhir.Entry, unread map[string]error) {
	var mu sync.Mutex
	unread, settled := map[string]error{}, map[string]bool{}
	settle := func(id string, entry fhir.Entry, err error) {
		mu.Lock()
		defer mu.Unlock()
		if settled[id] = true; err != nil {
			unread[id] = err
		} else {
			entries = append(entries, entry)
		}
	}
	batches := slices.DeleteFunc(slices.Collect(slices.Chunk(ids, FetchBatch)), func(batch []string) bool { return len(batch) == 1 })
	inParallel(h.FHIR.Concurrency, batches, func(batch []string) {
		hits, err := h.search(ctx, resourceType, batch)
		for _, id := range batch {
			if i := slices.IndexFunc(hits, func(hit fhir.Entry) bool { return hit.ID == id }); i >= 0 {
				settle(id, hits[i], nil)
			} else if fhir.Unavailable(err) { // A server that is down or overloaded is not asked for each of them in turn.
				settle(id, fhir.Entry{}, err)
			}
		}
	})
	inParallel(h.FHIR.Concurrency, slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return settled[id] }), func(id string) {
		entry, err := h.FHIR.Read(ctx, resourceType, id)
		settle(id, entry, err)
	})
	return entries, unread
}

// inParallel does the last item itself, so that a lone hint is not handed from one goroutine to another.
func inParallel[T any](limit int, items []T, do func(T)) {
	var others errgroup.Group
	others.SetLimit(limit)
	for i, item := range items {
		if i == len(items)-1 {
			do(item)
			break
		}
		others.Go(func() error {
			do(item)
			return nil
		})
	}
	_ = others.Wait()
}

func (h *Handler) search(ctx context.Context, resourceType string, ids []string) (hits []fhir.Entry, err error) {
	q := fhir.Query{Type: resourceType, Params: url.Values{"_id": {strings.Join(ids, ",")}, "_count": {strconv.Itoa(len(ids))}}, Unstored: true}
	for page, err := range h.FHIR.Pages(ctx, q) {
		if hits = append(hits, page.Entries...); err != nil || len(hits) >= len(ids) {
			return hits, err
		}
	}
	return hits, nil
}
