package reconcile

import (
	"context"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

const (
	maxSightings = 10_000
	// ledgerTimeout is all that a database in trouble can add to a step of a pass.
	ledgerTimeout = 2 * time.Second
)

// Ledger remembers which Subscriptions were managed, and when they were not delivering.
type Ledger interface {
	// RecordSightings is given them in order.
	RecordSightings(ctx context.Context, sightings []Sighting) error
	// Managed returns each Subscription that has been seen delivering as declared, and has not been released.
	Managed(ctx context.Context) ([]Managed, error)
	// Release forgets that a Subscription was managed, and says whether it was.
	Release(ctx context.Context, id string) (bool, error)
	// Gaps returns a Subscription's latest, newest first.
	Gaps(ctx context.Context, d subscriptions.Declared, limit int) ([]report.Gap, error)
}

// Managed is a Subscription on the server, and how it was declared. A record from schema 1 has only ID and Name.
type Managed struct {
	ID, Name string
	Tag      subscriptions.Tag
	Criteria string
}

// Sighting is one look at whether a Subscription was delivering. Its ID is empty if there was none.
type Sighting struct {
	Managed
	Delivering bool
	At         time.Time
}

// noteHealth notes what an observation shows, if it is about a declaration in force and leaves no doubt.
func (p *pass) noteHealth(a *attempt, observed subscriptions.Observed) {
	d := a.declared
	if a.state.Delivering {
		a.memory.past = hasDelivered
	}
	isInForce := p.request.ID == "" && !p.request.Trial && !d.IsUnadopted(observed.Copies)
	if p.reconciler.Ledger == nil || !isInForce || d.Absent || observed.Doubt != nil {
		return
	}
	p.reconciler.addSighting(Sighting{Managed{a.state.ID, d.Name, d.Tag, d.Criteria}, a.state.Delivering, observed.Now})
}

// addSighting keeps only the first and the last of a run of like sightings, which keeps the list short for as
// long as it cannot be recorded.
func (r *Reconciler) addSighting(s Sighting) {
	var like []int
	for i, earlier := range slices.Backward(r.sightings) {
		if earlier.Tag != s.Tag {
			continue
		}
		if earlier.Managed != s.Managed || earlier.Delivering != s.Delivering {
			break
		}
		like = append(like, i)
		if len(like) == 2 {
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
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ledgerTimeout)
	defer cancel()
	if r.Ledger.RecordSightings(ctx, r.sightings) == nil {
		r.sightings = nil
	}
}

// readManaged is not ok without a ledger, or while that cannot be read.
func readManaged(ctx context.Context, ledger Ledger) (managed []Managed, ok bool) {
	if ledger == nil {
		return nil, false
	}
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	managed, err := ledger.Managed(ctx)
	return managed, err == nil
}

// hadFlaws tells bringing a deleted Subscription back from bringing its flaws in. Where neither the ledger nor the
// server's history can say, it is taken to be the first, since the other mistake is silence.
func (p *pass) hadFlaws(ctx context.Context, a *attempt) bool {
	d := a.declared
	if a.memory.past != notKnown {
		return a.memory.past == hasDelivered
	}
	managed, hasLedger := readManaged(ctx, p.reconciler.Ledger)
	if slices.ContainsFunc(managed, func(m Managed) bool {
		return m.Tag.Same(d.Tag) && d.AddsNoFlawTo(m.Criteria) || m.Criteria == "" && m.Name == d.Name
	}) {
		return true
	}
	answer := p.reconciler.FHIR.SearchHistory(ctx, "Subscription", func(e fhir.Entry) bool {
		live, err := subscriptions.ParseLive(e.JSON)
		return err == nil && live.Carries(d.Tag) && d.AddsNoFlawTo(live.Criteria)
	})
	had := answer == fhir.InHistory || answer == fhir.HistoryUnknown && !hasLedger
	if !had {
		a.memory.past = neverDelivered
	}
	return had
}
