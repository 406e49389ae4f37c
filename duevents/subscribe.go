package duevents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	models "github.com/samply/golang-fhir-models/fhir-models/fhir"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Claims make sure that a plan is subscribed by one process, once, even if that process dies in the middle.
type Claims interface {
	// Claim commits a claim on a plan. It fails if the plan has an open claim, or one settled within the given time.
	Claim(ctx context.Context, plan string, within time.Duration) (bool, error)
	// Settle closes the open claims on plans whose Subscriptions have been read back.
	Settle(ctx context.Context, plans []string) error
	// Unclaim forgets the claim on a plan that is known to have no Subscription.
	Unclaim(ctx context.Context, plan string) error
}

const (
	beforeForcing = "make sure that it has none before you force it"
	forceCommand  = "operator renew --subscribe --force SUBJECT"
)

// offer is what each subscribe of a pass asks for.
type offer struct {
	end        time.Time
	parameters []models.ParametersParameter
}

// subscribe takes the plans that may be subscribed one at a time, and stops at the first doubt.
func (p *pass) subscribe(ctx context.Context) error {
	planner := p.planner()
	if err := p.settleClaims(ctx, planner); err != nil {
		return fmt.Errorf("subscribing needs the database: %w", err)
	}
	candidates := subscribeCandidates(planner, p.survey.plans)
	p.reviewUnfound(planner)
	if p.renewer.memory.unfound != "" || len(candidates) == 0 {
		return nil
	}
	end := p.renewer.newEnd(planner.now)
	parameters, err := p.renewer.Parameters(ctx, fhir.OpSubscribe, end)
	if err != nil {
		return err
	}
	progress := p.renewer.progress("subscribing", len(candidates))
	for i, plan := range candidates {
		if p.isInDoubt() {
			p.reportUntraceable()
			return nil
		}
		if err := p.subscribeOne(ctx, plan, offer{end, parameters}); err != nil {
			return fmt.Errorf("subscribe %s: %w", plan.ref(), err)
		}
		progress(i + 1)
	}
	return nil
}

// settleClaims closes those of the plans that the survey shows to be subscribed.
func (p *pass) settleClaims(ctx context.Context, planner planner) error {
	if p.request.DryRun {
		return nil
	}
	var subscribed []string
	for _, plan := range p.survey.plans {
		if len(planner.working(plan)) > 0 {
			subscribed = append(subscribed, plan.id)
		}
	}
	return p.renewer.Claims.Settle(ctx, subscribed)
}

// subscribeCandidates puts those without the tag first: reading one back shows that this role sees such Subscriptions.
func subscribeCandidates(planner planner, plans []*plan) []*plan {
	var untagged, tagged []*plan
	for _, plan := range plans {
		switch {
		case planner.judge(plan).subscribing == mustNotSubscribe:
		case plan.tagged:
			tagged = append(tagged, plan)
		default:
			untagged = append(untagged, plan)
		}
	}
	return slices.Concat(untagged, tagged)
}

// reviewUnfound forgets an earlier subscribe whose Subscription has turned up, and reports one whose has not.
func (p *pass) reviewUnfound(planner planner) {
	plan := p.survey.byID[p.renewer.memory.unfound]
	if plan == nil || len(planner.working(plan)) > 0 {
		p.renewer.memory.unfound = ""
		return
	}
	const detail = "it was subscribed and no Subscription appeared, so no other plan is subscribed: " +
		"check renew.parameters, and " + beforeForcing
	p.notes[plan.id] = report.Claimed.About(plan.subject(), detail)
}

// isInDoubt reports whether any plan may have a Subscription that the survey does not show as its own.
func (p *pass) isInDoubt() bool {
	return len(p.survey.untraceable) > 0 || p.survey.doubt() != nil && !p.request.Force
}

// subscribeOne returns an error only when no further plan may be subscribed.
func (p *pass) subscribeOne(ctx context.Context, plan *plan, o offer) error {
	if p.planner().judge(plan).subscribing == mayBeHidden {
		p.survey.lookInHistory(ctx)
	}
	if p.request.DryRun {
		p.run.Changes = append(p.run.Changes, subscribeChange(plan, o.end))
		return nil
	}
	if p.planner().judge(plan).subscribing == mayBeHidden { // The history has not cleared the doubt.
		const detail = "it has the scheduling tag, and this role is shown no plan's Subscription at all, " +
			"so it may have one: " + beforeForcing
		p.notes[plan.id] = report.Uncovered.About(plan.subject(), detail).WithNext(forceCommand)
		return nil
	}
	claimed, err := p.claim(ctx, plan)
	if err != nil || !claimed {
		return err
	}
	return p.subscribeClaimed(ctx, plan, o)
}

