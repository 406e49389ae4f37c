package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
)

// kinds lists the problems that a command must find.
func kinds(o rig.Operator, args ...string) string {
	o.T.Helper()
	return o.JSON(1, args...).Get("problems.#.kind|@ugly").Raw
}

// awaitProblems waits until a running operator reports problems of just these kinds, given as JSON.
func (b bed) awaitProblems(daemon *rig.Process, want string) {
	b.Helper()
	rig.Eventually(b, "the problems are "+want, func() bool {
		return daemon.Admin().OK("GET", "status", "").Get("problems.#.kind|@ugly").Raw == want
	})
}

// declaring is an operator whose manifests have one Subscription on the queue requests.
func (b bed) declaring(criteria string, more ...string) rig.Operator {
	fields := append([]string{"name: r", "tag: r", "queue: requests", "criteria: '" + criteria + "'"}, more...)
	return b.operator.With("MANIFESTS=" + rig.Folder(b, "s.yaml", "subscriptions: [{"+strings.Join(fields, ", ")+"}]"))
}

func TestNoPassIntroducesAFlaw(t *testing.T) {
	b := onHAPI(t)
	flawed := strings.Fields("recipient:missing=false authored=2026-06 medium=|whatsapp " +
		"status=${STATUS} status=“active” status=active?medium=x")
	tryEach := func() {
		for _, parameter := range flawed {
			o := b.declaring("CommunicationRequest?" + parameter)
			b.contains(o.Run(2, "reconcile").Stdout(), "r (refused)", parameter)
		}
		b.equal(b.writes(), []string{})
	}
	tryEach()
	b.declaring("CommunicationRequest?status=active").Run(0, "reconcile")
	b.writes()
	tryEach()

	trusted := b.declaring("CommunicationRequest?recipient:missing=false", "trust_criteria: true")
	trusted.Run(0, "validate")
	trusted.Run(0, "reconcile")
	trusted.Run(0, "status")
	b.equal(kinds(b.declaring("CommunicationRequest?recipient:missing=false"), "status"), `["bad-criteria"]`)
}

func TestCriteriaThatOnlyMatchWronglyAreKeptAliveAndReported(t *testing.T) {
	b := onHAPI(t)
	const criteria = "CommunicationRequest?authored=2026-06"
	o := b.declaring(criteria)
	remove := func() { b.server.OK("DELETE", "Subscription/"+b.managed("r").Get("id").Str, "") }
	b.server.AwaitActive(b.server.Create(rig.Subscription("r", criteria, "requests")))
	b.contains(
		o.Run(1, "validate").Stdout(),
		"s.yaml:1: r: authored=2026-06",
		"write authored=ge2026-06-01&authored=lt2026-07-01",
	)

	remove() // Only the server's history knows that it was there.
	b.equal(kinds(o.With("DATABASE_URL="), "reconcile"), `["mismatched"]`)
	b.equal(kinds(o, "reconcile"), `["mismatched"]`)
	remove() // Only the database does.
	b.standIn.Switch(firearrow.Switches{NoHistory: true})
	b.equal(kinds(o, "reconcile"), `["mismatched"]`)
	b.equal(b.managed("r").Get("[status,criteria]").Raw, `["active","`+criteria+`"]`)
}

func TestAnyonesBadCriteriaAreFoundInTheNextPassAndCanBeStopped(t *testing.T) {
	b := onHAPI(t)
	changed := b.server.AwaitActive(b.server.Create(rig.Subscription("", "Goal?lifecycle-status=active", "goals")))
	b.server.Create(rig.Subscription("", "Goal?start-date=2026-06", "goals"))
	daemon := b.operator.With("RECHECK=100ms").Serve()
	rig.Eventually(t, "the criteria have been checked", func() bool {
		return daemon.Admin().OK("GET", "status", "").Get(`jobs.#(name=="criteria").lastSuccess`).Exists()
	})
	b.awaitProblems(daemon, "[]")
	b.contains(b.operator.Run(0, "doctor").Stdout(), "Goal?start-date -> goals; HAPI matches its criteria wrongly")

	created := b.server.Create(rig.Subscription("", "Goal?subject:missing=false", "goals"))
	b.server.Put(rig.Edit(changed.Text, "criteria", "Goal?subject.identifer=x"))
	b.awaitProblems(daemon, `["bad-criteria","bad-criteria"]`)
	b.contains(b.operator.Run(1, "status").Stdout(), "next: operator stop Subscription/"+created+" --reason WHY")

	b.operator.Run(0, "stop", "Subscription/"+created, "--reason", "it breaks every delivery")
	b.equal(b.server.OK("GET", "Subscription/"+created, "").Get("status").Str, "off")
	b.equal(
		b.sql(`SELECT reason, change->>'resource' FROM operator.audit WHERE change->>'action' = 'stop'`),
		"it breaks every delivery|Subscription/"+created,
	)
	b.server.OK("DELETE", "Subscription/"+changed.Get("id").Str, "")
	b.awaitProblems(daemon, "[]")
	b.contains(b.operator.Run(2, "stop", "Subscription/none").Log(), "the server has no Subscription/none")
}

