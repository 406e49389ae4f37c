package duevents

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

const (
	// passEvery is the longest time between whole passes.
	passEvery = time.Hour
	// lateCommit is how far before the last listing a look starts, beyond the time that a new plan is given.
	lateCommit = time.Minute
)

// KeepUp is for the service. It makes a whole pass hourly, at each tick, and to subscribe. In between it only looks at
// what has changed, so that a plan that loses its Subscription is noticed without listing them all.
func (r *Renewer) KeepUp(ctx context.Context, req Request) report.Run {
	last, now := r.memory.last, r.Now()
	if last == nil || now.Sub(last.began) >= passEvery || !r.LastTick(now).Equal(r.memory.tick) {
		return r.startAfresh(ctx, req)
	}
	wasUnsupported := last.run.Coverage.Unsupported
	wasBlocked := last.run.Found(report.Untraceable)
	last.run = report.Start(report.JobRenew, req.DryRun)
	if wasUnsupported {
		last.reportUnsupported()
		return last.run.Finish(nil)
	}
	if err := last.look(ctx); err != nil {
		r.memory.last, r.memory.surveyed = nil, nil // The survey is only partly up to date.
		return last.run.Finish(err)
	}
	if req.Subscribe && last.hasNewCandidates() {
		return r.startAfresh(ctx, req)
	}
	last.reportCoverage()
	if wasBlocked {
		last.reportUntraceable()
	}
	return last.run.Finish(nil)
}

func (r *Renewer) startAfresh(ctx context.Context, req Request) report.Run {
	p, err := r.wholePass(ctx, req)
	if err == nil {
		p.leftBare = p.candidates()
		r.memory.last = p
	}
	return p.run.Finish(err)
}

// candidates returns the ids of the plans that may be subscribed.
func (p *pass) candidates() map[string]bool {
	ids := map[string]bool{}
	for _, plan := range subscribeCandidates(p.planner(), p.survey.plans) {
		ids[plan.id] = true
	}
	return ids
}

// hasNewCandidates passes over those that the whole pass could not subscribe.
func (p *pass) hasNewCandidates() bool {
	for id := range p.candidates() {
		if !p.leftBare[id] {
			return true
		}
	}
	return false
}

// look brings the survey up to date. It writes nothing.
func (p *pass) look(ctx context.Context) error {
	s := p.survey
	wasUncovered := p.uncovered()
	since := s.plansListed.Add(-lateCommit - p.renewer.Deadline)
	changed, err := s.findPlans(ctx, url.Values{"_lastUpdated": {"ge" + fhir.Instant(since)}}, nil)
	if err != nil {
		return fmt.Errorf("list changed CarePlans: %w", err)
	}
	added := s.updatePlans(changed.Items)
	if err := s.followSubscriptions(ctx, since); err != nil {
		return err
	}
	// Projo's own handler is given time to subscribe a new plan. The next look finds it again.
	isBare := func(plan *plan) bool { return len(plan.subs) == 0 }
	for _, plan := range added {
		if isBare(plan) && changed.Clock.Sub(plan.updated) < p.renewer.Deadline {
			plan.active = false
		}
	}
	// A plan that has become active again may have an old Subscription.
	if slices.ContainsFunc(added, func(plan *plan) bool { return plan.active && isBare(plan) }) {
		if err := s.listSubscriptions(ctx); err != nil {
			return err
		}
	}
	news := p.uncovered()
	maps.DeleteFunc(news, func(id string, _ bool) bool { return wasUncovered[id] })
	if err := s.dropEnded(ctx, slices.Sorted(maps.Keys(news))); err != nil {
		return err
	}
	s.plansListed = changed.Clock
	maps.DeleteFunc(p.notes, func(id string, _ report.Problem) bool { return p.hasChanged(id) })
	p.noteDisturbed()
	return nil
}

func (p *pass) uncovered() map[string]bool {
	planner, ids := p.planner(), map[string]bool{}
	for _, plan := range p.survey.plans {
		if plan.active && !planner.classify(plan).state.delivers() {
			ids[plan.id] = true
		}
	}
	return ids
}

// updatePlans returns the active ones that the survey did not have.
func (s *survey) updatePlans(changed []*plan) (added []*plan) {
	for _, fresh := range changed {
		known := s.byID[fresh.id]
		switch {
		case known != nil && known.active:
			fresh.subs = known.subs
			*known = *fresh
		case fresh.active:
			s.byID[fresh.id] = fresh
			s.plans = append(s.plans, fresh)
			added = append(added, fresh)
		}
	}
	return added
}

// followSubscriptions reads those that have changed. A count shows whether some were deleted, and the history which.
func (s *survey) followSubscriptions(ctx context.Context, since time.Time) error {
	const tries = 2 // One may be made between the listing and the count.
	for range tries {
		if err := s.listSubscriptionsSince(ctx, since); err != nil {
			return err
		}
		count, err := s.renewer.FHIR.Count(ctx, taskSubscriptions())
		if err != nil && !fhir.Rejected(err) {
			return fmt.Errorf("count due-event Subscriptions: %w", err)
		}
		if count != len(s.changed) {
			s.forgetDeleted(ctx, since)
		}
		if err == nil && count == len(s.changed) {
			return nil
		}
	}
	return s.listSubscriptions(ctx)
}

func (s *survey) forgetDeleted(ctx context.Context, since time.Time) {
	isGone := map[string]bool{}
	s.renewer.FHIR.SearchHistorySince(ctx, "Subscription", since, func(e fhir.Entry) bool {
		if _, hasLater := isGone[e.ID]; !hasLater {
			isGone[strings.Clone(e.ID)] = e.Gone()
		}
		return false
	})
	maps.DeleteFunc(s.changed, func(id string, _ time.Time) bool { return isGone[id] })
	s.untraceable = slices.DeleteFunc(s.untraceable, func(ref string) bool {
		return isGone[strings.TrimPrefix(ref, "Subscription/")]
	})
	for _, plan := range s.plans {
		plan.subs = slices.DeleteFunc(plan.subs, func(sub subscription) bool { return isGone[sub.id] })
	}
}

// dropEnded takes out the plans that are not active. It reads the given ones again, since a delete shows as no change.
func (s *survey) dropEnded(ctx context.Context, suspects []string) error {
	for batch := range slices.Chunk(suspects, fhir.IDsPerSearch) {
		found, err := s.findPlans(ctx, url.Values{"_id": {strings.Join(batch, ",")}}, nil)
		if err != nil {
			return fmt.Errorf("read CarePlans: %w", err)
		}
		for _, id := range batch {
			isFound := slices.ContainsFunc(found.Items, func(p *plan) bool { return p.id == id && p.active })
			s.byID[id].active = isFound || found.Doubt() != nil
		}
	}
	s.plans = slices.DeleteFunc(s.plans, func(plan *plan) bool { return !plan.active })
	return nil
}
