package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
)

// duePlans makes plans c0, c1 and so on, each with a Subscription that is due.
func (b bed) duePlans(n int) {
	var plans, subscriptions []string
	for i := range n {
		id := "c" + strconv.Itoa(i)
		plans = append(plans, rig.CarePlan(id, "active"))
		subscriptions = append(subscriptions, rig.Edit(rig.DueEvents(id, time.Now().Add(10*day)), "status", "active"))
	}
	b.server.Transact(plans)
	b.server.Transact(subscriptions)
	b.awaitNoneRequested()
}

// renewed returns the plans whose renewal has come through the stand-in since it was last asked.
func (b bed) renewed() (plans []string) {
	for _, write := range b.writes() {
		plans = append(plans, strings.TrimSuffix(strings.TrimPrefix(write, "POST CarePlan/"), "/$renew-due-events"))
	}
	slices.Sort(plans)
	return plans
}

func TestAPlanThatEndsOrIsDamagedStopsNoOther(t *testing.T) {
	b := onHAPI(t)
	b.duePlans(4)
	b.standIn.Inject(firearrow.Fault{
		Kind:     firearrow.Torn,
		Contains: "CarePlan?",
		Times:    1,
		Resource: rig.CarePlan("c0", "completed"),
	})
	b.equal(b.operator.JSON(0, "renew").Get("coverage.active").Int(), int64(3))
	b.equal(b.renewed(), []string{"c1", "c2", "c3"})

	b.damageOnHAPI("c1")
	o := b.operator.With("RENEW_WINDOW=40d")
	o.Run(0, "renew", "CarePlan/c2")
	b.equal(b.renewed(), []string{"c2"})
	run := o.Run(1, "renew")
	b.contains(run.Stdout(), "CarePlan/c1 (unreadable)")
	b.equal([]any{b.renewed(), strings.Contains(run.Stdout()+run.Log(), "MARKER")}, []any{[]string{"c3"}, false})
}

func TestAPlanThatEndsOrIsStoppedAfterTheSurveyIsNotRenewed(t *testing.T) {
	b := onHAPI(t)
	b.duePlans(3)
	b.standIn.Inject(firearrow.Fault{Contains: "OperationDefinition", Times: 1, Then: func() {
		b.server.Put(rig.CarePlan("c0", "completed"))
		b.server.Put(rig.Edit(b.server.OK("GET", "Subscription/due-c1", "").Text, "status", "off"))
	}})
	b.equal(b.operator.JSON(1, "renew").Get("problems.#.subject|@ugly").Raw, `["CarePlan/c1"]`)
	b.equal(b.renewed(), []string{"c2"})
}

func TestAListingThatStopsEarlyIsReadAgainOrBlocksWhatItCouldDouble(t *testing.T) {
	b := onHAPI(t)
	b.duePlans(6)
	b.operator.Run(0, "reconcile")
	b.writes()
	b.standIn.Inject(firearrow.Fault{Kind: firearrow.StopsEarly})
	b.equal(b.operator.JSON(0, "export").Get("subscriptions.#").Int(), int64(4))
	b.operator.Run(0, "reconcile")
	b.operator.Run(0, "renew", "--subscribe")
	b.equal(b.renewed(), strings.Fields("c0 c1 c2 c3 c4 c5"))

	// What is hidden is counted and never listed, so the difference lasts.
	b.standIn.Inject()
	b.server.Put(rig.CarePlan("new", "active"))
	b.server.Put(rig.Edit(rig.DueEvents("c1", time.Now().Add(day)), "id", "second", "status", "active"))
	hidden := b.managed("sidecar-cr-events").Get("id").Str
	b.server.AddTag("Subscription/due-c0", "hidden")
	b.server.AddTag("Subscription/"+hidden, "hidden")
	b.server.OK("DELETE", "Subscription/"+b.managed("projo-cr-status-events").Get("id").Str, "")
	b.standIn.Switch(firearrow.Switches{HideTag: "hidden"})
	b.contains(b.operator.Run(2, "export").Log(), "the server lists 8 Subscriptions and counts 10")
	run := b.operator.With("RENEW_WINDOW=40d").Run(1, "renew", "--subscribe", "--dedupe", "--yes")
	b.contains(run.Stdout(), "due events (incomplete)")
	b.equal(b.renewed(), strings.Fields("c1 c2 c3 c4 c5"))
	b.equal(b.operator.JSON(1, "reconcile").Get("[problems.#.[subject,kind],changes.#.subject]|@ugly").Raw,
		`[[["cr-events","incomplete"]],["cr-status-events"]]`)
}

