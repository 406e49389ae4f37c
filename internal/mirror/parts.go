package mirror

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/projection"
)

// Part says when the resources were last verified that last changed from a time until the next part's.
type Part struct {
	From time.Time `json:"from"`
	// Verified is on the server's clock, and zero for never.
	Verified time.Time `json:"verified,omitzero"`
}

// Parts are in order, and cover all time. To have none is never to have been verified.
type Parts []Part

func (parts Parts) orNever() Parts {
	if len(parts) == 0 {
		return Parts{{From: feed.Beginning()}}
	}
	return parts
}

// Stalest returns the part that was verified longest ago.
func (parts Parts) Stalest() Part {
	return slices.MinFunc(parts.orNever(), func(a, b Part) int { return a.Verified.Compare(b.Verified) })
}

// with returns the parts after a span has been verified.
func (parts Parts) with(span feed.Window, verified time.Time) Parts {
	parts = parts.orNever()
	before := where(parts, func(p Part) bool { return p.From.Before(span.From) })
	after := where(parts, func(p Part) bool { return p.From.After(span.To) })
	if span.To.Before(feed.End()) {
		rest := parts[len(parts)-len(after)-1]
		after = append(Parts{{From: span.To, Verified: rest.Verified}}, after...)
	}
	return slices.Concat(before, Parts{{From: span.From, Verified: verified}}, after)
}

// chooseSpan takes everything, unless the request is for a part and the type is larger than one: then as much as
// follows the start of the stalest.
func (v *verification) chooseSpan(ctx context.Context, targets []projection.Target) (feed.Window, error) {
	span := feed.Window{From: feed.Beginning(), To: feed.End()}
	if !v.request.InParts {
		return span, nil
	}
	store := v.mirror.Store
	beyond, err := store.Oldest(ctx, targets[0].ID, span, v.mirror.partSize()+1)
	if err != nil || len(beyond) == 0 {
		return span, err
	}
	var stalest Parts
	for _, t := range targets {
		parts, err := store.Verified(ctx, t.ID)
		if err != nil {
			return span, err
		}
		stalest = append(stalest, parts.Stalest())
	}
	span.From = stalest.Stalest().From
	beyond, err = store.Oldest(ctx, targets[0].ID, span, v.mirror.partSize()+1)
	if len(beyond) > 0 {
		span.To = slices.MaxFunc(aroundTies(span, beyond), time.Time.Compare)
	}
	return span, err
}

func (v *verification) noteVerified(ctx context.Context, t projection.Target) error {
	parts, err := v.mirror.Store.Verified(ctx, t.ID)
	if err != nil {
		return err
	}
	return v.mirror.Store.NoteVerified(ctx, t.ID, parts.with(v.span, v.now))
}

func (m *Mirror) partSize() int { return cmp.Or(m.PartSize, DefaultPartSize) }
