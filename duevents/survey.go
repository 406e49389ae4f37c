package duevents

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// survey is what has been read of the active plans and their Subscriptions.
type survey struct {
	renewer *Renewer

	// plans are those that the pass is about, and byID all that are known.
	plans []*plan
	byID  map[string]*plan
	// damaged has the id, or "", of each active plan that the server cannot load.
	damaged []string
	// untraceable lists the Task Subscriptions on the queue that name no single plan.
	untraceable []string
	// seesSubscriptions says that the server has shown at least one plan's Subscription.
	seesSubscriptions, lookedInHistory bool
	// changed holds, by id, when each Subscription that has been listed last changed.
	changed map[string]time.Time

	// listingBegan is our time before all Subscriptions were last listed.
	listingBegan time.Time
	// serverNow is the server's time at the last listing of any.
	serverNow time.Time
	// plansListed is the server's time at the last listing of plans.
	plansListed time.Time
	// plansDoubt and subscriptionsDoubt say why a listing may not be whole.
	plansDoubt, subscriptionsDoubt error
}

// doubt is why no plan may be subscribed, and no Subscription deleted.
func (s *survey) doubt() error { return cmp.Or(s.subscriptionsDoubt, s.plansDoubt) }

// takeSurvey lists the plans first, so that no plan is listed without a Subscription that it already had.
func (r *Renewer) takeSurvey(ctx context.Context, only []string) (*survey, error) {
	s := &survey{renewer: r, byID: map[string]*plan{}}
	if err := s.listPlans(ctx); err != nil {
		return nil, fmt.Errorf("list active CarePlans: %w", err)
	}
	if len(only) > 0 {
		if err := s.narrow(ctx, only); err != nil {
			return nil, err
		}
	}
	return s, s.listSubscriptions(ctx)
}

// surveyOf reads some plans, active or not, and their Subscriptions.
func (r *Renewer) surveyOf(ctx context.Context, ids []string) (*survey, error) {
	s := &survey{renewer: r, byID: map[string]*plan{}}
	for _, id := range ids {
		entry, err := r.FHIR.Read(ctx, "CarePlan", id)
		if err != nil {
			return nil, err
		}
		s.byID[id] = parsePlan(entry)
		s.plans = append(s.plans, s.byID[id])
	}
	return s, s.listSubscriptions(ctx)
}

func (s *survey) findPlans(ctx context.Context, params url.Values, progress func(int)) (fhir.Listing[*plan], error) {
	params.Set("_elements", "status")
	parse := func(e fhir.Entry) (*plan, error) { return parsePlan(e), nil }
	return fhir.List(ctx, s.renewer.FHIR, fhir.Query{Type: "CarePlan", Params: params}, parse, progress)
}

func (s *survey) listPlans(ctx context.Context) error {
	listing, err := s.findPlans(ctx, url.Values{"status": {"active"}}, s.renewer.progress("listing plans", -1))
	if err != nil {
		return err
	}
	// A plan may end between the server's choosing it and loading it.
	s.plans = slices.DeleteFunc(listing.Items, func(p *plan) bool { return !p.active })
	s.damaged, s.plansDoubt = listing.Damaged, listing.Shortfall
	s.plansListed = listing.Clock
	for _, id := range s.damaged {
		if id != "" {
			s.byID[id] = &plan{id: id} // Its Subscription is traced to it, and left alone.
		}
	}
	for _, p := range s.plans {
		s.byID[p.id] = p
	}
	return nil
}

// narrow keeps the plans that a person has named. It reads those that were not listed, so the listing may be short.
func (s *survey) narrow(ctx context.Context, ids []string) error {
	var named []*plan
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		if s.byID[id] == nil || slices.Contains(s.damaged, id) {
			entry, err := s.renewer.FHIR.Read(ctx, "CarePlan", id)
			if err != nil {
				return err
			}
			s.byID[id] = parsePlan(entry)
		}
		if !s.byID[id].active {
			return fmt.Errorf("CarePlan/%s is not an active plan", id)
		}
		named = append(named, s.byID[id])
	}
	s.plans = named
	s.damaged, s.plansDoubt = nil, nil
	return nil
}

// listSubscriptions reads them all anew.
func (s *survey) listSubscriptions(ctx context.Context) error {
	began := time.Now()
	listing, err := s.list(ctx, taskSubscriptions(), s.renewer.progress("listing Subscriptions", -1))
	if err != nil {
		return err
	}
	s.listingBegan = began
	s.untraceable, s.subscriptionsDoubt = nil, nil
	s.changed = map[string]time.Time{}
	for _, p := range s.byID {
		p.subs = nil
	}
	s.add(listing)
	return nil
}