func TestTheLastLookBeforeASubscribeSeesASlowCommit(t *testing.T) {
	b := onHAPI(t)
	b.server.Put(rig.CarePlan("c", "active"))
	var slow sync.WaitGroup
	began := time.Now()
	slow.Go(func() {
		b.server.OK("PUT", "Subscription/due-c", rig.DueEvents("c", time.Now().Add(40*day)), "X-Hold-Commit-Ms", "5000")
	})
	rig.Eventually(t, "the Subscription's time is well past", func() bool { return time.Since(began) > 3*time.Second })
	b.standIn.Inject(firearrow.Fault{Contains: "CarePlan/c?", Times: 1, Then: slow.Wait})
	b.operator.Run(0, "renew", "--subscribe")
	slow.Wait()
	b.equal([]any{b.writes(), b.server.DueEventCounts()}, []any{[]string{}, map[string]int{"c": 1}})
}

func TestSearchesThatHangHoldUpNoOtherSubscription(t *testing.T) {
	b := onHAPI(t)
	b.standIn.Inject(firearrow.Fault{Kind: firearrow.Delay, Delay: time.Hour, Contains: "CommunicationRequest?"})
	daemon := b.operator.With("FHIR_TIMEOUT=1h").Serve()
	// It is the last of four, and it comes back again while the searches for the first three still hang.
	for range 2 {
		rig.Eventually(t, "careplan-bootstrap is there", func() bool {
			return len(b.server.Search("Subscription?_tag=projo-careplan-bootstrap&status=active")) == 1
		})
		b.equal(len(b.server.Search("Subscription?")), 1)
		b.server.OK("DELETE", "Subscription/"+b.managed("projo-careplan-bootstrap").Get("id").Str, "")
	}
	daemon.Terminate()
}

func TestACorrectDuplicateOutlivesAFirstCopyThatIsContested(t *testing.T) {
	b := onHAPI(t)
	const right, wrong = "Goal?lifecycle-status=active", "Goal?lifecycle-status=planned"
	first := b.server.Create(rig.Subscription("r", wrong, "requests"))
	criteriaByID := func() map[string]string {
		found := map[string]string{}
		for _, s := range b.server.Search("Subscription?") {
			found[s.Get("id").Str] = s.Get("criteria").Str
		}
		return found
	}
	o := b.declaring(right)
	daemon := o.With("RECHECK=100ms").Serve()
	for i := range 3 {
		rig.Eventually(t, fmt.Sprint("correction ", i+1, " is made"), func() bool {
			return criteriaByID()[first] == right
		})
		b.server.Put(rig.Edit(b.managed("r").Text, "criteria", wrong))
	}
	b.awaitProblems(daemon, `["contested"]`)
	second := b.server.AwaitActive(b.server.Create(rig.Subscription("r", right, "requests"))).Get("id").Str
	rig.Eventually(t, "a pass has ended with both", func() bool {
		return daemon.Admin().OK("GET", "status", "").Get("subscriptions.0.copies").Int() == 2
	})
	b.equal(criteriaByID(), map[string]string{first: wrong, second: right})
	daemon.Terminate()

	b.standIn.TakeRequests()
	o.Run(0, "reconcile")
	var order []string
	for _, r := range b.standIn.TakeRequests() {
		if strings.HasPrefix(r.Path, "Subscription") {
			order = append(order, r.Method)
		}
	}
	b.equal(
		[]any{slices.Compact(order), slices.Collect(maps.Values(criteriaByID()))},
		[]any{strings.Fields("GET PUT GET DELETE GET"), []string{right}},
	)
}
