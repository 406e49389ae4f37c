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
	unread, found := map[string]error{}, map[string]bool{}
	var searches, reads errgroup.Group
	searches.SetLimit(h.FHIR.Concurrency)
	reads.SetLimit(h.FHIR.Concurrency)
	for batch := range slices.Chunk(ids, FetchBatch) {
		if len(batch) == 1 {
			continue
		}
		searches.Go(func() error {
			hits, err := h.search(ctx, resourceType, batch)
			mu.Lock()
			defer mu.Unlock()
			for _, hit := range hits {
				if slices.Contains(batch, hit.ID) {
					entries, found[hit.ID] = append(entries, hit), true
				}
			}
			// A server that is down or overloaded is not asked for each of them in turn.
			for _, id := range batch {
				if !found[id] && fhir.Unavailable(err) {
					unread[id], found[id] = err, true
				}
			}
			return nil
		})
	}
	_ = searches.Wait()
	for _, id := range ids {
		if found[id] {
			continue
		}
		reads.Go(func() error {
			entry, err := h.FHIR.Read(ctx, resourceType, id)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				unread[id] = err
			} else {
				entries = append(entries, entry)
			}
			return nil
		})
	}
	_ = reads.Wait()
	return entries, unread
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
