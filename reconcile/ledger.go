package reconcile

import (
	"context"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// ledgerTimeout is all that a database in trouble can add to a step of a pass.
const ledgerTimeout = 2 * time.Second

// Ledger remembers which Subscriptions were managed, and who has stopped any.
type Ledger interface {
	RecordManaged(ctx context.Context, managed []Managed) error
	// Managed returns each Subscription that has been seen delivering as declared, and has not been released.
	Managed(ctx context.Context) ([]Managed, error)
	// Release forgets that a Subscription was managed, and says whether it was.
	Release(ctx context.Context, id string) (bool, error)
	// StandingStops returns the records of the stops that nobody has undone, newest first.
	StandingStops(ctx context.Context) ([]report.Audit, error)
}

// Managed is a Subscription on the server, and how it was declared. A record from schema 1 has only ID and Name.
type Managed struct {
	ID, Name string
	Tag      subscriptions.Tag
	Criteria string
}

// Witness is told what each pass last saw of the declarations in force.
type Witness interface {
	Saw(ctx context.Context, sightings []Sighting)
}

// Sighting is one look at a declaration's copies.
type Sighting struct {
	Declared subscriptions.Declared
	Observed subscriptions.Observed
}

// noteHealth notes what an observation shows, if it is about a declaration in force and leaves no doubt.
func (p *pass) noteHealth(a *attempt, observed subscriptions.Observed) {
	if a.state.Delivering {
		a.memory.past = hasDelivered
	}
	a.sighting = nil
	isInForce := p.request.ID == "" && !p.request.Trial && !a.declared.IsUnadopted(observed.Copies)
	if isInForce && observed.Doubt == nil {
		a.sighting = &Sighting{a.declared, observed}
	}
}

func (p *pass) recordSightings(ctx context.Context) {
	var sightings []Sighting
	var managed []Managed
	for _, a := range p.attempts {
		if a.sighting == nil {
			continue
		}
		sightings = append(sightings, *a.sighting)
		if d := a.declared; a.state.Delivering {
			managed = append(managed, Managed{a.state.ID, d.Name, d.Tag, d.Criteria})
		}
	}
	if p.reconciler.Ledger == nil || len(sightings) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ledgerTimeout)
	defer cancel()
	err := p.reconciler.Ledger.RecordManaged(ctx, managed) // The next pass records them again.
	if err == nil && p.reconciler.Witness != nil && !p.request.Unsure {
		p.reconciler.Witness.Saw(ctx, sightings)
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
