package duevents

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

const day = 24 * time.Hour

var noon = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)

// sub is a Subscription that last changed ten days ago, and ends so long after noon.
func sub(id, status string, left time.Duration) subscription {
	return subscription{id: id, status: status, updated: noon.Add(-10 * day), end: noon.Add(left)}
}

func with(s subscription, edit func(*subscription)) subscription {
	edit(&s)
	return s
}

func steps(v verdict) string {
	var words []string
	for _, duplicate := range v.duplicates {
		words = append(words, "delete "+duplicate.id)
	}
	if v.renew {
		words = append(words, "renew")
	}
	switch v.subscribing {
	case maySubscribe:
		words = append(words, "subscribe")
	case mayBeHidden:
		words = append(words, "ask")
	case mustNotSubscribe:
	}
	return strings.Join(words, ", ")
}

func TestEachPlansStateAndSteps(t *testing.T) {
	justNow := func(s *subscription) { s.updated = noon }
	elsewhere := func(s *subscription) { s.elsewhere = true }
	force := func(p *planner) { p.force = true }
	blind := func(p *planner) { p.seesSubscriptions = false }
	called := func(c call) func(*planner) {
		return func(p *planner) { p.calls = map[string]call{"p": c} }
	}
	for name, c := range map[string]struct {
		subs   []subscription
		tagged bool
		given  func(*planner)
		state  state
		steps  string
	}{
		"renewed at this tick":     {subs: []subscription{sub("1", "active", 30*day-time.Hour)}, state: covered},
		"renewed at the last tick": {subs: []subscription{sub("1", "active", 29*day)}, state: covered, steps: "renew"},
		"never ending":             {subs: []subscription{{id: "1", status: "active"}}, state: covered},
		"ending in two days":       {subs: []subscription{sub("1", "active", 2*day)}, state: expiring, steps: "renew"},
		"with half of a short window left": {
			subs: []subscription{sub("1", "active", 3*time.Hour)}, state: covered, steps: "renew",
			given: func(p *planner) { p.window = 8 * time.Hour },
		},
		"cut short, before the retry": {
			subs: []subscription{sub("1", "active", 9*day)}, state: covered,
			given: called(call{grantedLess: true, retry: noon.Add(day)}),
		},
		"cut short, after it": {
			subs: []subscription{sub("1", "active", 9*day)}, state: covered, steps: "renew",
			given: called(call{grantedLess: true, retry: noon}),
		},

		"being activated": {subs: []subscription{with(sub("1", "requested", 31*day), justNow)}, state: covered},
		"never activated": {subs: []subscription{sub("1", "requested", 31*day)}, state: neverActive},
		"three that work": {
			subs: []subscription{
				sub("1", "active", 31*day), sub("2", "active", 33*day), sub("3", "requested", 40*day),
			},
			state: doubled, steps: "delete 1, delete 3",
		},
		"a duplicate that is being activated": {
			subs:  []subscription{sub("1", "active", 31*day), with(sub("2", "requested", 33*day), justNow)},
			state: doubled,
		},

		"off":          {subs: []subscription{sub("1", "off", day)}, tagged: true, state: stopped},
		"in error":     {subs: []subscription{sub("1", "error", day)}, state: stopped},
		"off, forced":  {subs: []subscription{sub("1", "off", day)}, given: force, state: stopped},
		"off and over": {subs: []subscription{sub("1", "off", -day)}, tagged: true, state: stoppedAndEnded},
		"off and over, forced": {
			subs: []subscription{sub("1", "off", -day)}, given: force, state: stoppedAndEnded, steps: "subscribe",
		},
		"switched off at its end": {
			subs: []subscription{with(sub("1", "off", -day), justNow)}, state: lapsed, steps: "subscribe",
		},
		"on past its end": {subs: []subscription{sub("1", "active", -day)}, state: overdue, steps: "renew"},
		"on past its end, beside a stop": {
			subs: []subscription{sub("1", "active", -day), sub("2", "off", day)}, state: stopped,
		},
		"on another queue": {subs: []subscription{with(sub("1", "active", day), elsewhere)}, state: misrouted},
		"on another queue, and tagged": {
			subs: []subscription{with(sub("1", "active", day), elsewhere)}, tagged: true, state: misrouted,
			steps: "renew",
		},

		"new": {state: unsubscribed, steps: "subscribe"},
		"new, and left to Projo's handler": {
			given: func(p *planner) { p.quietFor = 10 * time.Minute }, state: unsubscribed,
		},
		"tagged":                    {tagged: true, state: unseen, steps: "renew, subscribe"},
		"tagged, for a narrow role": {tagged: true, given: blind, state: unseen, steps: "renew, ask"},
		"tagged, and the server says that it has none": {
			tagged: true, state: unseen, steps: "subscribe",
			given: func(p *planner) {
				blind(p)
				called(call{foundNone: true})(p)
			},
		},
	} {
		p := planner{
			now: noon, serverNow: noon, tick: noon.Add(-10 * time.Hour), window: 30 * day, deadline: time.Minute,
			seesSubscriptions: true,
		}
		if c.given != nil {
			c.given(&p)
		}
		v := p.judge(&plan{id: "p", updated: noon.Add(-time.Minute), tagged: c.tagged, subs: c.subs})
		if v.state != c.state || steps(v) != c.steps {
			t.Errorf("%s: state %d and steps %q, want %d and %q", name, v.state, steps(v), c.state, c.steps)
		}
	}
}

func TestEachStateIsCountedAndPutIntoWords(t *testing.T) {
	var coverage report.Coverage
	for state, want := range map[state]string{
		covered:         " ",
		expiring:        "expiring operator renew CarePlan/p",
		doubled:         "doubled operator renew --dedupe CarePlan/p",
		neverActive:     "uncovered operator status CarePlan/p",
		misrouted:       "uncovered operator status CarePlan/p",
		stopped:         "uncovered operator status CarePlan/p",
		stoppedAndEnded: "uncovered operator renew --subscribe --force CarePlan/p",
		overdue:         "uncovered operator renew CarePlan/p",
		lapsed:          "uncovered operator renew --subscribe CarePlan/p",
		unseen:          "uncovered operator renew --subscribe CarePlan/p",
		unsubscribed:    "uncovered operator renew --subscribe CarePlan/p",
	} {
		v := verdict{state: state, basis: sub("1", "active", -time.Duration(state)*day)}
		v.count(&coverage)
		problem, found := v.problem(&plan{id: "p"}, "q")
		if got := fmt.Sprint(problem.Kind, " ", problem.Next); got != want || found == (state == covered) {
			t.Errorf("state %d: got %q, want %q", state, got, want)
		}
	}
	want := report.Coverage{
		Active: 11, Covered: 1, Expiring: 1, Doubled: 1, Uncovered: 8, NearestExpiry: noon.Add(-2 * day),
	}
	if coverage != want {
		t.Errorf("got %+v", coverage)
	}
}
