package duevents

import (
	"cmp"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// planner judges plans as of one moment. It does no I/O.
type planner struct {
	// now is the operator's time, and serverNow the server's when the Subscriptions were listed.
	now, serverNow time.Time
	// tick is the latest scheduled time, from which each plan is to be covered for a window.
	tick   time.Time
	window time.Duration
	// deadline is how long a Subscription may stay requested.
	deadline time.Duration
	// calls are this tick's renewals that the Subscriptions cannot show.
	calls map[string]call

	// quietFor is how long a plan must have been unchanged before it is subscribed.
	quietFor time.Duration
	// force is a person's word that a plan has no Subscription.
	force bool
	// seesSubscriptions says that the server has shown this role at least one plan's Subscription.
	seesSubscriptions bool
}

// call is a renewal that did not leave a Subscription with the end that was asked for.
type call struct {
	// grantedLess says that the server cut the end short. The plan is renewed again at retry.
	grantedLess bool
	retry       time.Time
	// foundNone says that the server answered that the plan has no Subscription.
	foundNone bool
}

// state is where a plan's due events stand.
type state int

const (
	covered state = iota
	expiring
	doubled
	// neverActive: its one Subscription has stayed requested.
	neverActive
	// misrouted: its Subscription delivers to another queue.
	misrouted
	// stopped: its Subscription is off or in error. stoppedAndEnded: and has since passed its end.
	stopped
	stoppedAndEnded
	// overdue: its Subscription is past its end and still on, so it may or may not deliver.
	overdue
	// lapsed: all its Subscriptions have run out.
	lapsed
	// unseen: it has the scheduling tag, and no Subscription that this role is shown.
	unseen
	unsubscribed
)

// delivers is true of a plan whose due events reach the queue.
func (s state) delivers() bool { return s == covered || s == expiring || s == doubled }

// isBare is true of a plan whose due events nothing delivers, and that nobody has stopped.
func (s state) isBare() bool { return s == lapsed || s == unseen || s == unsubscribed }

// subscribing says whether a plan may be subscribed.
type subscribing int

const (
	mustNotSubscribe subscribing = iota
	maySubscribe
	// mayBeHidden: all that is known fits a Subscription that exists and is not shown to this role.
	mayBeHidden
)

// verdict is a plan's state, and the steps that it needs.
type verdict struct {
	state state
	// basis is the Subscription on which the state rests. It is the zero value for a plan that has none.
	basis subscription
	// working are those that deliver, the one to keep first.
	working []subscription

	// duplicates are to be deleted, if a person asks for that.
	duplicates []subscription
	// renew says that the plan is due, and renewFrom is the end that it has now, if one can be seen.
	renew       bool
	renewFrom   time.Time
	subscribing subscribing
}

func (p planner) judge(plan *plan) verdict {
	v := p.classify(plan)
	if !slices.ContainsFunc(v.working, p.isActivating) && len(v.working) > 1 {
		v.duplicates = v.working[1:]
	}
	v.renewFrom, v.renew = p.renewal(plan, v)
	v.subscribing = p.subscribing(plan, v)
	return v
}

func (p planner) isActivating(s subscription) bool {
	return s.live().Activating(p.serverNow, p.deadline)
}

func (p planner) classify(plan *plan) verdict {
	if working := p.working(plan); len(working) > 0 {
		return verdict{state: p.stateOfWorking(working), basis: working[0], working: working}
	}
	// A person must decide about one that does not work, and has not simply run out.
	isObstacle := func(s subscription) bool { return !s.isOn() && !s.hasLapsed(p.now) }
	if i := slices.IndexFunc(plan.subs, isObstacle); i >= 0 {
		return verdict{state: p.stateOfObstacle(plan.subs[i]), basis: plan.subs[i]}
	}
	switch i := slices.IndexFunc(plan.subs, subscription.isOn); {
	case i >= 0:
		return verdict{state: overdue, basis: plan.subs[i]}
	case len(plan.subs) > 0:
		return verdict{state: lapsed, basis: plan.subs[0]}
	case plan.tagged:
		return verdict{state: unseen}
	}
	return verdict{state: unsubscribed}
}

// working returns the Subscriptions that deliver: active before requested, and then the one that ends last.
func (p planner) working(plan *plan) []subscription {
	working := slices.DeleteFunc(slices.Clone(plan.subs), func(s subscription) bool {
		return !s.isOn() || s.hasExpired(p.now)
	})
	never := p.now.AddDate(1000, 0, 0)
	slices.SortFunc(working, func(a, b subscription) int {
		return cmp.Or(
			cmp.Compare(a.status, b.status),
			cmp.Or(b.end, never).Compare(cmp.Or(a.end, never)),
			subscriptions.First(a.live(), b.live()),
		)
	})
	return working
}

// longestWarning is how long before its end a Subscription counts as expiring, unless the window is short.
const longestWarning = 3 * 24 * time.Hour

func (p planner) stateOfWorking(working []subscription) state {
	switch first := working[0]; {
	case len(working) > 1:
		return doubled
	case first.status == subscriptions.Requested && !p.isActivating(first):
		return neverActive
	case !first.end.IsZero() && first.end.Sub(p.now) < min(p.window/4, longestWarning):
		return expiring
	}
	return covered
}

func (p planner) stateOfObstacle(s subscription) state {
	switch {
	case s.elsewhere:
		return misrouted
	case s.hasExpired(p.now):
		return stoppedAndEnded
	}
	return stopped
}

func (p planner) renewal(plan *plan, v verdict) (from time.Time, due bool) {
	earlier, wasCalled := p.calls[plan.id]
	if wasCalled && (!earlier.grantedLess || p.now.Before(earlier.retry)) {
		return time.Time{}, false
	}
	switch end := v.basis.end; {
	case len(v.working) > 0:
		// Half the window is for a schedule whose ticks are further apart than the window is long.
		isShort := end.Before(p.tick.Add(p.window)) || end.Before(p.now.Add(p.window/2))
		return end, !end.IsZero() && isShort
	case v.state == overdue: // It is still on, so renewing it starts nothing.
		return end, true
	}
	// This role may not be shown a Subscription that exists. One that works for another queue says nothing
	// against that.
	speaksAgainst := func(s subscription) bool { return !s.elsewhere || !s.isActive() }
	return time.Time{}, plan.tagged && !slices.ContainsFunc(plan.subs, speaksAgainst)
}

func (p planner) subscribing(plan *plan, v verdict) subscribing {
	allHaveEnded := !slices.ContainsFunc(plan.subs, func(s subscription) bool { return !s.hasExpired(p.now) })
	isEligible := v.state.isBare() || p.force && allHaveEnded
	isQuiet := p.quietFor == 0 || p.now.Sub(plan.updated) >= p.quietFor
	switch {
	case !isEligible || !isQuiet:
		return mustNotSubscribe
	case plan.tagged && !p.seesSubscriptions && !p.calls[plan.id].foundNone && !p.force:
		return mayBeHidden
	}
	return maySubscribe
}
