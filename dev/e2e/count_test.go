package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
)

// fill writes n blood pressures, in transactions of a size. Each transaction has a time of its own.
func (b bed) fill(n, transaction int) {
	for batch := range slices.Chunk(pressures(n, 120), transaction) {
		b.server.Transact(batch)
	}
}

// damageOnHAPI spoils the stored body of a resource's current version.
func (b bed) damageOnHAPI(id string) {
	rig.SQL(b, services.HAPIPostgres.URL("hapi"),
		`UPDATE hfj_res_ver v SET res_text_vc = '{"status": MARKER' FROM hfj_resource r
		WHERE fhir_id = '`+id+`' AND v.res_id = r.res_id AND v.res_ver = r.res_ver`)
}

// The tests of the feed's own guards refuse counts, which would mend what a missing guard lets through.

func TestATornPageLosesNoRowOfALoadOrARebuild(t *testing.T) {
	b := onHAPI(t)
	b.fill(60, 3)
	b.standIn.Switch(firearrow.Switches{NoCounts: true})
	views := b.bp()
	for i, place := range []int{9, 4, 0} {
		page := b.server.OK("GET", "Observation?_sort=_lastUpdated,_id&_count=10&_offset=0", "")
		id := page.Get(fmt.Sprintf("entry.%d.resource.id", place)).Str
		b.standIn.Inject(firearrow.Fault{
			Kind:     firearrow.Torn,
			Contains: "%2C_id",
			Times:    1,
			Resource: rig.BP(id, "p1", "amended", 130+i, 85),
		})
		o := b.operator.With("SWEEP_PAGE_SIZE=10", "SWEEP_OVERLAP=0s", "MANIFESTS="+rig.Folder(t, "bp.yaml", views))
		o.Run(0, "sweep")
		b.contains(b.stored(id), "2|f|f|")
		b.viewEqualsServer()
		views += fmt.Sprintf("      - {name: added%d, path: status}\n", i)
	}
}

func TestAChangeThatIsHiddenTakesNoOtherWithIt(t *testing.T) {
	b := onHAPI(t)
	o := b.operator.With("SWEEP_OVERLAP=0s")
	o.Run(0, "sweep")
	b.fill(301, 100)
	b.server.AddTag("Observation/o300", "hidden")
	b.standIn.Switch(firearrow.Switches{HideTag: "hidden", NoCounts: true})
	b.contains(o.Run(0, "sweep").Stdout(), "refused")
	b.equal(b.sql(`SELECT count(*) FROM bp`), "300")
	b.contains(o.Run(1, "status").Stdout(), "the server refuses counts")
	b.contains(o.Start("doctor").Expect(0).Stdout(), "warn  count Observation")

	b.standIn.Switch(firearrow.Switches{HideTag: "hidden"})
	b.contains(o.Run(0, "sweep").Stdout(), "explained")
	b.contains(o.Run(1, "status").Stdout(), "1 withheld from this role")
	b.equal(o.JSON(0, "sweep").Get("views.0.read").Int(), int64(0))
}

func TestADamagedResourceHoldsUpNoOther(t *testing.T) {
	b := onHAPI(t)
	o := b.operator.With("SWEEP_OVERLAP=0s")
	b.fill(60, 20)
	b.damageOnHAPI("o031")
	loading := o.Run(1, "sweep")
	b.contains(loading.Stdout(), "bp (unreadable)", "Observation/o031")
	b.equal(
		[]any{b.sql(`SELECT count(*) FROM bp`), strings.Contains(loading.Stdout()+loading.Log(), "MARKER")},
		[]any{"59", false},
	)

	b.server.Transact(pressures(10, 130))
	b.server.OK("DELETE", "Observation/o040", "")
	b.damageOnHAPI("o005")
	b.contains(o.Run(1, "sweep").Stdout(), "2 Observations", "Observation/o005, Observation/o031")
	b.equal(b.sql(`SELECT count(*), count(*) FILTER (WHERE systolic = 130) FROM bp`), "58|9")
	b.contains(o.Run(1, "status").Stdout(), "bp (unreadable)")
	b.contains(o.Run(1, "verify").Stdout(), "Observation/o005, Observation/o031")

	rig.SQL(t, services.HAPIPostgres.URL("hapi"),
		`UPDATE hfj_res_ver SET res_text_vc = '`+pressures(1, 99)[0]+`' WHERE res_text_vc LIKE '%MARKER'`)
	o.Run(0, "verify")
	b.contains(o.Run(0, "sweep").Stdout(), "agrees")
	b.viewEqualsServer()
}

func TestTheCountFindsAnExpungeAndADeleteWithoutHistory(t *testing.T) {
	b := onHAPI(t)
	o := b.operator.With("SWEEP_PAGE_SIZE=10", "SWEEP_OVERLAP=0s")
	b.fill(100, 5)
	o.Run(0, "sweep")
	b.standIn.Switch(firearrow.Switches{NoHistory: true})
	b.server.Expunge("Observation/o017")
	b.server.OK("DELETE", "Observation/o071", "")
	tally := o.JSON(0, "sweep").Get("views.0")
	b.equal(
		[]any{tally.Get("repaired").Int(), tally.Get("count").Str, tally.Get("read").Int() < 50},
		[]any{int64(2), "agrees", true},
	)
	b.viewEqualsServer()
}