func TestWhatExportWritesBringsTheSameSubscriptionsBack(t *testing.T) {
	b := onHAPI(t)
	const hapi = "http://hapifhir.io/fhir/StructureDefinition/"
	retries := []any{map[string]any{"url": hapi + "subscription-delivery-retry-count", "valueInteger": 3}}
	search := []any{
		map[string]any{
			"url":         hapi + "subscription-payload-search-criteria",
			"valueString": "Goal?_id=${matched_resource_id}",
		},
	}
	for _, body := range []string{
		rig.Subscription("list", "[Task,CarePlan]", "lists"),
		rig.Subscription("all", "[*]", "everything"),
		rig.Edit(rig.Subscription("extended", "Goal?lifecycle-status=active&_format=xml", "goals"),
			"extension", search, "channel.extension", retries),
		rig.Edit(rig.Subscription("hook", "Goal?", ""),
			"channel.type", "rest-hook", "channel.endpoint", "http://127.0.0.1:1/hooks/T0K3N"),
	} {
		b.server.AwaitActive(b.server.Create(body))
	}
	b.server.Create(
		rig.Edit(rig.Subscription("topic", "http://example.org/SubscriptionTopic/1", "topics"), "status", "off"),
	)
	dir := filepath.Join(t.TempDir(), "exported")
	export := b.operator.Run(0, "export", "--dir", dir)
	b.contains(export.Log(), "Left out, since its criteria are a topic URL")
	o := b.operator.With("MANIFESTS=" + dir)
	o.Run(0, "validate")
	b.contains(o.Run(0, "diff").Stdout(), "4 Subscriptions as declared")

	shown := export.Log()
	shown += b.operator.Run(0, "export").Stdout()
	b.contains(o.Run(1, "status").Stdout(), "NOT CHECKED", "the job sweep: no run of it has ended yet")
	o.Run(0, "sweep")
	shown += o.Run(0, "status", "-o", "json").Stdout()
	shown += b.operator.Run(1, "diff").Stdout()
	b.standIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 422, Method: "PUT"})
	for _, subject := range []string{"hook", "Subscription/" + b.managed("hook").Get("id").Str} {
		failed := o.Run(2, "stop", subject)
		shown += failed.Stdout() + failed.Log()
	}
	b.standIn.Inject()
	b.contains(shown, "http://127.0.0.1:1/${keep}", "http://127.0.0.1:1/***", "422")
	b.equal(strings.Contains(shown, "T0K3N"), false)

	for _, tag := range []string{"list", "all", "extended"} {
		const owned = "[criteria,extension,channel]|@ugly"
		before := b.managed(tag)
		b.server.OK("DELETE", "Subscription/"+before.Get("id").Str, "")
		o.Run(0, "reconcile", tag)
		b.equal(b.managed(tag).Get(owned).Raw, before.Get(owned).Raw)
	}
	b.server.Put(rig.CarePlan("c", "draft"))
	b.contains(o.Run(1, "missed", "list", "--since", "1h").Stdout(), "CarePlan/c")
	second := b.operator.With(
		"MANIFESTS=" + rig.Folder(t, "s.yaml", "subscriptions: [{name: t, tag: t, criteria: 'Task?', queue: lists}]"),
	)
	b.equal(kinds(second, "reconcile"), `["conflict"]`)
}
