package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
)

func (b bed) deleteOne() {
	b.server.OK("DELETE", "Subscription/"+b.managed("sidecar-cr-events").Get("id").Str, "")
}

func (b bed) awaitDeclared() {
	b.Helper()
	rig.Eventually(b, "the Subscriptions are as declared", b.server.AsDeclared)
}

func TestThreeReplicasBehindPgBouncerKilledInTurn(t *testing.T) {
	b := onHAPI(t)
	database := strings.TrimSuffix(filepath.Base(b.database), "?sslmode=disable")
	bouncer, url, err := services.Postgres.StartPgBouncer(database)
	t.Cleanup(bouncer.Close)
	rig.Must(t, err)
	for i := range 20 {
		b.server.Put(rig.CarePlan("c"+strconv.Itoa(i), "active"))
	}
	// The setting leaves a plan alone until it has been unchanged for ten minutes.
	rig.SQL(t, services.HAPIPostgres.URL("hapi"),
		`UPDATE hfj_resource SET res_updated = res_updated - interval '1 hour'; `+
			`UPDATE hfj_res_ver SET res_updated = res_updated - interval '1 hour'`)
	o := b.withQueues().WithIntake().With("DATABASE_URL="+url, "INTERVAL=300ms", "RENEW_SUBSCRIBE=true")
	replicas := map[string]*rig.Process{}
	for _, name := range []string{"a", "b", "c"} {
		replicas[name] = o.With("ACTOR="+name, "ADMIN_LISTEN=127.0.0.1:0").Start("run")
	}
	holder := func() string {
		return b.sql(`SELECT split_part(holder, '/', 1) FROM operator.leases WHERE job = 'reconcile'`)
	}
	b.awaitDeclared()
	rig.Eventually(t, "some plans are subscribed", func() bool { return len(b.server.DueEventCounts()) > 0 })
	b.equal(b.sql(`SELECT max(expires) < now() + interval '20 s' FROM operator.leases`), "t")

	for round, end := range []func(*rig.Process){(*rig.Process).Kill, (*rig.Process).Terminate} {
		name := holder()
		end(replicas[name])
		delete(replicas, name)
		if round == 1 {
			b.equal(holder() != name, true) // It was released, and did not have to run out.
		}
		b.deleteOne()
		b.server.Put(rig.BP("o"+name, "p1", "final", 120, 80))
		b.awaitDeclared()
		b.awaitViewEqualsServer()
	}
	for _, survivor := range replicas {
		b.server.Put(rig.BP("hinted", "p1", "final", 120, 80))
		survivor.Intake().OK("POST", "events", rig.Event("Created", "hinted", 1))
		// A replica that is killed between its claim and its call leaves that one plan to a person.
		rig.Eventually(t, "every plan is covered or reported", func() bool {
			status := survivor.Admin().OK("GET", "status", "")
			return status.Get("coverage.covered").Int()+status.Get(`problems.#(kind=="claimed")#|#`).Int() == 20
		})
	}
	subscribes := slices.DeleteFunc(b.writes(), func(write string) bool {
		return !strings.Contains(write, "$subscribe")
	})
	slices.Sort(subscribes)
	b.equal(slices.Compact(slices.Clone(subscribes)), subscribes)
	o.Run(0, "verify")
	o.Run(0, "erase", "Patient/p9", "--yes")
	changed := rig.Folder(t, "bp.yaml", b.bp()+"      - {name: status, path: status}\n")
	o.Run(0, "sweep", "--adopt", "--manifests", changed)
}

func TestRepairGoesOnWhilePostgreSQLIsDown(t *testing.T) {
	b := onHAPI(t)
	o := b.operator.With("RECHECK=200ms", "INTERVAL=1s")
	o.Run(0, "reconcile")
	rig.AwaitMatcher(t, services)
	b.contains(o.Run(0, "pause", "cr-status-events", "--reason", "by hand", "--for", "1h").Stdout(), "Deliveries go on")
	b.server.Put(rig.Edit(b.managed("projo-cr-status-events").Text, "criteria", "CommunicationRequest?status=draft"))
	b.contains(o.Run(1, "reconcile", "cr-status-events").Stdout(), "paused by", "by hand")
	b.server.Put(rig.CarePlan("c", "active"))
	b.server.Put(rig.DueEvents("c", time.Now().Add(day)))
	b.server.AwaitActive("due-c")

	services.Postgres.Kill()
	restart := sync.OnceFunc(func() { rig.Must(t, services.Postgres.Start()) })
	defer restart()
	daemon := o.Serve()
	b.deleteOne()
	rig.Eventually(t, "it is back", func() bool {
		return len(b.server.Search("Subscription?status=active&_tag=sidecar-cr-events")) == 1
	})
	daemon.AwaitLog(`"action":"renew"`)
	daemon.Admin().OK("GET", "readyz", "")
	b.contains(o.Run(1, "status").Stdout(), "database (failing)", "cr-events", "1 covered", "cr-status-events (paused)")
	o.Run(1, "reconcile", "--manifests", b.declarations())
	b.equal(b.managed("projo-cr-status-events").Get("criteria").Str, "CommunicationRequest?status=draft")

	restart()
	b.server.Put(rig.BP("a", "p1", "final", 120, 80))
	b.awaitViewEqualsServer()
	rig.Eventually(t, "what happened meanwhile is recorded", func() bool {
		return b.sql(`SELECT count(*) FROM operator.audit WHERE reason = 'operator run'`) == "2" &&
			b.sql(`SELECT count(until) FROM operator.gaps WHERE name = 'cr-events'`) == "1"
	})
	o.Run(0, "resume", "cr-status-events")
	b.awaitDeclared()
}

