package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/rig"
)

// timing is how long one thing took.
type timing struct {
	path string
	took time.Duration
}

// tenfold runs a scene at a usual size and at ten times that. A ratio much above 10 is a fault.
func tenfold(usual int, unit string, scene func(n int) []timing) {
	small, large := scene(usual), scene(10*usual)
	for i, t := range large {
		row(fmt.Sprintf("%s, %d %s", t.path, 10*usual, unit), milliseconds(t.took),
			fmt.Sprintf("%s, at %d", milliseconds(small[i].took), usual),
			fmt.Sprintf("%.1f", t.took.Seconds()/small[i].took.Seconds()))
	}
}

func command(o rig.Operator, code int, args ...string) timing {
	return timing{"`" + strings.Join(args, " ") + "`", timed(func() { o.Run(code, args...) })}
}

// firstRuns starts the service, and returns how long the first run of each of some jobs takes.
func (b *bench) firstRuns(m metered, jobs ...string) (timings []timing) {
	rig.SQL(b.t, m.database, `DELETE FROM operator.runs`)
	daemon := m.operator.Serve()
	defer daemon.Terminate()
	for _, job := range jobs {
		var seconds []string
		rig.Eventually(b.t, job+" has run", func() bool {
			time.Sleep(50 * time.Millisecond)
			seconds = rig.SQL(b.t, m.database, `SELECT seconds FROM operator.runs WHERE NOT failed AND job = '`+job+`'`)
			return len(seconds) > 0
		})
		took, err := time.ParseDuration(seconds[0] + "s")
		rig.Must(b.t, err)
		timings = append(timings, timing{"The job `" + job + "`", took})
	}
	return timings
}

// scaling is against the server in memory.
func (b *bench) scaling() {
	tenfold(50, "Subscriptions", func(n int) []timing {
		m := b.withSubscriptions(n)
		commands := []timing{
			command(m.operator, 0, "status"),
			command(m.operator, 0, "doctor"),
			command(m.operator, 0, "diff"),
		}
		return append(commands, b.firstRuns(m, "criteria")...)
	})
	tenfold(500, "lost messages", b.lostMessages)
	tenfold(20_000, "rows", b.changedView)
	tenfold(10_000, "resources", b.savedBundle)
}

func (b *bench) lostMessages(n int) []timing {
	server, m := b.inMemory()
	m.operator.Run(0, "reconcile")
	m.operator.Run(0, "stop", "cr-events", "--reason", "bench")
	for i := range n {
		id := "r" + strconv.Itoa(i)
		server.FHIR.Put(rig.Edit(rig.WhatsApp(id, "active"), "subject.reference", "Patient/p"+strconv.Itoa(i%50)))
	}
	m.operator.Run(0, "reconcile", "--reactivate")
	timings := append(b.firstRuns(m, "deliveries"),
		command(m.operator, 1, "missed"),
		command(m.operator, 1, "status"),
		command(m.operator, 1, "status", "Patient/p7"))
	return append(timings,
		command(m.operator, 0, "missed", "cr-events", "--dismiss", "--reason", "bench"),
		command(m.operator, 0, "history"))
}

func (b *bench) changedView(n int) []timing {
	server, m := b.inMemory()
	loadPressures(server, n)
	m.operator = m.operator.With("FHIR_URL="+server.URL, "MANIFESTS="+rig.Folder(b.t, "bp.yaml", b.bpView()))
	load := timed(func() { m.operator.Run(0, "sweep") })
	const status = "      - {name: status, path: status, tag: [{name: operator/index, value: true}]}\n"
	m.operator = m.operator.With("MANIFESTS=" + rig.Folder(b.t, "bp.yaml", b.bpView()+status))
	diff := timed(func() { m.operator.Run(1, "diff") })
	change := timed(func() { m.operator.Run(0, "sweep") })
	b.expect(m.database, "SELECT count(status) FROM bp", n)
	count := timed(func() { b.expect(m.database, "SELECT row_count FROM operator_views", n) })
	return []timing{
		{"`sweep`: a first load with its index", load},
		{"`diff` of a changed view", diff},
		{"`sweep`: a column more, with its index", change},
		{"`row_count` in `operator_views`", count},
	}
}

func (b *bench) savedBundle(n int) []timing {
	entries := make([]string, n)
	for i := range entries {
		entries[i] = `{"resource":` + rig.BP("o"+strconv.Itoa(i), "p1", "final", 120, 80) + "}"
	}
	dir := rig.Folder(b.t, "bp.yaml", b.bpView())
	bundle := filepath.Join(dir, "bundle")
	text := "{\n\"resourceType\":\"Bundle\",\"entry\":[\n" + strings.Join(entries, ",\n") + "]}"
	rig.Must(b.t, os.WriteFile(bundle, []byte(text), 0o600))
	took := timed(func() { b.operator.Run(0, "view", filepath.Join(dir, "bp.yaml"), bundle, "--output", "csv") })
	return []timing{{"`view` of one Bundle, as CSV", took}}
}

// eraseMany erases ever more patients, of ten rows each, while hints arrive one after another.
func (b *bench) eraseMany() {
	server, m := b.inMemory()
	sizes := []int{2500, 5000, 10_000, 20_000}
	const patients = 40_000
	loadPressures(server, patients*10)
	o := m.operator.With("FHIR_URL=" + server.URL)
	o.Run(0, "sweep")
	daemon := o.WithIntake().Serve()
	defer daemon.Terminate()
	intake := daemon.Intake()
	erased, hints := 0, 0
	for _, size := range sizes {
		args := []string{"erase"}
		for i := range size {
			args = append(args, "Patient/p"+strconv.Itoa(erased+i))
		}
		erased += size
		preview := timed(func() { o.Run(0, args...) })
		var waits []time.Duration
		took := timed(func() {
			erasure := o.Start(append(args, "--yes")...)
			for ; erasure.Running(); time.Sleep(20 * time.Millisecond) {
				hints++
				id := "hinted-" + strconv.Itoa(hints)
				server.FHIR.Put(rig.BP(id, "hinted", "final", 120, 80))
				event := rig.Event("Created", id, 1)
				waits = append(waits, timed(func() { intake.OK("POST", "events", event) }))
			}
			erasure.Expect(0)
		})
		b.expect(m.database, "SELECT count(*) FROM bp", (patients-erased)*10+hints)
		row(fmt.Sprintf("`erase` of %d patients", size),
			milliseconds(took)+"; no hint waited more than "+milliseconds(slices.Max(waits)),
			milliseconds(preview)+", its preview", fmt.Sprintf("%.2f ms each", took.Seconds()*1000/float64(size)))
	}
}
