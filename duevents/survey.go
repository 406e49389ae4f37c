package duevents

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// plan is an active CarePlan and the Subscriptions that name it.
type plan struct {
	id      string
	version string
	updated time.Time
	tagged  bool
	subs    []subscription
}

// subscription is the little that is kept of a Task Subscription, of which there may be 100,000.
type subscription struct {
	id, version, status string
	updated, end        time.Time
	// elsewhere says that it delivers to another endpoint than the due events' queue.
	elsewhere bool
}

func (s subscription) ref() string { return "Subscription/" + s.id }

func (s subscription) live() subscriptions.Live {
	return subscriptions.Live{ID: s.id, Status: s.status, Updated: s.updated}
}

func (s subscription) expired(now time.Time) bool { return !s.end.IsZero() && !s.end.After(now) }

// lapsed is true of one that ran out by itself. One that was switched off before its end was stopped on purpose, and
// stays so when that end has passed.
func (s subscription) lapsed(now time.Time) bool {
	stopped := s.status == subscriptions.Off && s.updated.Before(s.end.Add(-time.Minute))
	return s.expired(now) && !stopped
}

func (s subscription) switchedOn() bool {
	return !s.elsewhere && (s.status == subscriptions.Active || s.status == subscriptions.Requested)
}

func (p *plan) ref() string { return "CarePlan/" + p.id }

// delivering returns the plan's working Subscriptions, the one to keep first: active, and ending last.
func (p *plan) delivering(now time.Time) []subscription {
	subs := slices.DeleteFunc(
		slices.Clone(p.subs),
		func(s subscription) bool { return !s.switchedOn() || s.expired(now) },
	)
	never := now.AddDate(1000, 0, 0)
	slices.SortFunc(subs, func(a, b subscription) int {
		return cmp.Or(
			cmp.Compare(a.status, b.status),
			cmp.Or(b.end, never).Compare(cmp.Or(a.end, never)),
			subscriptions.First(a.live(), b.live()),
		)
	})
	return subs
}

// obstacle returns a Subscription that is not working and has not lapsed. A person must decide about such a one.
func (p *plan) obstacle(now time.Time) (subscription, bool) {
	if i := slices.IndexFunc(p.subs, func(s subscription) bool { return !s.switchedOn() && !s.lapsed(now) }); i >= 0 {
		return p.subs[i], true
	}
	return subscription{}, false
}

// bare reports whether the plan has no Subscription, or only ones that have lapsed and deliver nothing.
func (p *plan) bare(now time.Time) bool {
	return !slices.ContainsFunc(p.subs, func(s subscription) bool { return !s.lapsed(now) || s.switchedOn() })
}

// survey is one reading of the active plans and their Subscriptions.
type survey struct {
	plans []*plan
	byID  map[string]*plan
	// untraceable lists the Task Subscriptions on the queue that name no single plan.
	untraceable []string
	// seesSubscriptions says that the server has shown at least one per-plan Subscription.
	seesSubscriptions bool
	// began is our time before the Subscriptions were listed, and clock the server's.
	began, clock time.Time
	// changed holds, by id, when each Subscription that has been listed last changed.
	changed map[string]time.Time
	// damaged has the id, or "", of each active plan that the server cannot load.
	damaged []string
	// plansDoubt and subscriptionsDoubt say why a listing may not be whole.
	plansDoubt, subscriptionsDoubt error
}

// doubt is why no plan may be subscribed, and no Subscription deleted.
func (s *survey) doubt() error { return cmp.Or(s.subscriptionsDoubt, s.plansDoubt) }

func parsePlan(e fhir.Entry) (p *plan, active bool) {
	meta := gjson.Get(e.JSON, "meta")
	return &plan{
		id: e.ID, version: strings.Clone(e.Version), updated: e.Updated,
		tagged: slices.ContainsFunc(meta.Get("tag").Array(), func(tag gjson.Result) bool {
			return tag.Get("system").Str == subscriptions.SchedulingSystem &&
				tag.Get("code").Str == subscriptions.SchedulingCode
		}),
	}, gjson.Get(e.JSON, "status").Str == "active"
}

// survey lists the plans first, so that no plan is listed without a Subscription that it already had.
func (r *Renewer) survey(ctx context.Context, only []string) (*survey, error) {
	q := fhir.Query{Type: "CarePlan", Params: url.Values{"status": {"active"}, "_elements": {"status"}}}
	listing, err := fhir.List(ctx, r.FHIR, q, func(e fhir.Entry) (*plan, error) {
		if p, active := parsePlan(e); active {
			return p, nil
		}
		return nil, nil // It has ended since the server chose it.
	}, r.progress("listing plans", -1))
	if err != nil {
		return nil, fmt.Errorf("list active CarePlans: %w", err)
	}
	s := &survey{
		plans: slices.DeleteFunc(listing.Items, func(p *plan) bool { return p == nil }), byID: map[string]*plan{},
		damaged: listing.Damaged, plansDoubt: listing.Shortfall,
	}
	for _, id := range s.damaged {
		if id != "" {
			s.byID[id] = &plan{id: id} // Its Subscription is traced to it, and left alone.
		}
	}
	for _, p := range s.plans {
		s.byID[p.id] = p
	}
	if len(only) > 0 {
		if err := r.narrow(ctx, s, only); err != nil {
			return nil, err
		}
	}
	return s, r.readSubscriptions(ctx, s, time.Time{})
}

