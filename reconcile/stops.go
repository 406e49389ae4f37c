package reconcile

import (
	"context"
	"fmt"
	"slices"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// explainStops adds to each problem of a Subscription that is off who has stopped it, and why.
func (p *pass) explainStops(ctx context.Context) {
	isOff := func(problem report.Problem) bool { return problem.Kind == report.Off }
	var stopped []*attempt
	for _, a := range p.attempts {
		if slices.ContainsFunc(a.problems, isOff) {
			stopped = append(stopped, a)
		} else if a.state != nil {
			a.memory.stop = nil
		}
	}
	if len(stopped) == 0 || p.reconciler.Ledger == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	stops, err := p.reconciler.Ledger.StandingStops(ctx)
	for _, a := range stopped {
		if err == nil { // Otherwise, what was last read stands.
			a.memory.stop = stopOf(stops, a.state)
		}
		if stop := a.memory.stop; stop != nil {
			const story = "%s. %s stopped it at %s: %q. Ask them before you reactivate it"
			problem := &a.problems[slices.IndexFunc(a.problems, isOff)]
			problem.Detail = fmt.Sprintf(story, problem.Detail, stop.Actor, report.Time(stop.Time), stop.Reason)
		}
	}
}

func stopOf(stops []report.Audit, state *report.Subscription) *report.Audit {
	for _, stop := range stops {
		if stop.Change.Resource == "Subscription/"+state.ID {
			return &stop
		}
	}
	return nil
}
