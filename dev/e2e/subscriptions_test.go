package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
)

func TestEightProcessesLeaveFourSubscriptions(t *testing.T) {
	b := onHAPI(t)
	var processes []*rig.Process
	for range 8 {
		processes = append(processes, b.operator.Start("reconcile"))
	}
	for _, p := range processes {
		p.Expect(0)
	}
	b.equal([]any{b.server.AsDeclared(), len(b.server.Search("Subscription?"))}, []any{true, 4})

	b.operator.Run(0, "sweep")
	b.standIn.TakeRequests()
	tokenOnly := rig.Operator{T: t, Binary: binary}.With("FHIR_TOKEN=" + b.standIn.Token)
	tokenOnly.Run(0, "reconcile", "--fhir-url", services.URL+"/")
	b.operator.Run(0, "sweep")
	var idle []string
	for _, r := range b.standIn.TakeRequests() {
		idle = append(idle, r.Method+" "+r.Path)
	}
	b.equal(idle, []string{
		"GET Subscription",
		"GET Subscription",
		"GET Observation",
		"GET Observation/_history",
		"GET Observation/_history",
		"GET Observation",
		"GET Observation",
	})
}

func TestARepairNeverTakesASubscriptionOutOfActive(t *testing.T) {
	b := onHAPI(t)
	b.standIn.Switch(firearrow.Switches{Handshake: time.Second})
	b.operator.Run(0, "reconcile")
	before := b.managed("sidecar-cr-events")
	b.server.Put(rig.Edit(before.Text, "criteria", "CommunicationRequest?status=draft", "reason", "theirs"))
	b.operator.Run(1, "diff")
	b.operator.Run(0, "reconcile")
	history := b.server.OK("GET", "Subscription/"+before.Get("id").Str+"/_history", "")
	b.equal(history.Get("entry.#.resource.status|@ugly").Raw, `["active","active","active","requested"]`)
	b.equal([]any{b.server.AsDeclared(), b.managed("sidecar-cr-events").Get("reason").Str}, []any{true, "theirs"})
	b.contains(
		b.sql(`SELECT reason, change FROM operator.audit WHERE change->>'action' = 'update'`),
		"operator reconcile",
		"status=draft",
		"status=active,revoked",
	)
}

func TestBadCriteriaAreNeverWrittenAndAreFoundIfLive(t *testing.T) {
	b := onHAPI(t)
	b.operator.Run(0, "reconcile")
	b.writes()
	misspelt := b.operator.With("MANIFESTS=" + b.declarations("medium=whatsapp", "subject.identifer=x"))
	b.contains(misspelt.Run(2, "diff").Stdout(), "refused", "identifer")
	misspelt.Run(2, "reconcile")
	b.equal(b.writes(), []string{})

	b.operator.Run(0, "doctor")
	theirs := b.server.Create(rig.Subscription("", "Goal?subject.identifer=x", "other"))
	b.contains(b.operator.Run(1, "doctor").Stdout(), "fail  live criteria: Subscription/"+theirs)
	b.equal(b.operator.JSON(1, "status").Get("problems.#.kind|@ugly").Raw, `["bad-criteria"]`)
	b.equal(b.writes(), []string{})
}

func TestLostRepliesAndDuplicatesThatAreActivating(t *testing.T) {
	b := onHAPI(t)
	b.standIn.Inject(firearrow.Fault{Kind: firearrow.LostReply, Method: "POST", Times: 3})
	b.operator.Run(0, "reconcile")
	b.equal(len(b.server.Search("Subscription?")), 4)
	d := rig.Defaults()[0]
	for range 8 {
		b.server.Create(rig.Subscription(d[0], d[1], d[2]))
		b.operator.Run(0, "reconcile")
	}
	b.server.AwaitActive(b.server.Create(rig.Subscription("", "Goal?", "other"))) // Every earlier activation is over.
	b.equal(b.server.AsDeclared(), true)
}

func TestTheCountSettlesBesideProjosOwnSweeper(t *testing.T) {
	for _, system := range []string{"", "https://projo.example/managed|"} {
		b := onHAPI(t)
		rival := func() (wrote bool) {
			for _, d := range rig.Defaults() {
				copies := b.server.Search("Subscription?_tag=" + url.QueryEscape(system+d[0]))
				wrote = wrote || len(copies) != 1
				if len(copies) == 0 {
					b.server.Create(rig.Subscription(system+d[0], d[1], d[2]))
				}
				for _, extra := range copies[min(1, len(copies)):] {
					b.server.Do("DELETE", "Subscription/"+extra.Get("id").Str, "")
				}
			}
			return wrote
		}
		b.operator.Run(0, "reconcile")
		daemon := b.operator.With("RECHECK=100ms").Serve()
		quiet := 0
		rig.Eventually(t, "neither has written for ten rounds", func() bool {
			quiet++
			if rival() || len(b.writes()) > 0 || !b.server.AsDeclared() {
				quiet = 0
			}
			return quiet == 10
		})
		daemon.Terminate()
	}
}

