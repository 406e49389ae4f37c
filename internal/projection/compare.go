package projection

import (
	"context"
	"slices"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// Compare checks entries from the server against what is stored, and returns a comparison for each target.
func (h *Handler) Compare(ctx context.Context, targets []Target, entries []fhir.Entry) ([]Comparison, error) {
	batches, err := h.batches(ctx, targets, entries)
	if err != nil {
		return nil, err
	}
	return h.compare(ctx, batches)
}

func (h *Handler) compare(ctx context.Context, batches []Batch) ([]Comparison, error) {
	comparisons, err := h.Store.Compare(ctx, batches)
	parts := isolate(batches, err)
	if len(parts) == 0 {
		return comparisons, err
	}
	comparisons = make([]Comparison, len(batches))
	for _, part := range parts {
		ofPart, err := h.compare(ctx, []Batch{part})
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(batches, func(b Batch) bool { return b.Target.ID == part.Target.ID })
		comparisons[i].Differing = append(comparisons[i].Differing, ofPart[0].Differing...)
		comparisons[i].KeptOut = append(comparisons[i].KeptOut, ofPart[0].KeptOut...)
	}
	return comparisons, nil
}
