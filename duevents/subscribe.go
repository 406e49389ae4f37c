package duevents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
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

func (p *pass) subscribe(ctx context.Context) error {
	now := p.Now()
	var bare []*plan
	var covered []string
	for _, plan := range p.plans {
		if len(plan.delivering(now)) > 0 {
			covered = append(covered, plan.id)
		} else if p.eligible(plan) && (now.Sub(plan.updated) >= p.Settled || p.Settled == 0) {
			bare = append(bare, plan)
		}
	}
	if !p.DryRun {
		if err := p.Claims.Settle(ctx, covered); err != nil {
			return fmt.Errorf("subscribing needs the database: %w", err)
		}
	}
	if plan := p.byID[p.unfound]; plan != nil && len(plan.delivering(now)) == 0 {
		p.note(
			plan,
			report.Claimed,
			"it was subscribed and no Subscription appeared, so no other plan is subscribed: check renew.parameters, "+
				"and make sure that it has none before you force it",
			"operator renew --subscribe --force "+plan.ref(),
		)
		return nil
	}
	if p.unfound = ""; len(bare) == 0 {
		return nil
	}
	// Those without the tag go first: reading one back shows that this role sees per-plan Subscriptions.
	bare = slices.Concat(
		slices.DeleteFunc(slices.Clone(bare), func(plan *plan) bool { return plan.tagged }),
		slices.DeleteFunc(bare, func(plan *plan) bool { return !plan.tagged }))
	end := now.Add(p.Window).Truncate(time.Second)
	parameters, err := p.Parameters(ctx, fhir.OpSubscribe, end)
	if err != nil {
		return err
	}
	progress, lookedInHistory := p.progress("subscribing", len(bare)), false
	for i, plan := range bare {
		if len(p.untraceable) > 0 {
			p.flag(
				report.Untraceable,
				report.OfResource(p.untraceable[0]),
				fmt.Sprintf(
					"nothing is subscribed while %s on %s cannot be traced to a plan",
					report.Count(len(p.untraceable), "Task Subscription"),
					p.Queue,
				),
				"operator doctor",
			)
			return nil
		}
		if p.doubt() != nil && !p.Force {
			return nil
		}
		if p.mayBeHidden(plan) && !lookedInHistory {
			p.seesSubscriptions, lookedInHistory = p.historyShowsSubscriptions(ctx), true
		}
		change := report.Change{
			Action:   report.Subscribe,
			Subject:  report.OfResource(plan.ref()),
			Resource: plan.ref(),
			Fields:   []report.Field{{Name: "end", After: report.Time(end)}},
		}
		switch {
		case p.DryRun:
			p.run.Changes = append(p.run.Changes, change)
		case p.mayBeHidden(plan):
			p.note(
				plan,
				report.Uncovered,
				"it has the scheduling tag, and this role is shown no plan's Subscription at all, so it may have one: "+
					"make sure that it has none before you force it",
				"operator renew --subscribe --force "+plan.ref(),
			)
		default:
			call := func() error {
				return p.FHIR.Call(
					ctx,
					plan.ref(),
					fhir.OpSubscribe,
					parameters,
					fhir.Intent{Reason: p.Reason, Change: change},
				)
			}
			if made, err := p.subscribeOne(ctx, plan, call); err != nil {
				return fmt.Errorf("subscribe %s: %w", plan.ref(), err)
			} else if made {
				change.Fields = []report.Field{
					{Name: "end", After: report.Time(cmp.Or(plan.delivering(now)[0].end, end))},
				}
				p.run.Changes = append(p.run.Changes, change)
			}
		}
		progress(i + 1)
	}
	return nil
}

// eligible is true of a plan that is bare. A person may also force one whose Subscriptions are all past their end.
func (p *pass) eligible(plan *plan) bool {
	now := p.Now()
	return plan.bare(now) ||
		p.Force && !slices.ContainsFunc(plan.subs, func(s subscription) bool { return !s.expired(now) })
}

