package main

import (
	"cmp"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/memfhir"
	"github.com/fhiroperator/fhir-operator/dev/rig"
)

func (b *bench) sweeper() (o rig.Operator, database string) {
	database = rig.NewDatabase(b.t, b.postgres)
	return b.operator.With("FHIR_URL="+b.HAPIURL, "MANIFESTS="+b.views, "DATABASE_URL="+database), database
}

// firstLoad alternates with the ceiling three times, and reports the round whose ratio is the median.
func (b *bench) firstLoad() (o rig.Operator, database string) {
	n := b.copies * perCopy
	fetchAll := b.ceiling(bySearch, 8000)
	type round struct {
		load, ceiling float64
		memory        string
	}
	rounds := make([]round, 3)
	for i := range rounds {
		o, database = b.sweeper()
		rounds[i].ceiling = perSecond(n, fetchAll)
		rounds[i].load, rounds[i].memory = b.sweep(o, database)
	}
	slices.SortFunc(rounds, func(a, b round) int { return cmp.Compare(a.load/a.ceiling, b.load/b.ceiling) })
	b.loadRate = rounds[1].load
	compare(fmt.Sprintf("First load, %d", n), b.loadRate, rounds[1].ceiling, "ceiling", rounds[1].memory)
	return o, database
}

func (b *bench) sweep(o rig.Operator, database string, args ...string) (perSecond float64, memory string) {
	perSecond, memory = measure(o, b.copies*perCopy, append([]string{"sweep"}, args...)...)
	b.expect(database, "SELECT count(*) FROM bp", b.copies*pressuresPerCopy)
	return perSecond, memory
}

// sweepHistory empties the views, and fills them again from _history.
func (b *bench) sweepHistory(o rig.Operator, database string) (perSecond float64, memory string) {
	const tables = `SELECT 'operator.versions_' || id || ', ' || name FROM operator.views`
	for _, table := range rig.SQL(b.t, database, tables) {
		rig.SQL(b.t, database, "TRUNCATE "+table)
	}
	return b.sweep(o, database, "--since", "2000-01-01")
}

func (b *bench) catchUp(o rig.Operator, database string) {
	ceiling := perSecond(b.copies*perCopy, b.ceiling(byHistory, 8000))
	operator, memory := b.sweepHistory(o, database)
	b.catchUpRate = operator
	compare(fmt.Sprintf("Catch-up by `_history`, %d", b.copies*perCopy), operator, ceiling, "ceiling", memory)
}

func (b *bench) load() {
	b.startHAPI(20)
	for range 6 { // The JVM is slow until it has compiled these paths.
		b.ceiling(bySearch, 8000)()
		b.ceiling(byHistory, 8000)()
	}
	o, database := b.firstLoad()
	b.catchUp(o, database)

	b.startHAPI(200)
	n := b.copies * perCopy
	o, database = b.firstLoad()
	smallWindows := perSecond(n, b.ceiling(bySearch, 1000))
	compare("The same first load", b.loadRate, smallWindows, "ceiling with windows of 1,000", "")
	design := newPerEvent(b.t, b.HAPIURL, rig.NewDatabase(b.t, b.postgres))
	ids := pressures(0, 30_000)
	rig.Parallel(8, 20_000, func(i int) { design.handle(ids[i], 1) })
	designRate := perSecond(10_000, func() {
		rig.Parallel(8, 10_000, func(i int) { design.handle(ids[20_000+i], 1) })
	})
	compare("The same first load", b.loadRate, designRate, "per event", "")

	ceiling := perSecond(n, b.ceiling(bySearch, 8000))
	verify, memory := measure(o, n, "verify")
	b.expect(database, "SELECT max(writes) FROM operator.versions_1", 1)
	compare(fmt.Sprintf("`verify`, %d, no row written", n), verify, ceiling, "ceiling", memory)
	b.proof(o, database, time.Duration(float64(n)/ceiling*float64(time.Second)))
	b.catchUp(o, database)
	b.bystander()
}

// proof times the whole command, with its start-up, against a download of everything.
func (b *bench) proof(o rig.Operator, database string, download time.Duration) {
	report := func(path string, took time.Duration) {
		ratio := fmt.Sprintf("%.3f", took.Seconds()/download.Seconds())
		row(path, milliseconds(took), milliseconds(download)+", ceiling", ratio)
	}
	n := b.copies * perCopy
	report(fmt.Sprintf("An idle sweep, which counts %d", n), median(5, func() { o.Run(0, "sweep") }))
	var samples []time.Duration
	for _, id := range []string{"c20-7", "c70-7", "c110-7", "c150-7", "c190-7"} { // None of these is in a tie.
		rig.SQL(b.t, database, `DELETE FROM bp WHERE resource_id = '`+id+`';
			DO $$ BEGIN EXECUTE format('DELETE FROM operator.versions_%s WHERE resource_id = %L',
				(SELECT id FROM operator.views WHERE name = 'bp'), '`+id+`'); END $$`)
		samples = append(samples, timed(func() { o.Run(0, "sweep") }))
		b.expect(database, "SELECT count(*) FROM bp", b.copies*pressuresPerCopy)
	}
	report("A sweep that finds one skipped row among them", percentile(samples, 50))
}

