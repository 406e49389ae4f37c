package duevents

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/parallel"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// renewal is one plan's call.
type renewal struct {
	plan *plan
	// before is the end that it had, or zero if it shows no Subscription.
	before  time.Time
	outcome outcome
	err     error
	// wasAccepted says that the server answered the call with success, which is not yet proof.
	wasAccepted bool
}

// outcome is what the last look before a call found.
type outcome int

const (
	// notReached: the run ended first.
	notReached outcome = iota
	// stillDue: nothing is known to have changed. The renewal's err is the look's, or else the call's.
	stillDue
	// planEnded and subscriptionStopped happened after the survey, so there was no call.
	planEnded
	subscriptionStopped
)

func (r *renewal) change(end time.Time) report.Change {
	field := report.Field{Name: "end", After: report.Time(end)}
	if !r.before.IsZero() {
		field.Before = report.Time(r.before)
	}
	return report.Change{
		Action: report.Renew, Subject: r.plan.subject(), Resource: r.plan.ref(), Fields: []report.Field{field},
	}
}

// renew calls for each plan that is due, and reads the results back.
func (p *pass) renew(ctx context.Context) error {
	planner := p.planner()
	renewals := dueRenewals(planner, p.survey.plans)
	if len(renewals) == 0 {
		return nil
	}
	end := p.renewer.newEnd(planner.now)
	parameters, err := p.renewer.Parameters(ctx, fhir.OpRenew, end)
	if err != nil {
		return err
	}
	if p.request.DryRun {
		for _, r := range renewals {
			p.run.Changes = append(p.run.Changes, r.change(end))
		}
		return nil
	}
	errCalls := p.callEach(ctx, renewals, func(r *renewal) error {
		change := r.change(end)
		change.IsRoutine = p.isRoutine()
		err := p.renewer.FHIR.Call(ctx, r.plan.ref(), fhir.OpRenew, parameters, p.intent(change))
		r.wasAccepted = err == nil
		return err
	})
	p.auditRoutine(renewals, end)
	if err := p.readRenewalsBack(ctx, renewals, end); err != nil {
		return fmt.Errorf("read the renewals back: %w", err)
	}
	return errCalls
}

// isRoutine says that nobody has named the plans.
func (p *pass) isRoutine() bool { return len(p.request.Plans) == 0 }

// auditRoutine gives all the renewals that the server has accepted one record.
func (p *pass) auditRoutine(renewals []*renewal, end time.Time) {
	change := report.Change{
		Action:  report.Renew,
		Subject: report.DueEvents(),
		Fields:  []report.Field{{Name: "end", After: report.Time(end)}},
	}
	for _, r := range renewals {
		if r.wasAccepted {
			change.Plans = append(change.Plans, r.plan.ref())
		}
	}
	if audit := p.renewer.FHIR.Audit; audit != nil && p.isRoutine() && len(change.Plans) > 0 {
		change.Notes = []string{report.Count(len(change.Plans), "plan")}
		audit(p.request.Reason, change, nil)
	}
}

// dueRenewals puts those nearest to expiry first, so that they have been served if the run is cut short.
func dueRenewals(planner planner, plans []*plan) (renewals []*renewal) {
	for _, plan := range plans {
		if v := planner.judge(plan); v.renew {
			renewals = append(renewals, &renewal{plan: plan, before: v.renewFrom, outcome: notReached})
		}
	}
	slices.SortStableFunc(renewals, func(a, b *renewal) int { return a.before.Compare(b.before) })
	return renewals
}

// callEach notes each plan's outcome in its renewal. It fails only if the server is down, or lacks the operation.
func (p *pass) callEach(ctx context.Context, renewals []*renewal, call func(*renewal) error) error {
	tally := callTally{progress: p.renewer.progress("renewing", len(renewals))}
	err := parallel.All(ctx, p.renewer.FHIR.Concurrency, renewals, func(_ context.Context, _ int, r *renewal) error {
		r.outcome, r.err = p.lookAgain(ctx, r.plan)
		if r.outcome == stillDue && r.err == nil {
			r.err = call(r)
		}
		// A server answers with a 500 for a plan that it cannot load, which is no outage.
		if p.renewer.refusesOnePlan(ctx, r.err) || fhir.ServerError(r.err) {
			return tally.add(nil)
		}
		return tally.add(r.err)
	})
	if err != nil {
		return err
	}
	hasOperation := func(r *renewal) bool { return !p.renewer.lacksOperation(ctx, r.err) }
	if slices.ContainsFunc(renewals, hasOperation) {
		return nil
	}
	return renewals[0].err
}

