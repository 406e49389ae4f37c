package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/dev/stack"
)

// pressures makes n small blood pressures, which HAPI indexes quickly.
func pressures(n, systolic int) (resources []string) {
	const pressure = `{"resourceType":"Observation","id":"o%03d","subject":{"reference":"Patient/p%d"},"component":[` +
		`{"code":{"coding":[{"code":"8480-6"}]},"valueQuantity":{"value":%d}},` +
		`{"code":{"coding":[{"code":"8462-4"}]},"valueQuantity":{"value":80}}]}`
	for i := range n {
		resources = append(resources, fmt.Sprintf(pressure, i, i%10, systolic))
	}
	return resources
}

func TestFiveHundredResourcesWithOneTimestamp(t *testing.T) {
	b := onHAPI(t)
	// With no overlap and no counts, nothing can make up for what a load skips.
	b.standIn.Switch(firearrow.Switches{NoCounts: true})
	o := b.operator.With("SWEEP_PAGE_SIZE=20", "SWEEP_OVERLAP=0s")
	b.server.Transact(pressures(500, 120))

	// After each of the first pages, resources that have been read leave the window.
	page := 0
	b.standIn.Inject(firearrow.Fault{Contains: "%2C_id", Times: 6, Then: func() {
		for i := page * 15; i < page*15+13; i++ {
			if id := fmt.Sprintf("o%03d", i); i%3 == 0 {
				b.server.OK("DELETE", "Observation/"+id, "")
			} else {
				b.server.Put(rig.BP(id, "p1", "amended", 130, 85))
			}
		}
		page++
	}})
	o.Run(0, "sweep")
	b.equal(page, 6)
	b.viewEqualsServer()

	b.server.Transact(pressures(500, 140))
	b.killedAt(o, "_offset=200", "sweep")
	o.Run(0, "sweep")
	b.viewEqualsServer()

	for i := range 50 {
		b.server.OK("DELETE", fmt.Sprintf("Observation/o%03d", i), "")
	}
	b.equal(o.JSON(0, "sweep").Get("views.0.tombstoned").Int(), int64(50))
	b.viewEqualsServer()

	fresh := newBed(t, b.server, b.standIn, services.URL)
	b.killedAt(fresh.operator.With("SWEEP_PAGE_SIZE=20"), "_offset=190", "sweep")
	fresh.operator.With("SWEEP_OVERLAP=0s").Run(0, "sweep")
	fresh.viewEqualsServer()
}

// holdCommit starts a create that commits 4 s later, and returns when its transaction has begun.
func (b bed) holdCommit(id string) *sync.WaitGroup {
	var held sync.WaitGroup
	held.Go(func() {
		b.server.Do("PUT", "Observation/"+id, rig.BP(id, "p1", "final", 150, 95), "X-Hold-Commit-Ms", "4000")
	})
	const heldTransactions = `SELECT count(*) FROM pg_stat_activity ` +
		`WHERE state = 'idle in transaction' AND now() - xact_start > '300 ms'`
	rig.Eventually(b, "the transaction is held", func() bool {
		return rig.SQL(b, services.HAPIPostgres.URL("hapi"), heldTransactions)[0] != "0"
	})
	return &held
}

func TestLateCommits(t *testing.T) {
	b := onHAPI(t)
	b.operator.Run(0, "sweep")
	held := b.holdCommit("late")
	b.server.Put(rig.BP("later", "p1", "final", 120, 80))
	b.operator.Run(0, "sweep")
	held.Wait()
	b.operator.Run(0, "sweep")
	b.equal(b.sql("SELECT resource_id FROM bp ORDER BY 1"), "late later")

	hasty := b.operator.With("SWEEP_OVERLAP=0s")
	held = b.holdCommit("past-the-overlap")
	hasty.Run(0, "sweep")
	held.Wait()
	hasty.Run(0, "sweep")
	b.viewEqualsServer()
}