func (b *bench) large() {
	b.startHAPI(2000)
	o, database := b.sweeper()
	load, memory := b.sweep(o, database)
	compare("First load, 2000000", load, b.loadRate, "itself at 200000", memory)
	catchUp, memory := b.sweepHistory(o, database)
	compare("Catch-up by `_history`, 2000000", catchUp, b.catchUpRate, "itself at 200000", memory)
}

// bystander reads one resource every 20 ms, as Projo's own traffic would, first alone and then during a load.
func (b *bench) bystander() {
	probe := func(while func() bool) string {
		var samples []time.Duration
		for ; while(); time.Sleep(20 * time.Millisecond) {
			samples = append(samples, timed(func() { b.hapi.OK("GET", "Observation/seed-1", "") }))
		}
		return "median " + milliseconds(percentile(samples, 50)) + ", p99 " + milliseconds(percentile(samples, 99))
	}
	until := time.Now().Add(5 * time.Second)
	alone := probe(func() bool { return time.Now().Before(until) })
	o, _ := b.sweeper()
	row("Another client's read during a first load", probe(o.Start("sweep").Running), alone+", with no load", "")
}

// instant sweeps from memory, so that the operator and PostgreSQL are the limit.
func (b *bench) instant() {
	pressure := func(id string, n int) string { return rig.BP(id, "p"+strconv.Itoa(n%20_000), "final", 120, 80) }
	for _, set := range []struct {
		name, view string
		n          int
		resource   func(id string, n int) string
	}{
		{"blood pressures", b.bpView(), 200_000, pressure},
		{"resources of 16 KB", labs, 20_000, large},
	} {
		server := memfhir.New()
		start := time.Now().AddDate(-1, 0, 0)
		for i := range set.n {
			id := strconv.Itoa(1_000_000 + i)
			server.Load("Observation", id, set.resource(id, i), start.Add(time.Duration(i)*time.Second))
		}
		listener := httptest.NewServer(server)
		runtime.GC()
		var rates []float64
		var memory string
		for range 3 {
			database := rig.NewDatabase(b.t, b.postgres)
			o := b.operator.With(
				"FHIR_URL="+listener.URL+"/fhir",
				"DATABASE_URL="+database,
				"MANIFESTS="+rig.Folder(b.t, "view.yaml", set.view),
			)
			var perSecond float64
			perSecond, memory = measure(o, set.n, "sweep")
			b.expect(database, "SELECT count(*) FROM operator.versions_1", set.n)
			rates = append(rates, perSecond)
		}
		row(fmt.Sprintf("Sweep from memory, %d %s", set.n, set.name), rate(percentile(rates, 50))+memory, "", "")
		listener.Close()
	}
}

func (b *bench) view() {
	const n = 300_000
	dir := rig.Folder(b.t, "bp.yaml", b.bpView())
	var lines strings.Builder
	for i := range n {
		lines.WriteString(rig.BP("o"+strconv.Itoa(i), "p"+strconv.Itoa(i%20_000), "final", 100+i%60, 60+i%40) + "\n")
	}
	rig.Must(b.t, os.WriteFile(filepath.Join(dir, "in.ndjson"), []byte(lines.String()), 0o600))
	o := b.operator
	o.Env = []string{"GOMAXPROCS=1"}
	for _, output := range []string{"json", "text"} {
		took := median(3, func() {
			o.Run(0, "view", filepath.Join(dir, "bp.yaml"), filepath.Join(dir, "in.ndjson"), "--output", output)
		})
		row("`view` with `bp`, one core, as "+output, rate(n/took.Seconds()), "", "")
	}
}

// erase fills the tables by SQL, since how the rows came there makes no difference.
func (b *bench) erase() {
	m := rig.NewInMemory(b.t).Listen()
	database := rig.NewDatabase(b.t, b.postgres)
	o := b.operator.With("FHIR_URL="+m.URL, "DATABASE_URL="+database)
	o.Run(0, "reconcile")
	o.Run(0, "sweep")
	rig.SQL(b.t, database, `
		INSERT INTO operator.versions_1 SELECT i, 1, 1, now(), now(), false, false, false, ARRAY['p' || i % 20000]
			FROM generate_series(1, 2000000) i;
		INSERT INTO bp SELECT i, 'p' || i % 20000, '2026-01-01', 120, 80 FROM generate_series(1, 2000000) i`)
	patient := 0
	took := median(5, func() {
		patient++
		o.Run(0, "erase", "Patient/p"+strconv.Itoa(patient), "--yes")
	})
	b.expect(database, "SELECT count(*) FROM bp", 2_000_000-500)
	row("`erase`, one patient's 100 of 2,000,000 rows", milliseconds(took), "", "")
	took = median(9, func() { o.Run(0, "status") })
	row("`status` with 2,000,000 rows, server in memory", milliseconds(took), "", "")
	// Autovacuum would otherwise work through the next part.
	rig.SQL(b.t, database, "DROP SCHEMA operator CASCADE; DROP TABLE bp")
}