// listSubscriptionsSince adds those that have changed since a time.
func (s *survey) listSubscriptionsSince(ctx context.Context, since time.Time) error {
	listing, err := s.list(ctx, taskSubscriptionsSince(since), nil)
	if err != nil {
		return err
	}
	s.add(listing)
	return nil
}

const (
	// recent is how far before the last listing a partial one starts.
	recent = 2 * time.Second
	// slowestCommit is how long before it shows a Subscription may be dated: HAPI dates it when its transaction begins.
	slowestCommit = time.Hour
)

// catchUp adds the Subscriptions that have appeared since the last listing, however slow their commit was. It lists the
// latest, and proves by count that there is no other, so that a run that subscribes many plans stays linear.
func (s *survey) catchUp(ctx context.Context) error {
	from := s.serverNow.Add(-slowestCommit).Truncate(time.Millisecond)
	if err := s.listSubscriptionsSince(ctx, s.serverNow.Add(-recent)); err != nil {
		return err
	}
	known := 0
	for _, changed := range s.changed {
		if !changed.Before(from) {
			known++
		}
	}
	switch count, err := s.renewer.FHIR.Count(ctx, taskSubscriptionsSince(from)); {
	case err != nil || count < 0:
		return s.listSubscriptionsSince(ctx, from)
	case count != known:
		return s.listSubscriptions(ctx)
	}
	return nil
}

// lookInHistory looks, once, for a plan's Subscription that used to exist, as after all of them have expired.
func (s *survey) lookInHistory(ctx context.Context) {
	if s.lookedInHistory {
		return
	}
	answer := s.renewer.FHIR.SearchHistory(ctx, "Subscription", func(e fhir.Entry) bool {
		live, err := subscriptions.ParseLive(e.JSON)
		return err == nil && live.IsForOnePlan()
	})
	s.lookedInHistory = true
	s.seesSubscriptions = answer == fhir.InHistory
}

// taskSubscriptions finds those that may send Tasks.
func taskSubscriptions() fhir.Query {
	return fhir.Query{Type: "Subscription", Params: subscriptions.Selecting("Task"), Diagnostics: fhir.QuoteDiagnostics}
}

func taskSubscriptionsSince(since time.Time) fhir.Query {
	q := taskSubscriptions()
	q.Params.Set("_lastUpdated", "ge"+fhir.Instant(since))
	return q
}

// traced is a Subscription and the plan that it is for.
type traced struct {
	sub subscription
	// namesOne says that its criteria name just one plan. That is nil if it is not active.
	namesOne bool
	plan     *plan
}

func (s *survey) list(ctx context.Context, q fhir.Query, progress func(int)) (fhir.Listing[traced], error) {
	listing, err := fhir.List(ctx, s.renewer.FHIR, q, s.trace, progress)
	if err != nil {
		return listing, fmt.Errorf("list due-event Subscriptions: %w", err)
	}
	return listing, nil
}

// trace keeps nothing that shares memory with the page.
func (s *survey) trace(e fhir.Entry) (traced, error) {
	live, err := subscriptions.ParseLive(e.JSON)
	criteria, _ := subscriptions.ParseCriteria(live.Criteria)
	t := traced{sub: subscription{
		id: e.ID, version: strings.Clone(live.Version), status: strings.Clone(live.Status),
		updated: live.Updated, end: live.End, form: unique.Make(Form(criteria)),
		elsewhere: !criteria.Selects("Task") || live.Channel.Queue() != s.renewer.Queue,
	}}
	plans := criteria.Plans(func(id string) bool { return s.byID[id] != nil })
	if criteria.Selects("Task") && len(plans) == 1 {
		t.namesOne, t.plan = true, s.byID[plans[0]]
	}
	return t, err
}

func (s *survey) add(listing fhir.Listing[traced]) {
	s.serverNow = listing.Clock
	s.subscriptionsDoubt = cmp.Or(s.subscriptionsDoubt, listing.Doubt())
	for _, t := range listing.Items {
		s.changed[t.sub.id] = t.sub.updated
		if t.namesOne {
			s.addToPlan(t)
			continue
		}
		mayCoverAny := !t.sub.elsewhere && !t.sub.hasExpired(s.renewer.Now())
		if mayCoverAny && !slices.Contains(s.untraceable, t.sub.ref()) {
			s.untraceable = append(s.untraceable, t.sub.ref())
		}
	}
}

func (s *survey) addToPlan(t traced) {
	if !t.sub.elsewhere {
		s.seesSubscriptions = true
	}
	if t.plan == nil {
		return
	}
	t.plan.subs = slices.DeleteFunc(t.plan.subs, func(old subscription) bool { return old.id == t.sub.id })
	t.plan.subs = append(t.plan.subs, t.sub)
}