func TestVerifyFindsWhatNoVersionShows(t *testing.T) {
	b := onHAPI(t)
	const tags = "{name: tags, resource: Observation, " +
		"select: [{forEach: meta.tag, column: [{name: code, path: code}]}]}"
	o := b.operator.With("MANIFESTS=" + rig.Folder(t, "bp.yaml", b.bp(), "tags.yaml", tags))
	b.server.Transact(pressures(20, 120))
	b.server.Transact(pressures(20, 121))
	o.Run(0, "sweep")
	const untouched = `SELECT max(xmin::text::bigint) FROM operator.versions_1`
	before := b.sql(untouched)
	o.Run(0, "verify")
	b.equal(b.sql(untouched), before)

	b.server.Expunge("Observation/o001")
	b.server.Put(rig.BP("o001", "p2", "final", 99, 60))
	b.equal(o.JSON(0, "sweep").Get("views.0.repaired").Int(), int64(1))
	b.viewEqualsServer()

	b.server.AddTag("Observation/o002", "reviewed")
	b.server.Expunge("Observation/o003")
	b.sql(`UPDATE bp SET systolic = 1 WHERE resource_id = 'o004'; ` +
		`DELETE FROM bp WHERE resource_id = 'o005'; ` +
		`INSERT INTO bp (resource_id) VALUES ('stray')`)
	b.equal(o.JSON(1, "verify", "--dry-run").Get("views.#.repaired|@ugly").Raw, "[4,2]")
	b.equal(o.JSON(0, "verify").Get("views.#.repaired|@ugly").Raw, "[4,2]")
	b.viewEqualsServer()
	b.equal(b.sql("SELECT * FROM tags"), "o002|reviewed")
	o.Run(0, "verify", "--dry-run")
}

func TestHAPIRestoredToAnEarlierDump(t *testing.T) {
	b := onHAPI(t)
	dump := filepath.Join(t.TempDir(), "hapi.dump")
	run := func(program string, args ...string) {
		cmd := exec.Command(stack.Program(program), append(args, "-d", services.HAPIPostgres.URL("hapi"))...)
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v: %s", program, err, output)
		}
	}
	b.server.Transact(pressures(10, 120))
	run("pg_dump", "-Fc", "-f", dump)
	b.server.Transact(pressures(15, 130))
	b.server.OK("DELETE", "Observation/o001", "")
	b.operator.Run(0, "sweep")

	services.HAPI.Kill()
	daemon := b.operator.With("RECHECK=1s").Serve()
	daemon.AwaitLog(`"msg":"failed"`)
	daemon.Admin().OK("GET", "healthz", "")
	run("pg_restore", "--clean", "--if-exists", dump)
	rig.Must(t, services.HAPI.Start())
	rig.Eventually(t, "the operator recovers by itself", b.server.AsDeclared)
	daemon.Terminate()

	b.server.Put(rig.BP("o002", "p1", "final", 99, 60)) // A second, and different, version 2.
	b.operator.Run(0, "sweep")
	b.viewEqualsServer()
}

// spread loads n blood pressures, a minute apart, that end a day ago.
func spread(m *rig.InMemory, n int) {
	for i := range n {
		id := "o" + strconv.Itoa(i)
		resource := rig.BP(id, "p"+strconv.Itoa(i%10), "final", 120, 80)
		m.Server.Load("Observation", id, resource, time.Now().Add(-day-time.Duration(n-i)*time.Minute))
	}
}

func TestALongLoadResumesAndHoldsUpNoRepair(t *testing.T) {
	b, m := inMemory(t)
	spread(m, 10_000)
	stalled := m.FHIR.OK("GET", "Observation/o8000", "").Get("meta.lastUpdated").Str
	b.standIn.Inject(firearrow.Fault{
		Kind:     firearrow.Delay,
		Delay:    time.Hour,
		Contains: "ge" + strings.ReplaceAll(stalled, ":", "%3A"),
	})
	daemon := b.operator.With("RECHECK=100ms").Serve()
	rig.Eventually(t, "the windows before it are stored", func() bool {
		return b.sql(`SELECT to_regclass('bp')`) != "" &&
			b.sql(`SELECT upper(loaded_spans) = '`+stalled+`' AND loaded_spans = multirange(range_merge(loaded_spans))
				FROM operator.views`) == "t"
	})
	rig.Eventually(t, "the Subscriptions exist", b.server.AsDeclared)
	b.server.OK("DELETE", "Subscription/"+b.managed("sidecar-cr-events").Get("id").Str, "")
	rig.Eventually(t, "one is repaired during the load", b.server.AsDeclared)
	daemon.Kill()
	b.standIn.Inject()
	b.equal(b.operator.JSON(0, "sweep").Get("views.0.read").Int(), int64(2000))
	b.viewEqualsServer()
}

