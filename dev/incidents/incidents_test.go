package incidents

import (
	"flag"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
)

var calm = flag.Duration("calm", 0, "how long TestACalmRolloutRaisesNothing goes on after the rollout")

func TestADeletedSubscription(t *testing.T) {
	s := newScene(t).requests()
	s.operator.Run(0, "pause", "reconcile", "--reason", "maintenance")
	s.flow(3) // The replica reads the pauses every second.
	s.server.OK("DELETE", s.managed(), "")
	s.awaitProblem("missed", "cr-events", "was deleted")
	s.flow(12)
	s.operator.Run(0, "resume", "reconcile")
	rig.Eventually(t, "it is repaired", s.server.AsDeclared)
	s.flow(2)
	s.awaitProblem("missed", "cr-events", "was deleted")
	if verdicts := count(s.recover()); verdicts["lost"] == 0 {
		t.Errorf("none was lost: %v", verdicts)
	}
	s.inOrder(s.history("cr-events"), "gap deleted began", "problem missed began", "write create", "gap deleted ended",
		"write resend", "problem missed ended")
	s.inOrder(s.history(), "pause pause", "gap deleted began", "pause resume")
}

// The stream is slow, since each write holds one of HAPI's five matchers for a minute, and the stop waits behind them.
// HAPI matches in the order of a hash map of ids, so bad criteria silence the Subscriptions after them, and repeat the
// deliveries of those before. This id is in the map's first bucket, and gets there before any other.
func TestAnothersBadCriteria(t *testing.T) {
	const id = "theirs-10160"
	server := emptyServer(t)
	server.Put(rig.Edit(rig.Subscription("", "Goal?", "theirs"), "id", id))
	theirs := server.AwaitActive(id)
	s := startScene(t).requests()
	s.pace(30 * time.Second)
	s.awaitOne()
	s.server.Put(rig.Edit(theirs.Text, "criteria", "CommunicationRequest?subject.identifer=x"))
	s.awaitProblem("bad-criteria", "Subscription/"+id, "")
	s.writeOne()
	began := time.Now()
	s.awaitProblem("missed", "cr-events", "Subscription/"+id+" had bad criteria")
	s.last(began, 65*time.Second) // HAPI gives up on the first.
	s.operator.Run(0, "stop", "Subscription/"+id, "--reason", "it breaks every delivery")
	s.recover()
	s.inOrder(s.history("cr-events"), "gap bad-criteria began", "problem bad-criteria began", "gap bad-criteria ended")
}

func TestNinetySecondsWithoutTheQueues(t *testing.T) {
	s := newScene(t).requests()
	services.StandIn.Switch(firearrow.Switches{RefuseDeliveries: true})
	s.last(time.Now(), 90*time.Second)
	services.StandIn.Switch(firearrow.Switches{})
	s.awaitProblem("missed", "cr-events", "the path to the queues was silent")
	if verdicts := count(s.recover()); verdicts["lost"] == 0 {
		t.Errorf("none was lost: %v", verdicts)
	}
}

// The stand-in makes the queue again with the next message, so the operator may never see it missing.
func TestADeletedQueue(t *testing.T) {
	s := newScene(t).requests()
	s.application.Set(rig.Down)
	s.flow(4)
	_, err := services.Azurite.Client.DeleteQueue(t.Context(), "cr-events", nil)
	rig.Must(t, err)
	s.application.Set(rig.Handling)
	s.awaitProblem("missed", "cr-events", "the queue cr-events had vanished")
	if verdicts := s.recover(); len(verdicts) < 3 {
		t.Errorf("too few were missed: %v", verdicts)
	}
}

