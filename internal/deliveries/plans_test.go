package deliveries_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/deliveries"
)

// newPlanWorld has the plans p and other, which have been covered since 60.
func newPlanWorld(t *testing.T) *world {
	w := newWorld(t)
	for _, plan := range []string{"p", "other"} {
		w.FHIR.Put(rig.CarePlan(plan, "active"))
		w.FHIR.Put(rig.DueEvents(plan, w.began.Add(40*24*time.Hour)))
		w.FHIR.AwaitActive("due-" + plan)
	}
	w.renew(duevents.Request{})
	return w
}

func (w *world) renew(req duevents.Request) {
	w.Helper()
	runOnce := w.tracker.Renewer.KeepUp
	if req.Subscribe {
		runOnce = w.tracker.Renewer.RunOnce
	}
	w.Equal(runOnce(w.Context(), req).Error, "")
	rig.Must(w, w.tracker.FollowPlans(w.Context()))
}

func (w *world) resubscribe() {
	w.Helper()
	w.renew(duevents.Request{Subscribe: true, Force: true, Plans: []string{"p"}})
	rig.Eventually(w, "it is active", func() bool { return len(w.FHIR.Search("Subscription?status=requested")) == 0 })
	w.clock.Add(int64(time.Second)) // On a clock that stands still, the next look could pass for the earlier one.
	w.renew(duevents.Request{})
}

func (w *world) editDue(pathsAndValues ...any) {
	w.FHIR.Put(rig.Edit(w.FHIR.OK("GET", "Subscription/due-p", "").Text, pathsAndValues...))
}

func (w *world) task(second int, id, plan string) {
	w.at(second).FHIR.Put(rig.DueTask(id, plan, "of-"+id))
}

func TestEachWayInWhichAPlanLosesItsSubscription(t *testing.T) {
	deleteDue := func(w *world) { w.at(100).FHIR.OK("DELETE", "Subscription/due-p", "") }
	for name, c := range map[string]struct {
		story func(w *world)
		want  string
	}{
		"a renewal": {func(w *world) { w.at(100).editDue("end", w.began.Add(50*24*time.Hour)) }, ""},
		"deleted":   {deleteDue, "CarePlan/p deleted 100-"},
		"deleted while no operator ran": {func(w *world) {
			deleteDue(w)
			w.restart()
		}, "CarePlan/p deleted 100-"},
		"deleted, and subscribed by a command that is the first to see it": {func(w *world) {
			deleteDue(w)
			w.at(200).restart()
			w.resubscribe()
		}, "CarePlan/p deleted 100-200"},
		"deleted, and subscribed by someone else": {func(w *world) {
			deleteDue(w)
			subscription := rig.DueEvents("p", w.began.Add(40*24*time.Hour))
			w.at(200).FHIR.Put(rig.Edit(subscription, "id", "new", "status", "active"))
		}, "CarePlan/p deleted 100-200"},
		"off and on between two looks": {func(w *world) {
			w.at(100).editDue("status", "off")
			w.at(150).editDue("status", "active")
		}, "CarePlan/p off 100-150"},
		"its criteria are narrowed": {
			func(w *world) { w.at(100).editDue("criteria", "Task?status=ready&based-on=CarePlan/p&priority=stat") },
			"CarePlan/p narrowed 100-?",
		},
		"expired": {func(w *world) {
			w.at(70).editDue("end", w.began.Add(100*time.Second))
			w.at(130).StandIn.Expire()
		}, "CarePlan/p expired 100-130?, CarePlan/p expired 130-"},
		"deleted with its plan": {func(w *world) {
			deleteDue(w)
			w.FHIR.OK("DELETE", "CarePlan/p", "")
		}, ""},
		"its plan ends later": {func(w *world) {
			deleteDue(w)
			w.at(120).renew(duevents.Request{})
			w.FHIR.Put(rig.CarePlan("p", "completed"))
		}, "CarePlan/p deleted 100-300"},
		"this role is shown none": {func(w *world) {
			w.StandIn.Switch(firearrow.Switches{HideDueEvents: true})
			const tag = `{"system":"https://firearrow.io/fhir/careplan-scheduling","code":"scheduled"}`
			for _, plan := range []string{"p", "other"} {
				w.FHIR.Put(`{"meta":{"tag":[` + tag + `]},` + rig.CarePlan(plan, "active")[1:])
			}
			w.restart()
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newPlanWorld(t)
			c.story(w)
			w.at(300).renew(duevents.Request{})
			w.Equal(w.gaps(), c.want)
		})
	}
}

func TestAPlansLostTasksGoToItsNewSubscription(t *testing.T) {
	w := newPlanWorld(t)
	w.task(70, "before", "p")
	w.at(100).FHIR.OK("DELETE", "Subscription/due-p", "")
	w.task(120, "lost", "p")
	w.task(120, "anothers", "other")
	one := deliveries.Question{Plans: true, Plan: "p"}
	a, err := w.at(150).tracker.Ask(w.Context(), one)
	w.Equal([]any{err, verdicts(a.Items), a.Items[0].Patient}, []any{nil, "lost:lost", "Patient/of-lost"})
	w.renew(duevents.Request{})
	w.Equal(w.problems(), "missed CarePlan/p")
	_, err = w.resend(false)
	w.Contains(fmt.Sprint(err), "see operator status CarePlan/p")
	w.at(200).resubscribe()
	w.Equal([]any{w.at(300).mustResend(false), w.mustResend(false), w.problems(), w.gaps()}, []any{"lost", "", "", ""})
}

func TestTheTasksOfAPlanThatWasNeverSubscribedMayBeLost(t *testing.T) {
	w := newPlanWorld(t)
	w.FHIR.OK("DELETE", "CarePlan/p", "")
	w.FHIR.Expunge("Subscription/due-p")
	w.restart()
	w.at(100).FHIR.Put(rig.CarePlan("p", "active"))
	w.task(120, "due", "p")
	w.at(200).resubscribe()
	w.Equal([]any{w.at(300).problems(), w.items()}, []any{"missed CarePlan/p", "due:maybe"})
}

func TestDueTasksThatStayReadyAreUnhandledOnlyByASetting(t *testing.T) {
	w := newPlanWorld(t)
	w.task(100, "stays", "p")
	w.FHIR.Put(`{"resourceType":"Task","id":"of-no-plan","status":"ready"}`)
	w.Equal(w.at(2000).problems(), "")
	w.tracker.DueWithin = 15 * time.Minute
	w.Equal([]any{w.problems(), w.items()}, []any{"unhandled due events", "stays:maybe"})
	w.Equal(w.mustResend(false, "stays"), "stays")
}