func TestOtherHistoryDialects(t *testing.T) {
	for _, dialect := range []string{"microsoft", "none"} {
		t.Run(dialect, func(t *testing.T) {
			b, m := inMemory(t)
			m.Server.Microsoft = dialect == "microsoft"
			b.standIn.Switch(firearrow.Switches{NoHistory: dialect == "none"})
			o := b.operator.With("SWEEP_PAGE_SIZE=20")
			spread(m, 300)
			o.Run(0, "sweep")
			for i := range 50 {
				b.server.Put(rig.BP("o"+strconv.Itoa(i), "p1", "amended", 130, 85))
			}
			b.server.OK("DELETE", "Observation/o99", "")
			o.Run(0, "sweep")
			if dialect == "none" {
				b.equal(b.sql("SELECT count(*) FROM bp WHERE systolic = 130"), "50")
				b.contains(o.Run(1, "status").Stdout(), "no _history")
			}
			b.viewEqualsServer()
			b.equal(b.sql("SELECT version, deleted FROM bp_projection WHERE resource_id = 'o99'"), "2|t")
		})
	}
}

func TestDeletesAreFoundWhenHistoryComesBack(t *testing.T) {
	b, m := inMemory(t)
	o := b.operator.With("SWEEP_OVERLAP=0s")
	spread(m, 10)
	o.Run(0, "sweep")
	b.server.OK("DELETE", "Observation/o1", "")
	b.standIn.Switch(firearrow.Switches{NoHistory: true, NoCounts: true})
	o.Run(0, "sweep")
	b.standIn.Switch(firearrow.Switches{NoCounts: true})
	o.Run(0, "sweep")
	b.viewEqualsServer()

	// As after the server's clock was put back.
	b.sql(`UPDATE operator.views SET checkpoint = now() + interval '1 year'`)
	b.server.OK("DELETE", "Observation/o2", "")
	o.Run(0, "sweep")
	b.viewEqualsServer()
}

func TestALoadFindsTheDeleteOfWhatAHintStoredBeforeIt(t *testing.T) {
	b, m := inMemory(t)
	spread(m, 3)
	b.standIn.Switch(firearrow.Switches{NoCounts: true})
	b.operator.Run(0, "pause", "sweep", "--reason", "test")
	daemon := b.operator.WithIntake().Serve()
	daemon.Intake().OK("POST", "events", rig.Event("Created", "o1", 1))
	daemon.Terminate()
	m.Server.Load("Observation", "o1", "", time.Now().Add(-time.Hour))
	b.operator.Run(0, "resume", "sweep")
	b.operator.Run(0, "sweep")
	b.viewEqualsServer()
}

func TestPagesShrinkForLargeResources(t *testing.T) {
	b, _ := inMemory(t)
	for i := range 40 {
		b.server.Put(
			rig.Edit(rig.BP("o"+strconv.Itoa(i), "p1", "final", 120, 80), "note.0.text", strings.Repeat("x", 1<<20)),
		)
	}
	b.operator.Run(0, "sweep")
	b.viewEqualsServer()
}

func TestVerifyRemovesOnlyWhatIsProvedGone(t *testing.T) {
	b, m := inMemory(t)
	spread(m, 1000)
	b.operator.Run(0, "sweep")
	b.server.Expunge("Observation/o999")
	b.standIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 403, Contains: "Observation/o999"})
	b.contains(b.operator.Run(1, "verify").Stdout(), "unreadable")
	b.standIn.Inject()
	for i := range 100 {
		b.server.Expunge("Observation/o" + strconv.Itoa(i))
	}
	b.contains(b.operator.Run(1, "verify").Stdout(), "more than a tenth", "operator verify --yes")
	b.equal(b.sql("SELECT count(*) FROM bp"), "1000")
	b.operator.Run(0, "verify", "--yes")
	b.viewEqualsServer()
}

func TestADatabaseIsBoundToOneServer(t *testing.T) {
	b, m := inMemory(t)
	spread(m, 10)
	b.operator.Run(0, "sweep")
	replica := b.operator.WithIntake().Serve().Intake()
	replica.OK("POST", "events", rig.Event("Created", "o1", 1))
	other := rig.NewInMemory(t).Listen()
	other.FHIR.Put(rig.BP("o1", "p9", "final", 99, 60))
	moved := b.operator.With("FHIR_URL=" + other.URL)
	b.contains(moved.Run(2, "sweep").Log(), "is bound to the FHIR server "+m.URL, "--rebind")
	moved.Run(1, "doctor")
	moved.Run(0, "verify", "--rebind")
	b.server.Put(rig.BP("stale", "p1", "final", 120, 80))
	b.equal(replica.Do("POST", "events", rig.Event("Created", "stale", 1)).Status, 503)
	b.server = other.FHIR
	b.viewEqualsServer()
}