// refusesOnePlan reports whether a call was refused for a reason of that plan's own.
func (r *Renewer) refusesOnePlan(ctx context.Context, err error) bool {
	return fhir.Rejected(err) && !r.lacksOperation(ctx, err)
}

// outageRun is how many renewals in a row may fail, for no reason of their own, before the server is taken to be down.
const outageRun = 20

// callTally counts calls as they end. It is safe for concurrent use.
type callTally struct {
	progress func(done int)

	mu           sync.Mutex
	done, failed int
}

// add returns the failure that shows an outage.
func (t *callTally) add(failure error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.done++
	t.progress(t.done)
	if failure == nil {
		t.failed = 0
		return nil
	}
	t.failed++
	if t.failed < outageRun {
		return nil
	}
	return failure
}

// lookAgain reads a plan and its Subscriptions just before the call, since a long run outlasts its survey. A role that
// may search and not read goes by the survey.
func (p *pass) lookAgain(ctx context.Context, plan *plan) (outcome, error) {
	entry, err := p.renewer.FHIR.Read(ctx, "CarePlan", plan.id)
	if err != nil && !fhir.Rejected(err) {
		return stillDue, err
	}
	if err == nil && !parsePlan(entry).active {
		return planEnded, nil
	}
	for _, s := range plan.subs {
		if !s.isOn() {
			continue
		}
		entry, err := p.renewer.FHIR.Read(ctx, "Subscription", s.id)
		if err != nil && !fhir.Rejected(err) {
			return stillDue, err
		}
		live, _ := subscriptions.ParseLive(entry.JSON) // One that is gone is not on.
		if err == nil && !live.IsOn() {
			return subscriptionStopped, nil
		}
	}
	return stillDue, nil
}

func (p *pass) readRenewalsBack(ctx context.Context, renewals []*renewal, asked time.Time) error {
	if err := p.survey.listSubscriptions(ctx); err != nil {
		return err
	}
	planner := p.planner()
	for _, r := range renewals {
		r.plan.active = r.outcome != planEnded
		if r.outcome == stillDue {
			p.readRenewalBack(planner, r, asked)
		}
	}
	p.survey.plans = slices.DeleteFunc(p.survey.plans, func(plan *plan) bool { return !plan.active })
	return nil
}

// readRenewalBack judges a renewal by the plan's Subscription, whatever the call answered.
func (p *pass) readRenewalBack(planner planner, r *renewal, asked time.Time) {
	v, calls := planner.judge(r.plan), p.renewer.memory.calls
	granted := v.basis.end
	switch {
	case len(v.working) > 0 && (granted.After(r.before) || granted.IsZero()):
		p.run.Changes = append(p.run.Changes, r.change(granted))
		isCutShort := !granted.IsZero() && granted.Before(asked) && granted.Before(planner.tick.Add(planner.window))
		if isCutShort {
			calls[r.plan.id] = call{grantedLess: true, retry: planner.now.Add(granted.Sub(planner.now) / 2)}
		}
	case r.before.IsZero() && (r.err == nil || fhir.Rejected(r.err)):
		calls[r.plan.id] = call{foundNone: fhir.Gone(r.err) || fhir.Status(r.err) == http.StatusUnprocessableEntity}
	case r.err != nil:
		failed := report.NotHeld.About(r.plan.subject(), "the renewal failed: %v", r.err)
		p.notes[r.plan.id] = failed.WithNext("operator renew SUBJECT")
	case len(r.plan.subs) == 0 && p.survey.subscriptionsDoubt != nil: // The read-back shows nothing either way.
	default:
		const detail = "the server accepted the renewal, but the end is no later than it was: " +
			"check renew.parameters.end and renew.window"
		p.notes[r.plan.id] = report.NotHeld.About(r.plan.subject(), detail).WithNext("operator doctor")
	}
}
