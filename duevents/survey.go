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
	subs := slices.DeleteFunc(slices.Clone(p.subs), func(s subscription) bool { return !s.switchedOn() || s.expired(now) })
	never := now.AddDate(1000, 0, 0)
	slices.SortFunc(subs, func(a, b subscription) int {
		return cmp.Or(cmp.Compare(a.status, b.status), cmp.Or(b.end, never).Compare(cmp.Or(a.end, never)), subscriptions.First(a.live(), b.live()))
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
}

func parsePlan(e fhir.Entry) (p *plan, active bool) {
	meta := gjson.Get(e.JSON, "meta")
	return &plan{
		id: e.ID, version: strings.Clone(e.Version), updated: e.Updated,
		tagged: slices.ContainsFunc(meta.Get("tag").Array(), func(tag gjson.Result) bool {
			return tag.Get("system").Str == subscriptions.SchedulingSystem && tag.Get("code").Str == subscriptions.SchedulingCode
		}),
	}, gjson.Get(e.JSON, "status").Str == "active"
}

// survey lists the plans first, so that no plan is listed without a Subscription that it already had.
func (r *Renewer) survey(ctx context.Context, only []string) (*survey, error) {
	q := fhir.Query{Type: "CarePlan", Params: url.Values{"status": {"active"}, "_elements": {"status"}}}
	plans, _, err := fhir.List(ctx, r.FHIR, q, func(e fhir.Entry) (*plan, error) {
		p, active := parsePlan(e)
		if !active {
			return nil, fmt.Errorf("asked for active plans, the server returned %s, which is not", p.ref())
		}
		return p, nil
	}, r.progress("listing plans", -1))
	if err != nil {
		return nil, fmt.Errorf("list active CarePlans: %w", err)
	}
	s := &survey{plans: plans, byID: make(map[string]*plan, len(plans))}
	for _, p := range plans {
		s.byID[p.id] = p
	}
	if len(only) > 0 {
		s.plans = nil
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(only))) {
		if s.byID[id] == nil {
			return nil, fmt.Errorf("CarePlan/%s is not an active plan", id)
		}
		s.plans = append(s.plans, s.byID[id])
	}
	return s, r.readSubscriptions(ctx, s, time.Time{})
}

// readSubscriptions brings the survey up to date with those changed since a time, or reads them all anew.
func (r *Renewer) readSubscriptions(ctx context.Context, s *survey, since time.Time) error {
	type traced struct {
		subscription
		// plan is nil if the one that it names is not active.
		plan     *plan
		namesOne bool
	}
	began, q, progress := time.Now(), fhir.Query{Type: "Subscription", Params: url.Values{"criteria": {"Task"}}, Plain: true}, r.progress("listing Subscriptions", -1)
	if !since.IsZero() {
		q.Params.Set("_lastUpdated", "ge"+fhir.Instant(since))
		progress = nil
	}
	endpoint := subscriptions.QueueChannel(r.Queue).Endpoint
	found, clock, err := fhir.List(ctx, r.FHIR, q, func(e fhir.Entry) (traced, error) {
		l, err := subscriptions.ParseLive(e.JSON)
		c, _ := subscriptions.ParseCriteria(l.Criteria)
		if err != nil || c.Type != "Task" {
			return traced{subscription: subscription{elsewhere: true}}, err
		}
		// Nothing that is kept may share memory with the page.
		plans := c.Plans(func(id string) bool { return s.byID[id] != nil })
		t := traced{subscription{e.ID, strings.Clone(l.Version), strings.Clone(l.Status), l.Updated, l.End, l.Channel.Endpoint != endpoint}, nil, len(plans) == 1}
		if t.namesOne {
			t.plan = s.byID[plans[0]]
		}
		return t, nil
	}, progress)
	if err != nil {
		return fmt.Errorf("list due-event Subscriptions: %w", err)
	}
	if s.clock = clock; since.IsZero() {
		s.began, s.untraceable = began, nil
		for _, p := range s.byID {
			p.subs = nil
		}
	}
	for _, t := range found {
		if !t.namesOne {
			if !t.elsewhere && !t.expired(r.Now()) && !slices.Contains(s.untraceable, t.ref()) {
				s.untraceable = append(s.untraceable, t.ref())
			}
			continue
		}
		s.seesSubscriptions = s.seesSubscriptions || !t.elsewhere
		if p := t.plan; p != nil {
			p.subs = append(slices.DeleteFunc(p.subs, func(old subscription) bool { return old.id == t.id }), t.subscription)
		}
	}
	return nil
}