func TestTakingOverALiveSystem(t *testing.T) {
	b := onHAPI(t)
	d := rig.Defaults()
	edited := rig.Subscription("urn:projo|"+d[0][0], "CommunicationRequest?status=active&medium=sms", d[0][2])
	b.server.AwaitActive(b.server.Create(edited))
	twin := b.server.AwaitActive(b.server.Create(rig.Subscription("", d[1][1], d[1][2]))).Get("id").Str
	b.server.AwaitActive(b.server.Create(rig.Edit(rig.Subscription("audit", "Goal?", ""),
		"channel.type", "rest-hook",
		"channel.endpoint", "http://127.0.0.1:1/hook?code=SECRET",
		"channel.header", []string{"Authorization: Bearer SECRET"},
	)))
	b.server.Put(rig.CarePlan("c", "active"))
	b.server.Put(rig.DueEvents("c", time.Now().Add(time.Hour)))
	b.server.AwaitActive("due-c")

	watcher := b.withQueues().Serve("--dry-run")
	for _, action := range []string{`"kind":"unadopted"`, `"action":"renew"`, `"subject":"queue cr-events"`} {
		watcher.AwaitLog(action)
	}
	watcher.Terminate()
	b.equal([]any{b.writes(), b.sql(`SELECT to_regnamespace('operator')`)}, []any{[]string{}, ""})

	dir := filepath.Join(t.TempDir(), "exported")
	b.operator.Run(0, "export", "--dir", dir)
	b.contains(b.operator.Run(0, "diff", "--manifests", dir).Stdout(), "2 Subscriptions as declared")
	exported := b.operator.Run(0, "export").Stdout()
	b.contains(exported, "urn:projo|sidecar-cr-events", "Authorization: ${keep}")
	b.equal(strings.Contains(exported, "SECRET"), false)

	b.equal(b.operator.JSON(1, "reconcile", "--owner", "projo").Get("problems.#.kind|@ugly").Raw, `["conflict"]`)
	b.operator.Run(0, "reconcile", "--owner", "projo", "--adopt")
	b.equal(
		[]string{b.managed(d[1][0]).Get("id").Str, b.managed(d[0][0]).Get("meta.versionId").Str},
		[]string{twin, "2"},
	)

	changed := b.declarations(
		"queue: cr-events", "absent: true",
		"queue: fhir-events", "queue: fhir-events\n    lifetime: 10d",
	)
	b.operator.Run(0, "reconcile", "--manifests", changed)
	b.equal(len(b.server.Search("Subscription?_tag="+d[0][0])), 0)
	b.equal(time.Until(b.managed(d[3][0]).Get("end").Time()).Round(time.Hour), 240*time.Hour)
	b.equal(b.server.OK("GET", "Subscription/due-c", "").Get("meta.versionId").Str, "2")
}

func TestARestHookOnStockHAPI(t *testing.T) {
	b := onHAPI(t)
	var key atomic.Value
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		key.Store(r.Header.Get("X-Key"))
	}))
	defer receiver.Close()
	const hook = "subscriptions: [{name: h, tag: h, criteria: 'Observation?', " +
		"channel: {type: rest-hook, endpoint: %q, header: ['X-Key: ${file:%s}']}}]"
	keyFile := filepath.Join(rig.Folder(t, "key", "s3cret\n"), "key")
	dir := rig.Folder(t, "hook.yaml", fmt.Sprintf(hook, receiver.URL, keyFile))
	o := b.operator.With("FHIR_URL="+services.HAPIURL, "MANIFESTS="+dir)
	o.Run(0, "reconcile")
	b.awaitMatching(
		func() { b.server.Create(rig.BP("", "p", "final", 120, 80)) },
		func() bool { return key.Load() == "s3cret" },
	)
	b.contains(o.Run(2, "renew").Log(), "the server lacks $subscribe-due-events")
}

func TestWhatWasMissedIsListedAndResentOnlyOnRequest(t *testing.T) {
	b := onHAPI(t)
	b.server.Put(rig.WhatsApp("before", "active"))
	b.operator.Run(0, "reconcile")
	b.operator.Run(0, "reconcile")
	b.server.OK("DELETE", "Subscription/"+b.managed("sidecar-cr-events").Get("id").Str, "")
	for _, id := range []string{"lost", "chosen", "since-sent"} {
		b.server.Put(rig.WhatsApp(id, "active"))
	}
	b.server.Put(rig.WhatsApp("since-sent", "completed"))
	rig.Eventually(t, "HAPI has matched them all", func() bool {
		return len(rig.Peek(services.Azurite, "cr-status-events")) > 0
	})
	b.operator.Run(0, "reconcile")
	b.server.Put(rig.WhatsApp("after", "draft"))
	b.drain("cr-events")
	b.writes()

	b.equal(
		b.operator.JSON(1, "missed", "cr-events").Get(`resources.#(!="CommunicationRequest/before")#|@ugly`).Raw,
		`["CommunicationRequest/lost","CommunicationRequest/chosen"]`,
	)
	b.equal(
		b.operator.With("DATABASE_URL=").JSON(1, "missed", "cr-events", "--since", "1h").Get("resources.#").Int(),
		int64(3),
	)
	b.contains(b.operator.Run(1, "missed", "cr-events", "--resend").Stdout(), "A maybe may have arrived")
	b.equal(b.writes(), []string{})

	b.operator.Run(0, "missed", "cr-events", "chosen", "--resend", "--yes")
	var arrived []string
	rig.Eventually(t, "it arrives", func() bool {
		arrived = b.drain("cr-events")
		return len(arrived) > 0
	})
	b.equal(len(arrived), 1)
	b.contains(arrived[0], "CommunicationRequest/chosen")

	b.contains(b.operator.Run(0, "missed", "cr-events", "chosen", "--resend", "--yes").Stdout(), "Resent 0.")

	b.operator.Run(0, "stop", "cr-events", "--reason", "the wording is wrong")
	b.contains(b.operator.Run(2, "missed", "cr-events", "--resend").Stdout(), "on purpose: the wording is wrong")
	b.operator.Run(2, "missed", "cr-events", "lost", "--resend", "--yes")
	b.operator.Run(1, "reconcile")
	b.equal(b.managed("sidecar-cr-events").Get("status").Str, "off")
	b.operator.Run(0, "reconcile", "cr-events", "--reactivate")
	b.equal(b.server.AsDeclared(), true)
}
