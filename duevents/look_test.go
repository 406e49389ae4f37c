package duevents_test

import (
	"fmt"
	"net/url"
	"strconv"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/duevents"
)

// look runs the service's job five minutes on. It describes the coverage, the problems, and what was listed whole.
func (w world) look() string {
	time.Sleep(5 * time.Minute)
	w.StandIn.TakeRequests()
	run := w.renewer.KeepUp(w.Context(), duevents.Request{})
	if run.Error != "" {
		return run.Error
	}
	text := fmt.Sprint(run.Coverage.Covered, " of ", run.Coverage.Active)
	for _, p := range run.Problems {
		text += fmt.Sprint(", ", p.Kind, " ", p.Subject)
	}
	for _, r := range w.StandIn.TakeRequests() {
		q, _ := url.ParseQuery(r.Query)
		if q.Get("_count") == "200" && !q.Has("_lastUpdated") && !q.Has("_id") && !q.Has("_since") {
			text += ", all of " + r.Path
		}
	}
	return text
}

func TestBetweenPassesOnlyWhatHasChangedIsRead(t *testing.T) {
	deleteFirst := func(w world) { w.FHIR.OK("DELETE", "Subscription/due-1", "") }
	for name, c := range map[string]struct {
		switches firearrow.Switches
		story    func(w world)
		want     string
	}{
		"nothing": {story: func(world) {}, want: "3 of 3"},
		"deleted": {story: deleteFirst, want: "2 of 3, uncovered CarePlan/1"},
		"deleted, with no history": {
			firearrow.Switches{NoHistory: true}, deleteFirst, "2 of 3, uncovered CarePlan/1, all of Subscription",
		},
		"deleted, and another plan subscribed": {story: func(w world) {
			deleteFirst(w)
			w.FHIR.Put(rig.CarePlan("new", "active"))
			w.FHIR.Put(rig.DueEvents("new", time.Now().Add(40*day)))
		}, want: "3 of 4, uncovered CarePlan/1"},
		"off": {story: func(w world) {
			w.FHIR.Put(rig.Edit(rig.DueEvents("2", time.Now().Add(40*day)), "status", "off"))
		}, want: "2 of 3, uncovered CarePlan/2"},
		"its end passes": {story: func(w world) {
			w.FHIR.Put(rig.DueEvents("2", time.Now().Add(time.Minute)))
		}, want: "2 of 3, uncovered CarePlan/2"},
		"the plan has ended too": {story: func(w world) {
			deleteFirst(w)
			w.FHIR.Put(rig.CarePlan("1", "completed"))
		}, want: "2 of 2"},
		"a plan is active again": {story: func(w world) {
			w.FHIR.Put(rig.CarePlan("done", "active"))
		}, want: "4 of 4, all of Subscription"},
	} {
		t.Run(name, func(t *testing.T) {
			inCoveredWorld(t, c.switches, func(w world) {
				c.story(w)
				if got := w.look(); got != c.want {
					t.Errorf("got %q, want %q", got, c.want)
				}
			})
		})
	}
}

// inCoveredWorld has three covered plans, and has had a whole pass. A plan that has ended still has its Subscription.
func inCoveredWorld(t *testing.T, switches firearrow.Switches, test func(w world)) {
	inWorld(t, switches, 3, func(w world) {
		for i := range 3 {
			w.FHIR.Put(rig.DueEvents(strconv.Itoa(i+1), time.Now().Add(40*day)))
		}
		w.FHIR.Put(rig.DueEvents("done", time.Now().Add(40*day)))
		if got := w.look(); got != "3 of 3, all of CarePlan, all of Subscription" {
			t.Fatal(got)
		}
		test(w)
	})
}

func TestANewPlanIsLeftToProjoAtFirstAndEverythingIsListedHourly(t *testing.T) {
	inCoveredWorld(t, firearrow.Switches{}, func(w world) {
		time.AfterFunc(5*time.Minute-time.Second, func() { w.FHIR.Put(rig.CarePlan("new", "active")) })
		got := []string{w.look(), w.look(), w.look()}
		time.Sleep(40 * time.Minute)
		got = append(got, w.look())
		const bare = "3 of 4, uncovered CarePlan/new"
		want := []string{
			"3 of 3",
			bare + ", all of Subscription",
			bare,
			bare + ", all of CarePlan, all of Subscription",
		}
		if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
			t.Errorf("got %q", got)
		}
	})
}
