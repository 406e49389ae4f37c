package main

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/rig"
)

// metered is an operator whose views are loaded from HAPI, and whose requests are counted.
type metered struct {
	*meter
	operator rig.Operator
	database string
}

func (b *bench) metered() metered {
	m := metered{meter: newMeter(b.t, b.URL), database: rig.NewDatabase(b.t, b.postgres)}
	m.operator = b.operator.With(
		"FHIR_URL="+m.URL, "FHIR_TOKEN="+b.StandIn.Token, "MANIFESTS="+b.views, "DATABASE_URL="+m.database)
	m.operator.Run(0, "sweep")
	return m
}

func (b *bench) awaitRows(database, condition string, want int) {
	rig.Eventually(b.t, "the rows are stored", func() bool {
		return rig.SQL(b.t, database, `SELECT count(*) FROM bp WHERE `+condition)[0] == strconv.Itoa(want)
	})
}

func (b *bench) awaitSweeps(database string, more int) {
	count := func() int {
		n, _ := strconv.Atoi(rig.SQL(b.t, database, `SELECT count(*) FROM operator.runs WHERE job = 'sweep'`)[0])
		return n
	}
	target := count() + more*len(types)
	rig.Eventually(b.t, "it has swept", func() bool {
		time.Sleep(100 * time.Millisecond)
		return count() >= target
	})
}

func downloads(path string, used usage, changes int, note string) {
	row(path, fmt.Sprintf("%d entries in %s%s", used.entries, used, note), fmt.Sprintf("%d changes", changes),
		fmt.Sprintf("%.2f", float64(used.entries)/float64(changes)))
}

// costs counts what the daily work asks of HAPI. It writes resources of its own, so it comes after the timed parts.
func (b *bench) costs() {
	b.startHAPI(200)
	m := b.metered()
	b.mending(m)
	b.pings(m)
	const changes = 1000
	busy, _ := b.steadyWrites(m, "steady", changes)
	downloads("Steady writes, with the overlap as long as the interval", busy, changes, "")
}

func (b *bench) mending(m metered) {
	var verifyTook time.Duration
	verify := m.during(func() { verifyTook = timed(func() { m.operator.Run(0, "verify") }) })
	mend := func(path string, fault func(id string)) {
		var times []time.Duration
		var used usage
		for _, id := range []string{"c21-7", "c71-7", "c111-7", "c151-7", "c191-7"} { // None of these is in a tie.
			fault(id)
			one := m.during(func() { times = append(times, timed(func() { m.operator.Run(0, "sweep") })) })
			used = used.plus(one, 0.2)
		}
		took := percentile(times, 50)
		ofTime, ofBytes := took.Seconds()/verifyTook.Seconds(), float64(used.bytes)/float64(verify.bytes)
		baseline := milliseconds(verifyTook) + "; " + verify.String() + ", `verify`"
		row(path, milliseconds(took)+"; "+used.String(), baseline, fmt.Sprintf("%.3f; %.4f", ofTime, ofBytes))
	}
	pressures := b.copies * pressuresPerCopy
	mend("Mending one expunge among 200000", func(id string) { b.hapi.Expunge("Observation/" + id) })
	b.expect(m.database, "SELECT count(*) FROM bp", pressures-5)
	mend("Mending one commit a year late", func(id string) {
		b.hapi.Put(rig.BP("late-"+id, "late", "final", 120, 80))
		b.hapiSQL(`
			WITH late AS (
				UPDATE hfj_resource SET res_updated = res_updated - interval '1 year' WHERE fhir_id = 'late-` + id + `'
				RETURNING res_id, res_updated)
			UPDATE hfj_res_ver v SET res_updated = late.res_updated FROM late WHERE v.res_id = late.res_id`)
	})
	b.expect(m.database, "SELECT count(*) FROM bp", pressures)
}

func (b *bench) pings(m metered) {
	const imported, single = 2000, 15
	daemon := m.operator.WithIntake().Serve()
	defer daemon.Terminate()
	b.awaitSweeps(m.database, 1)
	var resources []string
	for i := range imported {
		resources = append(resources, rig.BP("imported-"+strconv.Itoa(i), "imported", "final", 120, 80))
	}
	var waits []time.Duration
	used := m.during(func() {
		for batch := range slices.Chunk(resources, 250) {
			b.hapi.Transact(batch)
		}
		daemon.Intake().OK("POST", "hook", "")
		b.awaitRows(m.database, `patient_id = 'imported'`, imported)
		for i := range single {
			b.hapi.Put(rig.BP("pinged-"+strconv.Itoa(i), "pinged", "final", 120, 80))
			waits = append(waits, timed(func() {
				daemon.Intake().OK("POST", "hook", "")
				b.awaitRows(m.database, `patient_id = 'pinged'`, i+1)
			}))
		}
	})
	downloads("2000 imported, then 15 changes, each with a ping", used, imported+single,
		"; each stored within "+milliseconds(slices.Max(waits)))
}

// steadyWrites keeps the defaults' proportion of overlap to interval, at a sixtieth of their size. It returns
// the cost, and how much of that is beyond the cost of idling.
func (b *bench) steadyWrites(m metered, patient string, changes int) (busy, extra usage) {
	const sweeps = 8
	daemon := m.operator.With("INTERVAL=5s", "SWEEP_OVERLAP=5s").Serve()
	defer daemon.Terminate()
	b.awaitSweeps(m.database, 3)
	var idleTook, busyTook time.Duration
	idle := m.during(func() { idleTook = timed(func() { b.awaitSweeps(m.database, 2) }) })
	busy = m.during(func() {
		busyTook = timed(func() {
			pace := time.NewTicker(sweeps * 5 * time.Second / time.Duration(changes))
			defer pace.Stop()
			rig.Parallel(4, changes, func(i int) {
				<-pace.C
				b.hapi.Put(rig.BP(patient+"-"+strconv.Itoa(i), patient, "final", 120, 80))
			})
			b.awaitRows(m.database, `patient_id = '`+patient+`'`, changes)
			b.awaitSweeps(m.database, 2)
		})
	})
	return busy, busy.plus(idle, -busyTook.Seconds()/idleTook.Seconds())
}

// day watches five minutes on the default settings, in which each frequent job runs, and scales them up. The hourly
// work is taken to be that of a start.
func (b *bench) day() {
	b.startHAPI(200)
	m := b.metered()
	verify := m.during(func() { m.operator.Run(0, "verify") })
	_, perThousandChanges := b.steadyWrites(m, "daily", 1000)
	const watched, busyChanges = 5 * time.Minute, 1_000_000
	shipped := rig.ProjectFile(b.t, "manifests/base/declarations/subscriptions.yaml")
	folder := rig.Folder(b.t, "subscriptions.yaml", shipped, "bp.yaml", b.bpView())
	o := m.operator.With("MANIFESTS="+folder, "DATABASE_URL="+rig.NewDatabase(b.t, b.postgres),
		"QUEUES_CONNECTION_STRING="+b.Azurite.ConnectionString)
	o.Run(0, "reconcile")
	o.Run(0, "sweep")
	var daemon *rig.Process
	start := m.during(func() {
		daemon = o.Serve()
		time.Sleep(15 * time.Second)
	})
	defer daemon.Terminate()
	steady := m.during(func() { time.Sleep(watched) })
	idle := usage{}.plus(steady, float64(24*time.Hour/watched)).plus(start, 24)
	row("An idle day on the defaults, with no plans", idle.String(), "and "+verify.String()+" for `verify`", "")
	row("A day with 1000000 changes, found by sweeps", idle.plus(perThousandChanges, busyChanges/1000).String(), "", "")
}
