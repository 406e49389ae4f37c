package main

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// commands are timed whole against a server in memory, whose own time is next to nothing.
func (b *bench) commands() {
	o := b.operator.With(
		"FHIR_URL="+rig.NewInMemory(b.t).Listen().URL,
		"DATABASE_URL="+rig.NewDatabase(b.t, b.postgres),
	)
	o.Run(0, "reconcile")
	o.Run(0, "sweep")
	for _, command := range []string{"validate", "diff", "status"} {
		row("`"+command+"`, server in memory", milliseconds(median(9, func() { o.Run(0, command) })), "", "")
	}
}

// renewals alternates with the bare loop, each asking for a later end, and reports the last of the rounds.
func (b *bench) renewals(where string, n, rounds int, server rig.FHIR) {
	o := b.operator.With(
		"FHIR_URL="+server.URL,
		"FHIR_TOKEN="+server.Token,
		"DATABASE_URL="+rig.NewDatabase(b.t, b.postgres),
	)
	var bare, operator float64
	var memory string
	for days := 10; days < 10+rounds*4; days += 4 {
		bare = perSecond(n, func() {
			b.self().Run(0, "bare-renewal", server.URL, server.Token, report.Time(time.Now().AddDate(0, 0, days)))
		})
		operator, memory = measure(o.With(fmt.Sprintf("RENEW_WINDOW=%dd", days+2)), n, "renew")
	}
	compare(fmt.Sprintf("`renew`, %d plans %s", n, where), operator, bare, "bare loop", memory)
}

func (b *bench) renewInMemory() {
	for _, n := range []int{10_000, 100_000} {
		m := rig.NewInMemory(b.t).Listen()
		loadPlans(m, n)
		b.renewals("in memory", n, 1, rig.FHIR{T: b.t, URL: m.URL})
	}
}

func (b *bench) renewOnHAPI() {
	const n = 1000
	b.startHAPI(1)
	var plans, subscriptions []string
	for i := range n {
		id := "plan" + strconv.Itoa(i)
		plans = append(plans, rig.CarePlan(id, "active"))
		subscriptions = append(subscriptions, rig.DueEvents(id, time.Now().Add(time.Hour)))
		b.StandIn.Remember(id, "due-"+id)
	}
	for batch := range slices.Chunk(append(plans, subscriptions...), 250) {
		b.hapi.Transact(batch)
	}
	rig.Eventually(b.t, "all are active", func() bool {
		return b.hapi.OK("GET", "Subscription?status=requested&_count=0", "").Get("total").Int() == 0
	})
	b.renewals("on HAPI", n, 3, rig.FHIR{T: b.t, URL: b.URL, Token: b.StandIn.Token})
}

// loadPlans stores active plans whose Subscriptions end within the hour.
func loadPlans(m *rig.InMemory, n int) {
	for i := range n {
		id := strconv.Itoa(1_000_000 + i)
		m.Server.Load("CarePlan", id, rig.CarePlan(id, "active"), time.Now())
		subscription := rig.Edit(rig.DueEvents(id, time.Now().Add(time.Hour)), "status", "active")
		m.Server.Load("Subscription", "due-"+id, subscription, time.Now())
		m.StandIn.Remember(id, "due-"+id)
	}
}
