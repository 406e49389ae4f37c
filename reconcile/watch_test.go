package reconcile_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/reconcile"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

func (w *world) foreign(id, criteria string) {
	w.FHIR.Put(rig.Edit(rig.Subscription("", criteria, "theirs"), "id", id, "status", "active"))
}

func (w *world) expectOf(watch *reconcile.Watch, req reconcile.WatchRequest, want string) report.Run {
	w.Helper()
	run := watch.RunOnce(w.Context(), req)
	var found []string
	for _, p := range run.Problems {
		found = append(found, fmt.Sprint(p.Kind, " ", p.Subject))
	}
	if got := strings.Join(found, ", "); got != want {
		w.Fatalf("got %q, want %q: %+v", got, want, run)
	}
	return run
}

func TestAWatchFollowsChangesForTwoRequestsARun(t *testing.T) {
	inWorld(t, func(w *world) {
		for i := range 300 {
			w.FHIR.Put(rig.Edit(rig.DueEvents(fmt.Sprint(i), time.Now()), "status", "active"))
		}
		w.foreign("a", "Goal?status=active")
		watch, none := &reconcile.Watch{FHIR: w.Client()}, reconcile.WatchRequest{}
		time.Sleep(time.Hour)
		others := w.expectOf(watch, none, "").Others
		w.StandIn.TakeRequests()
		w.expectOf(watch, none, "")
		if requests := w.StandIn.TakeRequests(); len(requests) != 2 || others.OfPlans != 300 ||
			len(others.Subscriptions) != 1 {
			w.Errorf("%d requests, and %+v", len(requests), others)
		}

		w.foreign("a", "Goal?subject.identifer=x")
		w.foreign("b", "Goal?subject:missing=true")
		w.expectOf(watch, reconcile.WatchRequest{TableOnly: true}, "bad-criteria Subscription/b")
		w.expectOf(watch, none, "bad-criteria Subscription/a, bad-criteria Subscription/b")
		w.FHIR.OK("DELETE", "Subscription/a", "")
		w.reconciler.RunOnce(w.Context(), reconcile.Request{ID: "b", Goal: reconcile.Stop})
		w.expectOf(watch, none, "")

		w.Server.Damage("Subscription", "due-7")
		time.Sleep(time.Hour)
		w.expectOf(watch, none, "incomplete Subscriptions")
	})
}

func TestASearchThatFailsKeepsNoOtherUntried(t *testing.T) {
	inWorld(t, func(w *world) {
		w.foreign("a", "Flag?status=active")
		w.foreign("b", "Goal?subject.identifer=x")
		w.StandIn.Inject(firearrow.Fault{Kind: firearrow.Delay, Delay: time.Hour, Contains: "Flag?"})
		run := w.expectOf(&reconcile.Watch{FHIR: w.Client()}, reconcile.WatchRequest{}, "bad-criteria Subscription/b")
		if !strings.Contains(run.Error, "try the criteria of Subscription/a") {
			w.Error(run.Error)
		}
	})
}

func TestWhatWasManagedIsReportedUntilItIsLetGo(t *testing.T) {
	for _, madeByHand := range []bool{false, true} {
		inWorld(t, func(w *world) {
			l := ledger{}
			var audited []report.Action
			w.reconciler.Ledger = l
			w.reconciler.FHIR.Audit = func(_ string, c report.Change, _ error) {
				audited = append(audited[:0], c.Action)
			}
			changes := 1
			if madeByHand {
				w.FHIR.Create(rig.Subscription("t", w.declared.Criteria, "tasks"))
				changes = 0
			}
			id := w.pass(changes, "").Subscriptions[0].ID
			watch := &reconcile.Watch{FHIR: w.Client(), Ledger: l}
			w.expectOf(watch, reconcile.WatchRequest{Declared: []subscriptions.Declared{w.declared}}, "")
			w.expectOf(watch, reconcile.WatchRequest{Reach: reconcile.OnlyAPart}, "")
			w.expectOf(watch, reconcile.WatchRequest{Reach: reconcile.OnlyDefaults}, "")
			w.expectOf(watch, reconcile.WatchRequest{}, "abandoned Subscription/"+id)

			run, err := w.reconciler.LetGo(w.Context(), id, "why")
			if err != nil || len(run.Changes) != 1 || fmt.Sprint(audited) != "[release]" {
				w.Errorf("%+v, %v, %v", run, audited, err)
			}
			w.expectOf(watch, reconcile.WatchRequest{}, "")
		})
	}
}

func TestAMismatchIsReCreatedAndNeverIntroduced(t *testing.T) {
	inWorld(t, func(w *world) {
		w.declared.Criteria = "Task?status=“ready”"
		w.pass(0, report.Refused)
		id := w.FHIR.Create(rig.Edit(rig.Subscription("t", w.declared.Criteria, "tasks"), "status", "active"))
		w.FHIR.OK("DELETE", "Subscription/"+id, "")
		w.reconciler = &reconcile.Reconciler{FHIR: w.Client(), Deadline: time.Minute}
		w.pass(1, report.Mismatched)
	})
}

func TestOneThatHangsOrIsDamagedHoldsUpNoOther(t *testing.T) {
	inWorld(t, func(w *world) {
		hanging, damaged := w.declared, w.declared
		hanging.Name, hanging.Tag.Code = "hanging", "h"
		hanging.Criteria = "Goal?status=active"
		damaged.Name, damaged.Tag.Code = "damaged", "d"
		w.Server.Damage(
			"Subscription",
			w.FHIR.Create(rig.Edit(rig.Subscription("d", "Flag?", "flags"), "status", "active")),
		)
		w.StandIn.Inject(firearrow.Fault{Kind: firearrow.Delay, Delay: time.Hour, Contains: "Goal?"})
		all := []subscriptions.Declared{hanging, damaged, w.declared}
		ended := make(chan report.Run)
		go func() { ended <- w.reconciler.RunOnce(w.Context(), reconcile.Request{Declared: all, All: all}) }()
		time.Sleep(10 * time.Second)
		w.only()
		if run := <-ended; !strings.HasPrefix(run.Error, "hanging: try the criteria") || !run.Found(report.Incomplete) {
			w.Errorf("%+v", run)
		}
	})
}

// ledger keeps what is managed in memory, by id.
type ledger map[string]reconcile.Managed

func (l ledger) RecordManaged(_ context.Context, managed []reconcile.Managed) error {
	for _, m := range managed {
		l[m.ID] = m
	}
	return nil
}

func (l ledger) Managed(context.Context) ([]reconcile.Managed, error) {
	return slices.Collect(maps.Values(l)), nil
}

func (l ledger) Release(_ context.Context, id string) (bool, error) {
	_, wasManaged := l[id]
	delete(l, id)
	return wasManaged, nil
}

func (ledger) StandingStops(context.Context) ([]report.Audit, error) { return nil, nil }