// narrow keeps the plans that a person has named. It reads those that were not listed, so the listing may be short.
func (r *Renewer) narrow(ctx context.Context, s *survey, ids []string) error {
	var named []*plan
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		if s.byID[id] == nil || slices.Contains(s.damaged, id) {
			entry, err := r.FHIR.Read(ctx, "CarePlan", id)
			if err != nil {
				return err
			}
			p, active := parsePlan(entry)
			if !active {
				return fmt.Errorf("CarePlan/%s is not an active plan", id)
			}
			s.byID[id] = p
		}
		named = append(named, s.byID[id])
	}
	s.plans, s.damaged, s.plansDoubt = named, nil, nil
	return nil
}

// taskSubscriptions finds those that may send Tasks: all of them, or those changed since a time.
func taskSubscriptions(since time.Time) fhir.Query {
	q := fhir.Query{Type: "Subscription", Params: subscriptions.Selecting("Task"), Diagnostics: fhir.QuoteDiagnostics}
	if !since.IsZero() {
		q.Params.Set("_lastUpdated", "ge"+fhir.Instant(since))
	}
	return q
}

// traced is a Subscription and the plan that it is for.
type traced struct {
	subscription
	// plan is nil if the one that it names is not active.
	plan     *plan
	namesOne bool
}

// trace keeps nothing that shares memory with the page.
func (r *Renewer) trace(s *survey, e fhir.Entry) (traced, error) {
	l, err := subscriptions.ParseLive(e.JSON)
	c, _ := subscriptions.ParseCriteria(l.Criteria)
	t := traced{subscription: subscription{
		id: e.ID, version: strings.Clone(l.Version), status: strings.Clone(l.Status), updated: l.Updated, end: l.End,
		elsewhere: !c.Selects("Task") || l.Channel.Queue() != r.Queue,
	}}
	plans := c.Plans(func(id string) bool { return s.byID[id] != nil })
	if c.Selects("Task") && len(plans) == 1 {
		t.plan, t.namesOne = s.byID[plans[0]], true
	}
	return t, err
}

// readSubscriptions brings the survey up to date with those changed since a time, or reads them all anew.
func (r *Renewer) readSubscriptions(ctx context.Context, s *survey, since time.Time) error {
	began := time.Now()
	var progress func(int)
	if since.IsZero() {
		progress = r.progress("listing Subscriptions", -1)
	}
	listing, err := fhir.List(
		ctx,
		r.FHIR,
		taskSubscriptions(since),
		func(e fhir.Entry) (traced, error) { return r.trace(s, e) },
		progress,
	)
	if err != nil {
		return fmt.Errorf("list due-event Subscriptions: %w", err)
	}
	if since.IsZero() {
		s.began, s.untraceable, s.subscriptionsDoubt, s.changed = began, nil, nil, map[string]time.Time{}
		for _, p := range s.byID {
			p.subs = nil
		}
	}
	s.clock, s.subscriptionsDoubt = listing.Clock, cmp.Or(s.subscriptionsDoubt, listing.Doubt())
	for _, t := range listing.Items {
		s.changed[t.id] = t.updated
		if !t.namesOne {
			if !t.elsewhere && !t.expired(r.Now()) && !slices.Contains(s.untraceable, t.ref()) {
				s.untraceable = append(s.untraceable, t.ref())
			}
			continue
		}
		s.seesSubscriptions = s.seesSubscriptions || !t.elsewhere
		if p := t.plan; p != nil {
			p.subs = append(
				slices.DeleteFunc(p.subs, func(old subscription) bool { return old.id == t.id }),
				t.subscription,
			)
		}
	}
	return nil
}

const (
	// recent is how far before the last listing a partial one starts.
	recent = 2 * time.Second
	// slowestCommit is how long before it shows a Subscription may be dated. HAPI dates it when its transaction begins.
	slowestCommit = time.Hour
)

// catchUp adds the Subscriptions that have appeared since the last listing, however slow their commit was. It lists the
// latest, and proves by count that there is no other, so that a run that subscribes many plans stays linear.
func (r *Renewer) catchUp(ctx context.Context, s *survey) error {
	from := s.clock.Add(-slowestCommit).Truncate(time.Millisecond)
	if err := r.readSubscriptions(ctx, s, s.clock.Add(-recent)); err != nil {
		return err
	}
	known := 0
	for _, changed := range s.changed {
		if !changed.Before(from) {
			known++
		}
	}
	switch count, err := r.FHIR.Count(ctx, taskSubscriptions(from)); {
	case err != nil || count < 0:
		return r.readSubscriptions(ctx, s, from)
	case count != known:
		return r.readSubscriptions(ctx, s, time.Time{})
	}
	return nil
}
