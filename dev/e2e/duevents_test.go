package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
)

const day = 24 * time.Hour

func (b bed) awaitNoneRequested() {
	rig.Eventually(b, "none is requested", func() bool {
		return b.server.OK("GET", "Subscription?status=requested&_count=0", "").Get("total").Int() == 0
	})
}

// killedAt starts a command, and kills it when a request has run and before its reply is sent.
func (b bed) killedAt(o rig.Operator, request string, args ...string) {
	reached, killed := make(chan struct{}), make(chan struct{})
	b.standIn.Inject(firearrow.Fault{Contains: request, Times: 1, Then: func() {
		close(reached)
		<-killed
	}})
	defer close(killed)
	p := o.Start(args...)
	select {
	case <-reached:
	case <-time.After(2 * time.Minute):
		b.Fatalf("it never asked for %s:\n%s%s", request, p.Stdout(), p.Log())
	}
	p.Kill()
}

func TestNoSwitchAndNoCrashGivesAPlanTwoSubscriptions(t *testing.T) {
	for name, switches := range map[string]firearrow.Switches{
		"as assumed": {},
		"otherwise": {
			EndName:       "until",
			Criteria:      "Task?focus=CarePlan%2F%s&status=ready",
			SubscribeOnce: true,
			Clamp:         20 * day,
			ExpiryDeletes: true,
			RenewMissing:  "ignore",
			ManagedEnd:    20 * day,
			TagSystem:     "urn:fire-arrow",
			Handshake:     200 * time.Millisecond,
		},
		"renewing creates": {NoDefinitions: true, ExpiryDeletes: true, RenewMissing: "create"},
		"renewing is 403":  {ExpiryDeletes: true, RenewMissing: "forbid"},
	} {
		t.Run(name, func(t *testing.T) {
			b := onHAPI(t)
			b.standIn.Switch(switches)
			o := b.operator
			for _, id := range []string{"c1", "c12", "c123"} {
				b.server.Put(rig.CarePlan(id, "active"))
			}
			b.equal(o.JSON(1, "renew").Get("problems.#").Int(), int64(3))
			if switches.EndName != "" {
				b.contains(o.Run(2, "renew", "--subscribe").Log(), `no parameter "end"`, "until")
				o = o.With("RENEW_PARAMETERS_END=until")
			}
			b.killedAt(o, "/$subscribe", "renew", "--subscribe")
			b.awaitNoneRequested()
			o.Start("renew", "--subscribe").Wait() // It exits with 1 if it has found the window clamped.
			b.equal(b.server.DueEventCounts(), map[string]int{"c1": 1, "c12": 1, "c123": 1})
			b.equal(o.JSON(0, "reconcile").Get("changes.#").Int(), int64(4))

			b.awaitNoneRequested()
			rig.Eventually(t, "all have expired, as after 40 days down", func() bool {
				for _, s := range b.server.Search("Subscription?criteria=Task&status=active") {
					b.server.Do("PUT", "Subscription/"+s.Get("id").Str, rig.Edit(s.Raw, "end", time.Now().Add(-10*day)))
				}
				b.standIn.Expire()
				return len(b.server.DueEventCounts()) == 0
			})
			renewal := o.Start("renew")
			renewal.Wait()
			b.equal(strings.Count(renewal.Stdout(), "(uncovered)"), 3-len(b.server.DueEventCounts()))
			b.sql(`UPDATE operator.claims SET settled_at = settled_at - interval '40 days'`)
			b.equal(o.JSON(0, "renew", "--subscribe").Get("coverage.covered").Int(), int64(3))
			b.equal(b.server.DueEventCounts(), map[string]int{"c1": 1, "c12": 1, "c123": 1})
		})
	}
}

func TestASubscribeWithAnUnknownOutcomeWaitsForAPerson(t *testing.T) {
	b := onHAPI(t)
	b.server.Put(rig.CarePlan("c1", "active"))
	b.server.Put(rig.CarePlan("c2", "active"))
	b.standIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 504, Contains: "/$subscribe"})
	b.contains(b.operator.Run(2, "renew", "--subscribe").Log(), "no further plan is subscribed")
	b.equal(len(b.writes()), 1)
	b.standIn.Inject()
	claimed := b.operator.JSON(1, "renew", "--subscribe").Get(`problems.#(kind=="claimed").subject`).Str
	b.equal(len(b.server.DueEventCounts()), 1)
	b.contains(b.operator.Run(1, "status").Stdout(), "next: operator renew --subscribe --force "+claimed)
	b.operator.Run(0, "renew", "--subscribe", "--force", claimed)

	b.awaitNoneRequested()
	b.standIn.Switch(firearrow.Switches{HideDueEvents: true})
	b.contains(b.operator.Run(1, "doctor").Stdout(), "fail  visibility")
	b.operator.With("DATABASE_URL=").Run(2, "renew", "--subscribe")
	b.sql(`TRUNCATE operator.claims`)
	b.operator.Run(1, "renew", "--subscribe")
	b.equal(b.server.DueEventCounts(), map[string]int{"c1": 1, "c2": 1})
}

func TestAThousandPlansAfterThreeDaysDown(t *testing.T) {
	b := onHAPI(t)
	var resources []string
	for i := range 1000 {
		id := "plan" + strconv.Itoa(i)
		resources = append(
			resources,
			rig.CarePlan(id, "active"),
			rig.Edit(rig.DueEvents(id, time.Now().Add(27*day)), "status", "active"),
		)
	}
	// Inside one transaction HAPI matches each plan against every Subscription so far, so the plans go first.
	slices.Sort(resources)
	for batch := range slices.Chunk(resources, 250) {
		b.server.Transact(batch)
	}
	b.awaitNoneRequested()
	// A window that ends after the next tick keeps the second run idle, even if 02:00 falls between the two.
	run := b.operator.With("RENEW_WINDOW=31d").JSON(0, "renew")
	requests := b.standIn.TakeRequests()
	b.equal(fmt.Sprint(run.Get("changes.#"), run.Get("coverage.covered")), "1000 1000")
	// For each plan, the call and the two reads before it. Then three listings of six pages, each with its count.
	if len(requests) > 3*1000+3*7+2 {
		t.Errorf("%d requests", len(requests))
	}
	b.operator.Run(0, "renew")
	b.equal(b.writes(), []string{})
}