// mayBeHidden is true when all that is known fits a Subscription that exists and is not shown to this role.
func (p *pass) mayBeHidden(plan *plan) bool {
	return plan.tagged && !p.seesSubscriptions && !p.calls[plan.id].missing && !p.Force
}

// historyShowsSubscriptions looks for a per-plan Subscription that once existed, as after all of them have expired.
func (p *pass) historyShowsSubscriptions(ctx context.Context) bool {
	return p.FHIR.SearchHistory(ctx, "Subscription", func(e fhir.Entry) bool {
		live, err := subscriptions.ParseLive(e.JSON)
		return err == nil && live.IsForOnePlan()
	}) == fhir.InHistory
}

// subscribeOne returns an error only when no further plan may be subscribed.
func (p *pass) subscribeOne(ctx context.Context, plan *plan, call func() error) (made bool, err error) {
	if claimed, err := p.claim(ctx, plan); err != nil || !claimed {
		return false, err
	}
	// A shutdown must not come between a claim and its read-back.
	steady := context.WithoutCancel(ctx)
	if wanted, err := p.stillBare(ctx, plan); err != nil || !wanted {
		return false, errors.Join(err, p.Claims.Unclaim(steady, plan.id))
	}
	callErr := call()
	if fhir.NotRun(callErr) {
		if err := p.Claims.Unclaim(
			steady,
			plan.id,
		); err != nil || p.lacksOperation(ctx, callErr) ||
			!fhir.Rejected(callErr) {
			return false, errors.Join(callErr, err)
		}
		p.note(
			plan,
			report.Uncovered,
			"the server refused to subscribe it: "+callErr.Error(),
			"operator status "+plan.ref(),
		)
		return false, nil
	}
	if err := p.awaitSubscription(steady, plan); err != nil {
		p.unfound = plan.id
		return false, errors.Join(err, callErr)
	}
	return true, p.Claims.Settle(steady, []string{plan.id})
}

func (p *pass) claim(ctx context.Context, plan *plan) (bool, error) {
	if p.Force {
		if err := p.Claims.Unclaim(ctx, plan.id); err != nil {
			return false, err
		}
	}
	// A claim settled since the listing began stands for a Subscription that the listing may have missed.
	claimed, err := p.Claims.Claim(ctx, plan.id, time.Since(p.began)+time.Second)
	if err == nil && !claimed {
		p.note(
			plan,
			report.Claimed,
			"another subscribe is under way, or ended with its outcome unknown: make sure that it has no Subscription before you force it",
			"operator renew --subscribe --force "+plan.ref(),
		)
	}
	return claimed, err
}

// stillBare looks again just before the call, since Projo's own handler subscribes plans too.
func (p *pass) stillBare(ctx context.Context, plan *plan) (bool, error) {
	entry, err := p.FHIR.Read(ctx, "CarePlan", plan.id)
	if fhir.Rejected(err) || fhir.Damaged(err) != "" {
		return false, nil
	}
	if err == nil {
		err = p.catchUp(ctx, p.survey)
	}
	now, active := parsePlan(entry)
	unchanged := active && now.version == plan.version && now.tagged == plan.tagged
	undoubted := len(p.untraceable) == 0 && (p.doubt() == nil || p.Force)
	return unchanged && undoubted && p.eligible(plan), err
}

// awaitSubscription reads until the plan shows a Subscription on the right queue.
func (p *pass) awaitSubscription(ctx context.Context, plan *plan) error {
	since := p.clock.Add(-recent)
	for _, wait := range []time.Duration{0, 100 * time.Millisecond, 500 * time.Millisecond, 2 * time.Second} {
		time.Sleep(wait)
		if err := p.readSubscriptions(ctx, p.survey, since); err != nil {
			return err
		}
		if len(plan.delivering(p.Now())) > 0 {
			return nil
		}
	}
	return fmt.Errorf(
		"no Subscription for it appeared on %s, so no further plan is subscribed: check renew.parameters with operator doctor",
		p.Queue,
	)
}