func TestAConsumerThatDropsMessages(t *testing.T) {
	s := newScene(t).requests()
	s.application.Set(rig.Dropping)
	s.flow(4)
	s.application.Set(rig.Handling)
	s.awaitProblem("unhandled", "cr-events", "pending for over 10s")
	dropped := s.unreceived()[0]
	patient := "Patient/of-" + strings.TrimPrefix(dropped, "CommunicationRequest/")
	if chart := s.operator.JSON(1, "status", patient); chart.Get("items.0.resource").Str != dropped {
		t.Errorf("%s is not on %s", dropped, chart)
	}
	const route = `{"name":"cr-events","certain":true,"watched":true}`
	if journey := s.operator.JSON(1, "status", dropped); journey.Get("versions.0.subscriptions.0|@ugly").Raw != route {
		t.Errorf("its Subscription is not said to have worked: %s", journey)
	}
	if verdicts := count(s.recover()); verdicts["maybe"] < 3 || verdicts["lost"] > 0 {
		t.Errorf("no gap can show what a consumer drops: %v", verdicts)
	}
}

func TestAPlansExpiredSubscription(t *testing.T) {
	s := newScene(t)
	s.server.Put(rig.CarePlan("plan", "active"))
	s.operator.Run(0, "renew", "--subscribe")
	s.stream("CarePlan/plan", "fhir-events", func(id string) string { return rig.DueTask(id, "plan", "of-"+id) })
	s.await("the plan is covered", func(status gjson.Result) bool { return status.Get("coverage.covered").Int() == 1 })
	services.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Contains: "renew-due-events", Status: 503})
	subscription := s.server.Search("Subscription?criteria=Task")[0].Raw
	s.server.Put(rig.Edit(subscription, "end", time.Now().UTC().Format(time.RFC3339)))
	services.StandIn.Switch(firearrow.Switches{ExpiryDeletes: true})
	services.StandIn.Expire()
	s.awaitProblem("uncovered", "CarePlan/plan", "")
	services.StandIn.Inject()
	s.awaitProblem("missed", "CarePlan/plan", "had expired")
	s.flow(11)
	s.operator.Run(0, "renew", "--subscribe", "CarePlan/plan")
	s.await("the plan is covered", func(status gjson.Result) bool { return status.Get("coverage.covered").Int() == 1 })
	s.flow(2)
	if verdicts := count(s.recover()); verdicts["lost"] == 0 {
		t.Errorf("none was lost: %v", verdicts)
	}
}

// Beats are judged in order, so one that a restart had lost would show before any later one is proven.
func TestACalmRolloutRaisesNothing(t *testing.T) {
	settings := []string{"HEARTBEAT_EVERY=10s"}
	if *calm > 0 {
		settings = []string{"INTERVAL=5m"}
	}
	s := newScene(t, settings...).requests()
	statuses := services.Azurite.Client.NewQueueClient("cr-status-events")
	rig.Repeat(t, 5*time.Second, func() { _, _ = statuses.ClearMessages(t.Context(), nil) }) // Unread, it would stall.
	s.daemon.Terminate()
	s.daemon = s.operator.Serve()
	s.flow(3)
	shipped := rig.ProjectFile(t, "manifests/base/declarations/subscriptions.yaml")
	changed := strings.Replace(shipped, "status=active,revoked", "status=active,on-hold", 1)
	old := s.daemon
	s.operator = s.operator.With("MANIFESTS=" + rig.Folder(t, "subscriptions.yaml", changed))
	s.daemon = s.operator.Serve()
	s.flow(3)
	old.Terminate()
	rolledOut := time.Now()
	s.last(rolledOut, *calm)
	s.await("later beats have arrived", func(status gjson.Result) bool {
		return status.Get("heartbeat.proven").Time().After(rolledOut.Add(*calm + 5*time.Second))
	})
	s.inOrder(s.history("cr-events"), "write create", "write update")
	for _, step := range s.history() {
		if !strings.HasPrefix(step, "write") {
			t.Errorf("%s:\n%s", step, s.operator.Run(0, "history").Stdout())
		}
	}
	rig.Eventually(t, "all have arrived", func() bool { return len(s.unreceived()) == 0 })
	s.operator.Run(0, "missed")
	s.settle()
}