func TestTwentyLoadsUnderContinuousUpdates(t *testing.T) {
	const n, loads = 300, 20
	b := onHAPI(t)
	b.fill(n, 4)
	var stop atomic.Bool
	var writer sync.WaitGroup
	finish := func() {
		stop.Store(true)
		writer.Wait()
	}
	defer finish()
	writer.Go(func() {
		// Every other resource stays at rest, so that no later history can make up for a load that skips it.
		for random := rand.New(rand.NewPCG(1, 2)); !stop.Load(); {
			id := fmt.Sprintf("o%03d", 2*random.IntN(n/2))
			b.server.Do("PUT", "Observation/"+id, rig.BP(id, "p1", "amended", 100+random.IntN(80), 85))
		}
	})
	copies := make([]bed, loads)
	rig.Parallel(4, loads, func(i int) {
		c := newBed(t, b.server, b.standIn, services.URL)
		c.operator = c.operator.With("SWEEP_PAGE_SIZE=10", "SWEEP_OVERLAP=0s")
		c.equal(c.operator.JSON(0, "sweep").Get("views.0.count").Str, "agrees")
		c.equal(c.sql(`SELECT count(*) FROM bp`), fmt.Sprint(n))
		copies[i] = c
	})
	finish()
	if t.Failed() {
		return
	}
	for _, c := range copies {
		// A write that was in flight at the checkpoint needs the overlap.
		c.operator.With("SWEEP_PAGE_SIZE=200", "SWEEP_OVERLAP=5s").Run(0, "sweep")
		c.viewEqualsServer()
	}
}

func TestErasureTakesNoOtherPatientsData(t *testing.T) {
	b := onHAPI(t)
	moved := []string{"a", "b", "c", "d", "e"}
	for _, id := range append(moved, "stays") {
		b.server.Put(rig.BP(id, "dup", "final", 120, 80))
	}
	for id, base := range map[string]string{
		"foreign":    "https://other.example/fhir",
		"configured": services.URL,
		"own":        services.HAPIURL,
	} {
		b.server.Put(rig.Edit(rig.BP(id, "", "final", 120, 80), "subject.reference", base+"/Patient/dup"))
	}
	b.operator.Run(0, "sweep")
	b.equal(b.sql(`SELECT count(patient_id), max(resource_id) FILTER (WHERE patient_id IS NULL) FROM bp`), "8|foreign")
	for _, id := range moved {
		b.server.Put(rig.BP(id, "real", "final", 120, 80))
	}
	b.operator.Run(0, "erase", "Patient/dup", "--yes")
	b.operator.Run(0, "sweep")
	b.equal(
		b.sql(`SELECT resource_id, patient_id FROM bp_projection ORDER BY 1`),
		"a|real b|real c|real d|real e|real foreign|",
	)
	b.operator.Run(0, "verify", "--dry-run")
}

func TestATypeThatHangsDelaysNoOther(t *testing.T) {
	b := onHAPI(t)
	const tasks = "{name: tasks, resource: Task, select: [{column: [{name: status, path: status}]}]}"
	// Nothing times out, so whatever waits for the Observations waits for good.
	o := b.withQueues().WithIntake().With(
		"FHIR_TIMEOUT=1h",
		"INTERVAL=200ms",
		"QUEUES_INTAKE=own",
		"MANIFESTS="+rig.Folder(t, "bp.yaml", b.bp(), "tasks.yaml", tasks),
	)
	b.standIn.Switch(firearrow.Switches{NoOperations: true}) // Only the test feeds the queue.
	o.Run(0, "sweep")
	o.Run(0, "queues", "ensure")
	b.standIn.Inject(firearrow.Fault{Kind: firearrow.Delay, Delay: day, Contains: "Observation"})
	task := func(id string) string {
		b.server.Put(`{"resourceType":"Task","id":"` + id + `","status":"ready"}`)
		return rig.Edit(rig.Event("Created", id, 1), "data.resourceType", "Task")
	}
	await := func(id string) {
		rig.Eventually(t, id+" is stored", func() bool {
			return b.sql(`SELECT status FROM tasks WHERE resource_id = '`+id+`'`) == "ready"
		})
	}
	sweeping := o.Serve()
	for _, id := range []string{"swept", "again"} {
		task(id)
		await(id)
	}
	sweeping.Kill()

	o.Run(0, "pause", "sweep", "--reason", "test")
	daemon := o.Serve()
	intake := daemon.Intake()
	for i := range 12 {
		go intake.Do("POST", "events", rig.Event("Created", fmt.Sprint("o", i), 1))
	}
	for i := range 128 {
		rig.Must(t, services.Azurite.Enqueue("own", rig.Event("Created", fmt.Sprint("q", i), 1)))
	}
	intake.OK("POST", "events", task("hinted"))
	rig.Must(t, services.Azurite.Enqueue("own", task("queued")))
	await("queued")
	// None of those before it has given up yet.
	b.equal(daemon.Metric(`fhir_operator_hints_total{outcome="PutBack"`), 0.0)
}

func TestTheOverlapIsReadAgainOnlyWhenItHasChanged(t *testing.T) {
	b := onHAPI(t)
	read := func() int64 { return b.operator.JSON(0, "sweep").Get("views.0.read").Int() }
	read()
	b.server.Transact(pressures(50, 120))
	b.server.OK("DELETE", "Observation/o001", "")
	b.equal([]int64{read(), read()}, []int64{51, 0})

	// The one that is expunged shares a stretch with the one that commits late, so that no count of it changes.
	b.server.Put(rig.BP("expunged", "p1", "final", 120, 80))
	held := b.holdCommit("late")
	read()
	b.server.Expunge("Observation/expunged")
	held.Wait()
	read()
	b.viewEqualsServer()
	b.equal(read(), int64(0))
}
