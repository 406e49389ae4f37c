package mirror

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Part says when the resources were last verified that last changed from a time until the next part's.
type Part struct {
	From time.Time `json:"from"`
	// Verified is on the server's clock, and zero for never.
	Verified time.Time `json:"verified,omitzero"`
	// Unreadable and Held count what that verify could not read, and what it found gone and did not remove.
	Unreadable int `json:"unreadable,omitempty"`
	Held       int `json:"held,omitempty"`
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

// with returns the parts after one has been verified, up to a time.
func (parts Parts) with(verified Part, until time.Time) Parts {
	span := feed.Window{From: verified.From, To: until}
	parts = parts.orNever()
	before := where(parts, func(p Part) bool { return p.From.Before(span.From) })
	after := where(parts, func(p Part) bool { return p.From.After(span.To) })
	if span.To.Before(feed.End()) {
		rest := parts[len(parts)-len(after)-1]
		rest.From = span.To
		after = append(Parts{rest}, after...)
	}
	return slices.Concat(before, Parts{verified}, after)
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

// noteVerified stores this verify's part, and reports what is left to do in every part. So a part's trouble neither
// holds up the next, nor is forgotten over it.
func (v *verification) noteVerified(ctx context.Context, t projection.Target, held int) error {
	parts, err := v.mirror.Store.Verified(ctx, t.ID)
	if err != nil {
		return err
	}
	parts = parts.with(
		Part{From: v.span.From, Verified: v.now, Unreadable: v.unreadable.count(), Held: held},
		v.span.To,
	)
	var all Part
	for _, p := range parts {
		all.Unreadable += p.Unreadable
		all.Held += p.Held
	}
	if all.Held > 0 {
		v.record.flag(report.MassRemovalProblem(t.View.Name, all.Held))
	}
	if all.Unreadable > 0 {
		v.record.flag(report.UnreadableProblem(t.View.Name, t.View.Resource, all.Unreadable, v.unreadable.named))
	}
	if v.request.DryRun {
		return nil
	}
	return v.mirror.Store.NoteVerified(ctx, t.ID, parts)
}

func (m *Mirror) partSize() int { return cmp.Or(m.PartSize, DefaultPartSize) }
