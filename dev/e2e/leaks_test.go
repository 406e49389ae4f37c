package e2e

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
)

// TestNoMarkerLeaks puts a marker in clinical fields and in every secret, and provokes each kind of failure.
func TestNoMarkerLeaks(t *testing.T) {
	b, m := inMemory(t)
	const marker = "MARKER"
	m.StandIn.Token = "token" + marker
	const (
		view = `{name: v, resource: Observation, select: [{column: [{name: t, path: code.text},` +
			`{name: n, path: note.text, tag: [{name: ansi/type, value: INT}]}, {name: d, path: issued}]}]}`
		hook = `subscriptions: [{name: h, tag: h, criteria: 'Task?', ` +
			`channel: {type: rest-hook, endpoint: 'http://127.0.0.1:1/${HOOK}?code=${HOOK}', header: ['K: ${HOOK}']}}]`
	)
	origin := strings.TrimSuffix(m.URL, "/fhir")
	o := b.operator.WithIntake().With(
		"FHIR_TOKEN=token"+marker,
		"INTAKE_DISPATCH_SECRET=dispatch"+marker,
		"LOG_LEVEL=debug",
		"INTERVAL=50ms",
		"FHIR_TIMEOUT=10s",
		"DATABASE_URL="+strings.Replace(b.database, "postgres@", "postgres:password"+marker+"@", 1),
		"QUEUES_CONNECTION_STRING=QueueEndpoint="+origin+";SharedAccessSignature=sig="+marker,
		"MANIFESTS="+rig.Folder(t, "v.yaml", view, "q.yaml", "queues: [theirs]", "s.yaml", hook),
	)
	o.Env = append(o.Env, "HOOK=hook"+marker)
	b.server.Create(rig.Edit(rig.Subscription("h", "Task?", ""),
		"channel.endpoint", "http://u:old"+marker+"@127.0.0.1:1/old"+marker,
		"channel.header", []string{"K: old" + marker},
	))
	b.server.Create(rig.Subscription("", "Goal?subject.nme="+marker, "theirs"))
	b.server.Put(rig.Edit(rig.BP("a", "p1", "final", 120, 80), "note.0.text", marker))
	b.server.Put(rig.Edit(rig.BP("b", "p1", "final", 120, 80), "issued", marker))
	b.server.Put(rig.Edit(rig.CarePlan("c", "active"), "title", marker))
	b.server.Put(rig.DueEvents("c", time.Now().Add(day)))

	var seen strings.Builder
	everything := func() {
		commands := [][]string{
			{"diff"},
			{"diff", "-o", "markdown"},
			{"reconcile", "-o", "json"},
			{"renew"},
			{"sweep"},
			{"verify"},
			{"status"},
			{"status", "CarePlan/c"},
			{"doctor"},
			{"queues"},
		}
		var processes []*rig.Process
		for _, command := range commands {
			processes = append(processes, o.Start(command...))
		}
		for _, p := range processes {
			p.Wait()
			seen.WriteString(p.Stdout() + p.Log())
		}
	}
	// The server's diagnostics echo each request, and for clinical resources also what is stored.
	for _, fault := range []firearrow.Fault{
		{Kind: firearrow.Status, Status: 400},
		{Kind: firearrow.Status, Status: 401},
		{Kind: firearrow.Outcome},
		{Kind: firearrow.HTML},
	} {
		writes := fault
		writes.Method = "PUT"
		observations := fault
		observations.Contains = "Observation"
		observations.Diagnostics = marker
		plans := fault
		plans.Contains = "CarePlan/"
		plans.Diagnostics = marker
		b.standIn.Inject(plans, observations, writes)
		everything()
	}
	b.standIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 403, Contains: "Subscription"})
	everything()
	b.standIn.Inject()
	b.sql(`ALTER TABLE v ADD CHECK (t NOT LIKE 'M%')`) // PostgreSQL's error quotes the row.
	b.server.Put(rig.Edit(rig.BP("c", "p1", "final", 120, 80), "code.text", marker))
	everything()

	daemon := o.Serve()
	const event = `{"id":"` + marker + `","eventType":"Microsoft.HealthcareApis.FhirResourceCreated",` +
		`"data":{"resourceType":"` + marker + `"}}`
	for _, path := range []string{"events?code=wrong" + marker, "events", "hook", "hook/Observation/a", "dispatch"} {
		for _, body := range []string{marker, event} {
			daemon.Intake().Do("POST", path, body, "X-Sidecar-Dispatch-Secret", "dispatch"+marker)
		}
	}
	daemon.AwaitLog("unevaluable")
	daemon.AwaitLog(`"job":"queues","error"`)
	for _, path := range []string{"", "status", "metrics"} {
		seen.WriteString(daemon.Admin().OK("GET", path, "").Text)
	}
	bad := o.With("DATABASE_URL=postgres://u:password"+marker+"@host:port/x").Run(2, "sweep")
	const records = `SELECT a::text FROM operator.audit a UNION ALL SELECT j::text FROM operator.jobs j`
	seen.WriteString(daemon.Log() + bad.Log() + b.sql(records))

	b.contains(
		seen.String(),
		"400 Bad Request",
		"401 Unauthorized",
		"403 Forbidden",
		"not whole JSON",
		"does not fit the type integer",
		"SQLSTATE 23514",
		"not a valid instant",
		"bad-criteria",
		"K: ***",
	)
	if leak := regexp.MustCompile(`.{0,200}` + marker).FindString(seen.String()); leak != "" {
		t.Errorf("a marker leaked: %s", leak)
	}
}
