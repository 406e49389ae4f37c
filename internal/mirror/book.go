package mirror

import (
	"context"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/projection"
)

// book is what a census knows of one target.
type book struct {
	target    projection.Target
	explained []Difference
	// counted is how many stored versions the census covers, and removed how many of them it has removed.
	counted, removed int
}

// surplus is how many more the server is known to count in a span.
func (b *book) surplus(span feed.Window) (sum int) {
	for _, d := range b.explained[b.firstFrom(span.From):] {
		if d.Window.To.After(span.To) {
			break
		}
		sum += d.Surplus
	}
	return sum
}

// firstFrom returns the index of the first explanation that starts at a time or later.
func (b *book) firstFrom(t time.Time) int {
	compare := func(d Difference, t time.Time) int { return d.Window.From.Compare(t) }
	first, _ := slices.BinarySearchFunc(b.explained, t, compare)
	return first
}

// heldOutside counts what is gone and kept, other than in some windows, which are in order.
func (b *book) heldOutside(windows []feed.Window) (held int) {
	for _, d := range b.explained {
		_, within := slices.BinarySearchFunc(windows, d.Window.From, func(w feed.Window, t time.Time) int {
			if w.Contains(t) {
				return 0
			}
			return w.From.Compare(t)
		})
		if !within {
			held += d.Held
		}
	}
	return held
}

// open reads the stored explanations.
func (b *book) open(ctx context.Context, ledger Ledger) error {
	explained, err := ledger.Differences(ctx, b.target.ID)
	if err != nil {
		return err
	}
	b.explained = explained
	return nil
}

// books are those of one census, oldest definition first.
type books []*book

func (bs books) targets() []projection.Target {
	targets := make([]projection.Target, len(bs))
	for i, b := range bs {
		targets[i] = b.target
	}
	return targets
}
