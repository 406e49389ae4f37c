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

// outageRun is how many renewals in a row may fail without a refusal before the server is taken to be down.
const outageRun = 20

// renewal is one plan's call. Before is zero when the plan shows no Subscription.
type renewal struct {
	plan   *plan
	before time.Time
	state  renewalState
	err    error
}

type renewalState int

const (
	notReached renewalState = iota
	// tried: the call was made, or the last look before it failed.
	tried
	// planEnded and subscriptionStopped happened after the survey, so there was no call.
	planEnded
	subscriptionStopped
)

// due reports whether a plan needs a call, and the end that it has now.
func (p *pass) due(plan *plan, now time.Time) (end time.Time, due bool) {
	earlier, called := p.calls[plan.id]
	if called && (earlier.retry.IsZero() || now.Before(earlier.retry)) {
		return end, false
	}
	if subs := plan.delivering(now); len(subs) > 0 {
		// Half the window is for a schedule whose ticks are further apart than the window is long.
		end = subs[0].end
		return end, !end.IsZero() && (end.Before(p.tick.Add(p.Window)) || end.Before(now.Add(p.Window/2)))
	}
	// One that is past its end but still switched on is still delivering, so renewing it starts nothing.
	if i := slices.IndexFunc(plan.subs, subscription.switchedOn); i >= 0 {
		_, obstructed := plan.obstacle(now)
		return plan.subs[i].end, !obstructed
	}
	// The operator's role may not be shown a Subscription that exists.
	return end, plan.tagged &&
		!slices.ContainsFunc(
			plan.subs,
			func(s subscription) bool { return !s.elsewhere || s.status != subscriptions.Active },
		)
}

func (r renewal) change(end time.Time) report.Change {
	field := report.Field{Name: "end", After: report.Time(end)}
	if !r.before.IsZero() {
		field.Before = report.Time(r.before)
	}
	return report.Change{
		Action:   report.Renew,
		Subject:  report.OfResource(r.plan.ref()),
		Resource: r.plan.ref(),
		Fields:   []report.Field{field},
	}
}

func (p *pass) renew(ctx context.Context) error {
	now := p.Now()
	end := now.Add(p.Window).Truncate(time.Second)
	var renewals []renewal
	for _, plan := range p.plans {
		if before, due := p.due(plan, now); due {
			renewals = append(renewals, renewal{plan: plan, before: before})
		}
	}
	if len(renewals) == 0 {
		return nil
	}
	// If the run is cut short, those nearest to expiry have been served.
	slices.SortStableFunc(renewals, func(a, b renewal) int { return a.before.Compare(b.before) })
	err := p.callAll(ctx, renewals, end)
	if p.DryRun || renewals[0].state == notReached {
		return err
	}
	if err := p.readSubscriptions(ctx, p.survey, time.Time{}); err != nil {
		return fmt.Errorf("read the renewals back: %w", err)
	}
	ended := map[*plan]bool{}
	for _, r := range renewals {
		ended[r.plan] = r.state == planEnded
		if r.state == tried {
			p.readBack(r, end)
		}
	}
	p.plans = slices.DeleteFunc(p.plans, func(plan *plan) bool { return ended[plan] })
	return err
}

func (p *pass) callAll(ctx context.Context, renewals []renewal, end time.Time) error {
	parameters, err := p.Parameters(ctx, fhir.OpRenew, end)
	if err != nil {
		return err
	}
	if p.DryRun {
		for _, r := range renewals {
			p.run.Changes = append(p.run.Changes, r.change(end))
		}
		return nil
	}
	var mu sync.Mutex
	var next, done, failures int
	progress := p.progress("renewing", len(renewals))
	// take reports one call's result and hands out the next.
	take := func(last *renewal) (*renewal, error) {
		mu.Lock()
		defer mu.Unlock()
		if last != nil {
			done++
			progress(done)
			if failures++; last.err == nil || fhir.Rejected(last.err) && !p.lacksOperation(ctx, last.err) ||
				fhir.Status(last.err) == http.StatusInternalServerError {
				failures = 0
			}
			if failures >= outageRun {
				return nil, last.err
			}
		}
		if next++; next > len(renewals) {
			return nil, nil
		}
		return &renewals[next-1], nil
	}
	workers, working := parallel.WithContext(ctx)
	for range p.FHIR.Concurrency {
		workers.Go(func() error {
			r, err := take(nil)
			for ; r != nil && working.Err() == nil; r, err = take(r) {
				r.state, r.err = p.lookAgain(ctx, r.plan)
				if r.state == tried && r.err == nil {
					r.err = p.FHIR.Call(
						ctx,
						r.plan.ref(),
						fhir.OpRenew,
						parameters,
						fhir.Intent{Reason: p.Reason, Change: r.change(end)},
					)
				}
			}
			return err
		})
	}
	if err := workers.Wait(); err != nil ||
		slices.ContainsFunc(renewals, func(r renewal) bool { return !p.lacksOperation(ctx, r.err) }) {
		return err
	}
	return renewals[0].err
}

// lookAgain reads a plan and its Subscriptions just before the call, since a long run outlasts its survey. A role that
// may search and not read goes by the survey.
func (p *pass) lookAgain(ctx context.Context, plan *plan) (renewalState, error) {
	entry, err := p.FHIR.Read(ctx, "CarePlan", plan.id)
	if err != nil && !fhir.Rejected(err) {
		return tried, err
	}
	if _, active := parsePlan(entry); err == nil && !active {
		return planEnded, nil
	}
	for _, s := range plan.subs {
		if !s.switchedOn() {
			continue
		}
		entry, err := p.FHIR.Read(ctx, "Subscription", s.id)
		if err != nil && !fhir.Rejected(err) {
			return tried, err
		}
		if live, _ := subscriptions.ParseLive(entry.JSON); err == nil && !live.IsOn() {
			return subscriptionStopped, nil
		}
	}
	return tried, nil
}

// readBack judges a renewal by the plan's Subscription, whatever the call answered.
func (p *pass) readBack(r renewal, asked time.Time) {
	now := p.Now()
	subs := r.plan.delivering(now)
	switch {
	case len(subs) > 0 && (subs[0].end.After(r.before) || subs[0].end.IsZero()):
		granted := subs[0].end
		p.run.Changes = append(p.run.Changes, r.change(granted))
		if !granted.IsZero() && granted.Before(asked) && granted.Before(p.tick.Add(p.Window)) {
			p.calls[r.plan.id] = call{retry: now.Add(granted.Sub(now) / 2)}
		}
	case r.before.IsZero() && (r.err == nil || fhir.Rejected(r.err)):
		p.calls[r.plan.id] = call{missing: fhir.Gone(r.err) || fhir.Status(r.err) == http.StatusUnprocessableEntity}
	case r.err != nil:
		p.note(r.plan, report.NotHeld, "the renewal failed: "+r.err.Error(), "operator renew "+r.plan.ref())
	case len(r.plan.subs) == 0 && p.subscriptionsDoubt != nil: // The read-back shows nothing either way.
	default:
		p.note(
			r.plan,
			report.NotHeld,
			"the server accepted the renewal, but the end is no later than it was: check renew.parameters.end and renew.window",
			"operator doctor",
		)
	}
}
