package reconcile

import (
	"context"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

const (
	maxSightings = 10_000
	// recordTimeout is all that a database in trouble can add to a pass.
	recordTimeout = 2 * time.Second
)

// GapRecorder turns sightings, given in order, into gaps.
type GapRecorder interface {
	RecordSightings(ctx context.Context, sightings []report.Sighting) error
}

// sight notes a sighting. Of a run of like ones only the first and the last matter, which keeps the list short for as
// long as it cannot be recorded.
func (r *Reconciler) sight(s report.Sighting) {
	if r.Gaps == nil {
		return
	}
	var like []int
	for i, earlier := range slices.Backward(r.sightings) {
		if earlier.Name != s.Name {
			continue
		}
		if earlier.ID != s.ID || earlier.Delivering != s.Delivering {
			break
		}
		if like = append(like, i); len(like) == 2 {
			r.sightings[like[0]] = s
			return
		}
	}
	if len(r.sightings) < maxSightings {
		r.sightings = append(r.sightings, s)
	}
}

func (r *Reconciler) recordSightings(ctx context.Context) {
	if len(r.sightings) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordTimeout)
	defer cancel()
	if r.Gaps.RecordSightings(ctx, r.sightings) == nil {
		r.sightings = nil
	}
}