// configMap writes files as the kubelet does: into a new hidden folder, to which one link is then switched.
func configMap(t *testing.T, dir, subscriptions string) {
	data, err := os.MkdirTemp(dir, "..")
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(filepath.Join(data, "subscriptions.yaml"), []byte(subscriptions), 0o600))
	rig.Must(t, os.Symlink(filepath.Base(data), filepath.Join(dir, "..next")))
	rig.Must(t, os.Rename(filepath.Join(dir, "..next"), filepath.Join(dir, "..data")))
	// It is there after the first time.
	_ = os.Symlink("..data/subscriptions.yaml", filepath.Join(dir, "subscriptions.yaml"))
}

func TestRolloutRollbackAndAChangedConfigMap(t *testing.T) {
	b := onHAPI(t)
	shipped := rig.ProjectFile(t, "manifests/base/declarations/subscriptions.yaml")
	dir := t.TempDir()
	changed := strings.Replace(shipped, "medium=whatsapp", "medium=sms", 1)
	awaitMedium := func(medium string) {
		t.Helper()
		rig.Eventually(t, "the criteria have "+medium, func() bool {
			return strings.Contains(b.managed("sidecar-cr-events").Get("criteria").Str, medium)
		})
	}
	o := b.operator.With("RECHECK=100ms")
	configMap(t, dir, shipped) // Without a folder of its own, it would give up its leases as soon as the next started.
	old := o.With("MANIFESTS=" + dir).Serve()
	b.awaitDeclared()
	for _, next := range [][2]string{{changed, "sms"}, {shipped, "whatsapp"}} {
		dir = t.TempDir()
		configMap(t, dir, next[0])
		fresh := o.With("MANIFESTS=" + dir).Serve()
		b.writes()
		passes := old.Metric("fhir_operator_fhir_requests_total")
		rig.Eventually(t, "both have run side by side", func() bool {
			return old.Metric("fhir_operator_fhir_requests_total") > passes+15
		})
		old.Terminate()
		awaitMedium(next[1])
		b.equal([]any{len(b.writes()), strings.Contains(old.Log()+fresh.Log(), "contested")}, []any{1, false})
		old = fresh
	}

	configMap(t, dir, strings.Replace(changed, "queue:", "queu:", 1))
	old.AwaitLog("the last good ones stay in force")
	b.deleteOne()
	b.awaitDeclared()
	rig.Eventually(t, "it is reported", func() bool {
		return strings.Contains(old.Admin().OK("GET", "status", "").Text, "subscriptions.yaml:9: unknown key")
	})
	configMap(t, dir, changed)
	awaitMedium("sms")
}

func TestAnIdlePassSaysNothingAndAPingReachesTheLeaseHolder(t *testing.T) {
	b, _ := inMemory(t)
	b.operator.Run(0, "reconcile")
	b.operator.Run(0, "sweep")
	b.sql(`INSERT INTO operator.runs VALUES ('reconcile', now() - interval '8 days', 1, 0, false, 0)`)
	holder := b.operator.With("RECHECK=20ms").Serve()
	rig.Eventually(t, "many passes have run", func() bool {
		return b.sql(`SELECT count(*) > 20 AND min(started) > now() - interval '1 day' FROM operator.runs`) == "t"
	})
	b.equal(strings.Count(holder.Log(), "\n"), 2)

	b.server.Put(rig.BP("a", "p1", "final", 120, 80))
	b.operator.WithIntake().Serve().Intake().OK("POST", "hook", "")
	b.awaitViewEqualsServer()
}

func TestSIGTERMDrainsARequestInFlight(t *testing.T) {
	b, _ := inMemory(t)
	daemon := b.hintsOnly(b.operator).Serve()
	b.server.Put(rig.BP("a", "p1", "final", 120, 80))
	admin := daemon.Admin()
	reached := make(chan struct{})
	draining := make(chan struct{})
	b.standIn.Inject(firearrow.Fault{Contains: "Observation/a", Then: func() {
		close(reached)
		<-draining
	}})
	answer := make(chan rig.Reply)
	go func() { answer <- daemon.Intake().Do("POST", "events", rig.Event("Created", "a", 1)) }()
	<-reached
	rig.Must(t, syscall.Kill(daemon.PID(), syscall.SIGTERM))
	rig.Eventually(t, "it is not ready", func() bool { return admin.Do("GET", "readyz", "").Status == 503 })
	close(draining)
	b.equal((<-answer).Get("results.0.outcome").Str, "Applied")
	daemon.Expect(0)
}