func subscribeChange(plan *plan, end time.Time) report.Change {
	return report.Change{
		Action: report.Subscribe, Subject: plan.subject(), Resource: plan.ref(),
		Fields: []report.Field{{Name: "end", After: report.Time(end)}},
	}
}

func (p *pass) claim(ctx context.Context, plan *plan) (bool, error) {
	if p.request.Force {
		if err := p.renewer.Claims.Unclaim(ctx, plan.id); err != nil {
			return false, err
		}
	}
	// A claim settled since the listing began stands for a Subscription that the listing may have missed.
	claimed, err := p.renewer.Claims.Claim(ctx, plan.id, time.Since(p.survey.listingBegan)+time.Second)
	if err == nil && !claimed {
		const detail = "another subscribe is under way, or ended with its outcome unknown: " +
			"make sure that it has no Subscription before you force it"
		p.notes[plan.id] = report.Claimed.About(plan.subject(), detail)
	}
	return claimed, err
}

// subscribeClaimed ends with the claim released or settled, unless the outcome of the call is unknown.
func (p *pass) subscribeClaimed(ctx context.Context, plan *plan, o offer) error {
	// A shutdown must not come between a claim and its read-back.
	pastShutdown := context.WithoutCancel(ctx)
	unclaim := func() error { return p.renewer.Claims.Unclaim(pastShutdown, plan.id) }
	if isBare, err := p.isStillBare(ctx, plan); err != nil || !isBare {
		return errors.Join(err, unclaim())
	}
	intent := p.intent(subscribeChange(plan, o.end))
	errCall := p.renewer.FHIR.Call(ctx, plan.ref(), fhir.OpSubscribe, o.parameters, intent)
	if fhir.NotRun(errCall) {
		isPlansOwn := p.renewer.refusesOnePlan(ctx, errCall)
		if err := unclaim(); err != nil || !isPlansOwn {
			return errors.Join(errCall, err)
		}
		refused := report.Uncovered.About(plan.subject(), "the server refused to subscribe it: %v", errCall)
		p.notes[plan.id] = refused.WithNext(statusCommand)
		return nil
	}
	made, err := p.awaitSubscription(pastShutdown, plan)
	if err != nil {
		p.renewer.memory.unfound = plan.id
		return errors.Join(err, errCall)
	}
	if err := p.renewer.Claims.Settle(pastShutdown, []string{plan.id}); err != nil {
		return err
	}
	p.run.Changes = append(p.run.Changes, subscribeChange(plan, cmp.Or(made.end, o.end)))
	return nil
}

// isStillBare looks again just before the call, since Projo's own handler subscribes plans too.
func (p *pass) isStillBare(ctx context.Context, plan *plan) (bool, error) {
	entry, err := p.renewer.FHIR.Read(ctx, "CarePlan", plan.id)
	if fhir.Rejected(err) || fhir.Damaged(err) != "" {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if err := p.survey.catchUp(ctx); err != nil {
		return false, err
	}
	fresh := parsePlan(entry)
	isUnchanged := fresh.active && fresh.version == plan.version && fresh.tagged == plan.tagged
	return isUnchanged && !p.isInDoubt() && p.planner().judge(plan).subscribing != mustNotSubscribe, nil
}

// awaitSubscription reads until the plan shows a Subscription on the right queue.
func (p *pass) awaitSubscription(ctx context.Context, plan *plan) (subscription, error) {
	since := p.survey.serverNow.Add(-recent)
	for _, wait := range []time.Duration{0, 100 * time.Millisecond, 500 * time.Millisecond, 2 * time.Second} {
		time.Sleep(wait)
		if err := p.survey.listSubscriptionsSince(ctx, since); err != nil {
			return subscription{}, err
		}
		if working := p.planner().working(plan); len(working) > 0 {
			return working[0], nil
		}
	}
	const message = "no Subscription for it appeared on %s, so no further plan is subscribed: " +
		"check renew.parameters with operator doctor"
	return subscription{}, fmt.Errorf(message, p.renewer.Queue)
}
