package reconcile_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/reconcile"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// world runs on synctest's clock, where a sleep takes no time.
type world struct {
	*testing.T
	*rig.InMemory
	reconciler *reconcile.Reconciler
	declared   subscriptions.Declared
}

func inWorld(t *testing.T, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		m := rig.NewInMemory(t)
		test(&world{
			t,
			m,
			&reconcile.Reconciler{FHIR: m.Client(), Deadline: time.Minute},
			subscriptions.Declared{
				Name:     "n",
				Tag:      subscriptions.Tag{Code: "t"},
				Criteria: "Task?status=ready",
				Channel:  subscriptions.QueueChannel("tasks"),
			},
		})
	})
}

func (w *world) pass(changes int, problem report.Kind) report.Run {
	w.Helper()
	all := []subscriptions.Declared{w.declared}
	run := w.reconciler.RunOnce(w.Context(), reconcile.Request{Declared: all, All: all})
	if run.Error != "" || len(run.Changes) != changes || (problem == "") != (len(run.Problems) == 0) ||
		problem != "" && !run.Found(problem) {
		w.Fatalf("want %d changes and the problem %q: %+v", changes, problem, run)
	}
	return run
}

func (w *world) only() string {
	w.Helper()
	copies := w.FHIR.Search("Subscription?_tag=t")
	if len(copies) != 1 {
		w.Fatalf("%d copies", len(copies))
	}
	return copies[0].Raw
}

func TestAFieldThatIsPutBackThreeTimesIsLeftAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		putBack := func() { w.FHIR.Put(rig.Edit(w.only(), "criteria", "Task?status=draft")) }
		w.pass(1, "")
		for range 3 {
			putBack()
			w.pass(1, "")
		}
		putBack()
		id := w.pass(0, report.Contested).Subscriptions[0].ID

		w.FHIR.OK("DELETE", "Subscription/"+id, "")
		w.pass(1, "")
		putBack()
		w.pass(0, report.Contested)

		daemon := w.reconciler
		w.reconciler = &reconcile.Reconciler{FHIR: w.Client(), Deadline: time.Minute}
		w.pass(1, "")
		w.reconciler = daemon
		putBack()
		time.Sleep(61 * time.Minute)
		w.pass(1, "")
	})
}

func TestRolloutsAndRollbacksAreNotAContest(t *testing.T) {
	inWorld(t, func(w *world) {
		for i := range 10 {
			w.declared.Criteria = []string{"Task?status=ready", "Task?status=draft"}[i%2]
			w.pass(1, "")
		}
	})
}

func TestAnEndIsExtendedInTimeEvenIfTheServerCutsIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.StandIn.Switch(firearrow.Switches{ManagedEnd: 48 * time.Hour})
		w.pass(2, report.Clamped)
		for range 5 {
			time.Sleep(23 * time.Hour)
			w.pass(0, report.Clamped)
			time.Sleep(2 * time.Hour)
			w.pass(1, report.Clamped)
		}
	})
}

func TestAChannelThatNeverActivatesIsReported(t *testing.T) {
	inWorld(t, func(w *world) {
		w.declared.Channel.Type = "sms"
		w.pass(1, report.Stuck)
		w.declared.Channel.Type = "message"
		w.pass(1, "")
	})
}

func TestTheOnlyWorkingCopyIsKeptUntilTheFirstIsRight(t *testing.T) {
	inWorld(t, func(w *world) {
		w.FHIR.AwaitActive(w.FHIR.Create(rig.Subscription("t", "Task?status=draft", "tasks")))
		w.FHIR.AwaitActive(w.FHIR.Create(rig.Subscription("t", "Task?status=ready", "tasks")))
		w.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 403, Contains: "Task?", Times: 1})
		w.pass(0, report.Refused)
		w.pass(2, "")
	})
}

func TestACopyIsNotTouchedWhileItActivates(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Server.Activation = 10 * time.Second
		w.pass(1, "")
		w.FHIR.Create(rig.Subscription("t", "Task?status=ready", "tasks"))
		w.pass(1, "")
		time.Sleep(time.Minute)
		w.only()
	})
}

func TestAWatchDoesNotReportWhatHasBeenDeleted(t *testing.T) {
	inWorld(t, func(w *world) {
		id := w.pass(1, "").Subscriptions[0].ID
		watch := reconcile.Watch{FHIR: w.Client()}
		declared := reconcile.WatchRequest{Declared: []subscriptions.Declared{w.declared}}
		before := watch.RunOnce(w.Context(), declared)
		w.FHIR.OK("DELETE", "Subscription/"+id, "")
		after := watch.RunOnce(w.Context(), reconcile.WatchRequest{})
		if before.Error+after.Error != "" || len(before.Problems)+len(after.Problems) > 0 {
			w.Errorf("%+v, then %+v", before, after)
		}
	})
}
