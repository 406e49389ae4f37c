package main

import (
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
)

// inMemory is a metered operator with a server of its own in memory.
func (b *bench) inMemory() (*rig.InMemory, metered) {
	server := rig.NewInMemory(b.t).Listen()
	m := metered{meter: newMeter(b.t, server.URL), database: rig.NewDatabase(b.t, b.postgres)}
	m.operator = b.operator.With("FHIR_URL="+m.URL, "DATABASE_URL="+m.database)
	return server, m
}

// loadPressures stores n, a second apart, from a year ago. Each patient has ten.
func loadPressures(server *rig.InMemory, n int) (start time.Time) {
	start = time.Now().AddDate(-1, 0, 0).Truncate(time.Second)
	for i := range n {
		id := strconv.Itoa(1_000_000 + i)
		pressure := rig.BP(id, "p"+strconv.Itoa(i/10), "final", 120, 80)
		server.Server.Load("Observation", id, pressure, start.Add(time.Duration(i)*time.Second))
	}
	return start
}

// counts are of requests and rows, which the server in memory gives as HAPI would.
func (b *bench) counts() {
	b.failedLoad()
	b.manySubscriptions()
	b.auditGrowth()
}

func (b *bench) failedLoad() {
	const n = 50_000
	server, m := b.inMemory()
	start := loadPressures(server, n)
	secondWindowsSecondPage := "ge" + url.QueryEscape(start.Add(2199*time.Second).UTC().Format("2006-01-02T15:04:05"))
	server.StandIn.Inject(firearrow.Fault{Kind: firearrow.Delay, Delay: time.Hour, Contains: secondWindowsSecondPage})
	used := m.during(func() {
		m.operator.With("FHIR_TIMEOUT=1s").Run(2, "sweep")
		server.StandIn.Inject()
		m.operator.Run(0, "sweep")
	})
	b.expect(m.database, "SELECT count(*) FROM bp", n)
	downloads("A first load that fails, and the one that resumes it", used, n, "")
}

// withSubscriptions has n that nothing declares, each with criteria of its own.
func (b *bench) withSubscriptions(n int) metered {
	server, m := b.inMemory()
	for i := range n {
		id := "theirs-" + strconv.Itoa(i)
		subscription := rig.Subscription(id, "Goal?subject=Patient/p"+strconv.Itoa(i), "theirs")
		server.Server.Load("Subscription", id, rig.Edit(subscription, "id", id, "status", "active"), time.Now())
	}
	m.operator.Run(0, "reconcile")
	m.operator.Run(0, "sweep")
	return m
}

func (b *bench) manySubscriptions() {
	const n = 500
	manifest := "subscriptions:\n"
	for i := range n {
		const entry = "- {name: s%d, tag: projo-managed-%[1]d, " +
			"criteria: 'Goal?subject=Patient/%[1]d', queue: q-%[1]d}\n"
		manifest += fmt.Sprintf(entry, i)
	}
	_, declaring := b.inMemory()
	declaring.operator = declaring.operator.With("MANIFESTS=" + rig.Folder(b.t, "s.yaml", manifest))
	declaring.operator.Run(0, "reconcile")
	count := func(m metered, whose string) {
		for _, command := range []string{"status", "doctor"} {
			used := m.during(func() { m.operator.Run(0, command) })
			row(fmt.Sprintf("`%s` with %d %s Subscriptions, all different", command, n, whose), used.String(), "", "")
		}
	}
	count(declaring, "declared")
	count(b.withSubscriptions(n), "undeclared")
}

func (b *bench) auditGrowth() {
	const plans, nights = 3000, 5
	server, m := b.inMemory()
	loadPlans(server, plans)
	for night := range nights {
		m.operator.With(fmt.Sprintf("RENEW_WINDOW=%dd", 10+2*night)).Run(0, "renew")
	}
	b.expect(m.database, "SELECT sum(cardinality(plans)) FROM operator.audit", plans*nights)
	const growth = `SELECT count(*) / %d || ' row a night, ' || sum(pg_column_size(a.*)) * 365 / %[1]d / 1000000 ||
		' MB a year before compression' FROM operator.audit a`
	row("`operator.audit` at 3000 plans", rig.SQL(b.t, m.database, fmt.Sprintf(growth, nights))[0], "", "")
}

// verifyInParts lets the schedule come round each minute.
func (b *bench) verifyInParts() {
	const n = 1_200_000
	server, m := b.inMemory()
	start := time.Now().AddDate(-1, 0, 0)
	for i := range n {
		id := strconv.Itoa(1_000_000 + i)
		basic := `{"resourceType":"Basic","id":"` + id + `"}`
		server.Server.Load("Basic", id, basic, start.Add(time.Duration(i)*time.Second))
	}
	const basics = `{name: basics, resource: Basic, select: [{column: [{name: id, path: id}]}]}`
	o := m.operator.With("MANIFESTS="+rig.Folder(b.t, "v.yaml", basics), "FHIR_URL="+server.URL)
	o.Run(0, "sweep")
	daemon := o.With("VERIFY_SCHEDULE=* * * * *").Serve()
	defer daemon.Terminate()
	for night := 1; night <= 2; night++ {
		const runs = `SELECT count(*) FROM operator.runs WHERE job = 'verify'`
		for rig.SQL(b.t, m.database, runs)[0] != strconv.Itoa(night) && daemon.Running() {
			time.Sleep(200 * time.Millisecond)
		}
		read := rig.SQL(b.t, m.database, `SELECT last_run #>> '{views,0,read}' FROM operator.jobs WHERE job = 'verify'`)
		row(fmt.Sprintf("The scheduled `verify` of %d, night %d", n, night), read[0]+" read", "", "")
	}
}
