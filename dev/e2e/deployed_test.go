package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fhiroperator/fhir-operator/dev/rig"
)

const (
	databaseDown = "DATABASE_URL=postgres://postgres@127.0.0.1:1/none"
	// tables lists each view's definitions, and the table that each has.
	tables = `SELECT id, name, state, rows_table::oid FROM operator.views ORDER BY id`
)

// production is manifests that differ from the defaults in a queue, in criteria and in the view bp, and that have
// secrets.
func (b bed) production() (o rig.Operator, dir string) {
	dir = b.declarations("queue: cr-events", "queue: sms-events", "status=completed,revoked", "status=completed")
	b.writeFile(dir, "bp.yaml", b.bp()+"      - {name: added, path: status}\n")
	b.writeFile(dir, "tasks.yaml", rig.ProjectFile(b, "manifests/examples/tasks.yaml"))
	const hook = `subscriptions: [{name: hook, tag: hook, criteria: 'Goal?', ` +
		`extension: [{url: 'urn:signing', valueString: '${HOOK_KEY}'}],
  channel: {type: rest-hook, endpoint: 'http://127.0.0.1:1/hooks/${HOOK_KEY}', header: ['X-Key: literal-s3cret']}}]`
	b.writeFile(dir, "hook.yaml", hook)
	o = b.operator.With("MANIFESTS="+dir, "RECHECK=100ms", "RENEW_WINDOW=10d", "ACTOR=pod", "CACHE_DIR="+b.TempDir())
	o.Env = append(o.Env, "HOOK_KEY=s3cret")
	return o, dir
}

func (b bed) writeFile(dir, name, text string) {
	rig.Must(b, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
}

// deploy starts operator run, and waits until it has done each job and found nothing wrong.
func (b bed) deploy(o rig.Operator) *rig.Process {
	b.Helper()
	daemon := o.Serve()
	rig.Eventually(b, "the Deployment has settled", func() bool {
		s := daemon.Admin().OK("GET", "status", "")
		return s.Get("healthy").Bool() && s.Get("jobs.#.lastSuccess|#").Int() >= 4 &&
			!s.Get("views.#(loaded==false)").Exists()
	})
	return daemon
}

// documentedCommands returns each command in the README and the runbook, with the blanks filled in.
func (b bed) documentedCommands() (commands [][]string) {
	blanks := strings.NewReplacer(
		"NAME-poison", "sms-events-poison",
		"NAME", "cr-events",
		"CarePlan/id", "CarePlan/c",
		"WHY", "testing",
		" [ID...]", "",
		"TIME", "1h",
		"Type/id", "Observation/none",
		"Subscription/ID", "Subscription/none",
		"--dir declarations", "--dir "+b.TempDir(),
		" --fhir-url https://fhir.example.org/fhir", "",
	)
	text := rig.ProjectFile(b, "README.md") + rig.ProjectFile(b, "docs/runbook.md")
	for _, match := range regexp.MustCompile("(?m)(?:^|`|-- )operator\\s([^`#\n]+)").FindAllStringSubmatch(text, -1) {
		commands = append(commands, strings.Fields(blanks.Replace(match[1])))
	}
	slices.SortFunc(commands, slices.Compare)
	return slices.CompactFunc(commands, slices.Equal)
}

func TestNoDocumentedCommandFromALaptopUndoesWhatIsDeployed(t *testing.T) {
	b := onHAPI(t)
	b.fill(5, 1)
	b.server.Put(rig.CarePlan("c", "active"))
	pod, dir := b.production()
	pod.Run(0, "renew", "--subscribe")
	b.deploy(pod).Terminate() // Nothing puts a wrong write right before it is seen.
	before, laptop := b.sql(tables), b.operator
	b.equal(regexp.MustCompile("s3cret|HOOK_KEY").FindString(b.sql(`SELECT d::text FROM operator.deployments d`)), "")
	b.contains(laptop.Run(0, "status").Log(), "The manifests are those that pod has run since")
	b.writes()

	commands := b.documentedCommands()
	for _, command := range commands {
		switch command[0] {
		case "run":
			b.deploy(laptop).Terminate()
		case "pause":
			laptop.Run(0, command...)
			laptop.Run(0, "resume", command[1])
		case "stop":
		default:
			laptop.Start(command...).Wait()
		}
	}
	b.equal([]any{len(commands) > 30, b.writes(), b.sql(tables)}, []any{true, []string{}, before})

	laptop.Run(0, "stop", "cr-events")
	laptop.Run(0, "reconcile", "cr-events", "--reactivate")
	b.server.OK("DELETE", "Subscription/"+b.managed("projo-cr-status-events").Get("id").Str, "")
	b.server.Put(rig.Edit(b.managed("hook").Text, "criteria", "Goal?lifecycle-status=active"))
	laptop.Run(0, "reconcile")
	pod.Run(0, "diff")
	b.contains(laptop.Run(0, "missed", "cr-status-events").Stdout(), "Nothing is missed")

	b.server.OK("DELETE", "Subscription/"+b.managed("hook").Get("id").Str, "")
	b.contains(laptop.Run(1, "reconcile").Stdout(), "hook (bad-manifest): the server does not have the secret")
	pod.Run(0, "reconcile")

	// A Pod that restarts under a bad ConfigMap goes on with the last good one, until that is mended.
	b.writeFile(dir, "typo.yaml", "subscriptions: [")
	b.server.OK("DELETE", "Subscription/"+b.managed("sidecar-cr-events").Get("id").Str, "")
	restarted := pod.Serve()
	rig.Eventually(t, "cr-events is back", func() bool {
		return len(b.server.Search("Subscription?status=active&_tag=sidecar-cr-events")) == 1
	})
	b.awaitProblems(restarted, `["bad-manifest"]`)
	rig.Must(t, os.Remove(filepath.Join(dir, "typo.yaml")))
	b.awaitProblems(restarted, "[]")
	restarted.Terminate()
	pod.Run(0, "diff")

	b.server.OK("DELETE", "Subscription/"+b.managed("projo-careplan-bootstrap").Get("id").Str, "")
	b.writes()
	cutOff := laptop.With(databaseDown)
	for _, command := range [][]string{
		{"reconcile"},
		{"renew"},
		{"missed", "cr-events", "--since", "1h", "--resend", "--yes"},
	} {
		b.contains(cutOff.Run(2, command...).Log(), "nothing is written, since what is deployed is not known")
	}
	cutOff.Run(0, "stop", "cr-events")
	b.equal(b.writes(), []string{"PUT Subscription/" + b.managed("sidecar-cr-events").Get("id").Str})
}

func TestTheDefaultsChangeOnlyWhatTheyMade(t *testing.T) {
	b := onHAPI(t)
	b.fill(5, 1)
	theirs := b.server.AwaitActive(
		b.server.Create(rig.Subscription("sidecar-cr-events", "CommunicationRequest?status=active", "sms-events")),
	)
	chosen := b.operator.With("MANIFESTS=" + rig.Folder(t, "bp.yaml", b.bp()+"      - {name: added, path: status}\n",
		"tasks.yaml", rig.ProjectFile(t, "manifests/examples/tasks.yaml")))
	chosen.Run(0, "sweep")
	before := b.sql(tables)

	quickStart := b.operator.With("RECHECK=100ms").Serve()
	b.awaitProblems(quickStart, `["unadopted","unadopted"]`)
	quickStart.Terminate()
	b.contains(b.operator.Run(1, "reconcile").Stdout(), "operator reconcile cr-events --adopt", "next: operator export")
	b.equal(kinds(b.operator, "sweep", "--rebuild"), `["unadopted"]`)
	b.equal(
		[]any{
			b.managed("sidecar-cr-events").Get("meta.versionId").Str,
			len(b.server.Search("Subscription?")),
			b.sql(tables),
		},
		[]any{theirs.Get("meta.versionId").Str, 4, before},
	)

	dir := filepath.Join(t.TempDir(), "exported")
	b.operator.Run(0, "export", "--dir", dir)
	b.operator.Run(0, "diff", "--manifests", dir)
	b.operator.Run(0, "sweep", "--manifests", dir)
	b.equal(b.sql(tables), before)

	withoutDatabase := b.operator.With("DATABASE_URL=")
	withoutDatabase.Run(0, "reconcile", "cr-events", "--adopt")
	for _, tag := range []string{"sidecar-cr-events", "projo-cr-status-events"} {
		b.server.Put(rig.Edit(b.managed(tag).Text, "criteria", "CommunicationRequest?status=draft"))
	}
	withoutDatabase.Run(0, "reconcile")
	b.equal(b.server.AsDeclared(), true)
	withoutDatabase.Run(0, "reconcile", "--manifests", b.declarations("queue: cr-events", "queue: sms-events"))
	b.equal(kinds(withoutDatabase, "reconcile"), `["unadopted"]`)

	b.operator.Run(0, "sweep", "--adopt")
	b.viewEqualsServer()
	const added = `SELECT count(*) FROM information_schema.columns WHERE table_name = 'bp' AND column_name = 'added'`
	b.equal(b.sql(added), "0")
}

func TestACommandWithOtherManifestsDoesNotChangeWhatTheDeploymentReports(t *testing.T) {
	b := onHAPI(t)
	pod, _ := b.production()
	daemon := b.deploy(pod)
	before := b.sql(tables)
	dir := b.declarations()
	b.writeFile(dir, "messages.yaml", rig.ProjectFile(t, "manifests/examples/messages.yaml"))
	b.writeFile(dir, "more.yaml", "subscriptions: [{name: extra, tag: extra, criteria: 'Flag?', queue: flags}]")
	other := b.operator.With("MANIFESTS=" + dir)
	other.Run(0, "reconcile", "extra")
	b.equal(kinds(other, "sweep"), `["unadopted"]`)
	other.Start("verify").Wait()
	b.contains(b.sql(tables), before, "messages|live")

	deployed := b.managed("sidecar-cr-events").Get("channel.endpoint").Str
	for range 5 {
		other.Start("reconcile", "cr-events").Wait()
		rig.Eventually(t, "the Deployment has put it back", func() bool {
			return b.managed("sidecar-cr-events").Get("channel.endpoint").Str == deployed
		})
	}
	daemon.Terminate()
	daemon = b.deploy(pod) // Its first sweep sees the table that the command added.
	b.contains(b.operator.Run(0, "status").Stdout(), "not deployed")
	b.equal(strings.Contains(daemon.Log(), "needs a person"), false)
}

func TestAPauseAGapAndAStopBelongToTheTag(t *testing.T) {
	b := onHAPI(t)
	dir := b.declarations()
	pod := b.operator.With("MANIFESTS="+dir, "RECHECK=100ms")
	daemon := b.deploy(pod)
	b.operator.Run(0, "pause", "cr-events", "--reason", "trying other criteria")
	b.operator.Run(0, "stop", "cr-status-events")
	b.awaitProblems(daemon, `["off","paused"]`)
	daemon.Terminate()
	b.server.Put(rig.Edit(b.managed("sidecar-cr-events").Text, "criteria", "CommunicationRequest?status=draft"))
	b.server.Put(rig.WhatsApp("lost", "completed"))

	renamed := b.operator.With(
		"RECHECK=100ms",
		"MANIFESTS="+b.declarations("name: cr-events", "name: whatsapp", "name: cr-status-events", "name: statuses"),
	)
	b.writes()
	b.equal(kinds(renamed, "reconcile"), `["paused","off"]`)
	daemon = renamed.Serve()
	rig.Eventually(t, "the pause has the new name", func() bool {
		return daemon.Admin().OK("GET", "status", "").Get("pauses.0.name").Str == "whatsapp"
	})
	b.awaitProblems(daemon, `["off","drifted","missed","paused"]`)
	b.equal(b.writes(), []string{})
	b.contains(b.operator.Run(1, "missed", "statuses").Stdout(), "CommunicationRequest/lost")
	b.contains(b.operator.Run(0, "resume", "whatsapp").Stdout(), "is resumed")
	b.awaitProblems(daemon, `["off","missed"]`)
}

func TestWhatNothingDeclaresIsListedAndWhatWasManagedIsReported(t *testing.T) {
	b := onHAPI(t)
	b.duePlans(2)
	foreign := b.server.Create(rig.Subscription("", "Goal?subject=Patient/p1", "goals"))
	takenOver := b.server.Create(rig.Subscription("old", "Consent?", "consents"))
	const (
		made = "{name: made, tag: made, criteria: 'Flag?', queue: flags}"
		old  = "{name: old, tag: old, criteria: 'Consent?', queue: consents}"
		kept = "{name: kept, tag: kept, criteria: 'Device?', queue: devices}"
	)
	dir := t.TempDir()
	declare := func(entries ...string) {
		b.writeFile(dir, "s.yaml", "subscriptions: ["+strings.Join(entries, ", ")+"]")
	}
	declare(made, old, kept)
	pod := b.operator.With("MANIFESTS="+dir, "RECHECK=100ms")
	daemon := b.deploy(pod)
	export := pod.Run(0, "export")
	for _, shown := range []string{pod.Run(0, "diff").Stdout(), pod.Run(0, "doctor").Stdout(), export.Log()} {
		b.contains(
			shown,
			"Subscription/"+foreign+" (active): Goal?subject -> goals",
			"2 Subscriptions of single CarePlans",
		)
	}

	declare(kept)
	b.awaitProblems(daemon, `["abandoned","abandoned"]`)
	b.equal(kinds(pod.With("DATABASE_URL="), "diff"), `["abandoned"]`)
	b.operator.Run(0, "release", "Subscription/"+takenOver, "--reason", "it is theirs again")
	declare(kept, "{name: made, tag: made, absent: true}")
	b.awaitProblems(daemon, "[]")

	// Without its tag and its endpoint, nothing else shows that it is a second route.
	lost := b.managed("kept")
	id := lost.Get("id").Str
	b.operator.Run(0, "pause", "kept", "--reason", "so that both edits are seen at once")
	b.awaitProblems(daemon, `["paused"]`)
	b.server.Put(rig.Edit(lost.Text, "channel.endpoint", "channel:fire-arrow-azure-queue:elsewhere"))
	const untag = `{"resourceType":"Parameters","parameter":[{"name":"meta","valueMeta":{"tag":[{"code":"kept"}]}}]}`
	b.server.OK("POST", "Subscription/"+id+"/$meta-delete", untag)
	b.operator.Run(0, "resume", "kept")
	b.awaitProblems(daemon, `["abandoned"]`)
	b.operator.Run(0, "release", "Subscription/"+id, "--reason", "it is an experiment")
	b.awaitProblems(daemon, "[]")
	pod.With("DATABASE_URL=").Run(0, "diff")
	b.equal(
		b.sql(`SELECT reason FROM operator.audit WHERE change->>'action' = 'release' ORDER BY id`),
		"it is theirs again it is an experiment",
	)
}

func TestARunFromALaptopGivesWayToTheDeployment(t *testing.T) {
	b := onHAPI(t)
	pod := func(replacements ...string) rig.Operator {
		return b.operator.With(
			"MANIFESTS="+b.declarations(append(replacements, "queue: fhir-events", "absent: true")...),
			"RECHECK=100ms",
		)
	}
	b.deploy(pod()).Terminate()
	b.writes()
	cutOff := b.operator.With(databaseDown).Serve()
	cutOff.AwaitLog("it is not created while the database cannot say what is deployed")
	cutOff.Terminate()
	b.equal(b.writes(), []string{})

	laptop := b.operator.With("ACTOR=laptop").Serve()
	rig.Eventually(t, "the laptop has the jobs", func() bool {
		return b.sql(`SELECT bool_and(holder LIKE 'laptop/%') FROM operator.leases`) == "t"
	})
	b.deploy(pod("medium=whatsapp", "medium=sms").With("RENEW_WINDOW=10d"))
	rig.Eventually(t, "the rollout has happened", func() bool {
		return strings.Contains(b.managed("sidecar-cr-events").Get("criteria").Str, "medium=sms")
	})
	b.contains(laptop.Expect(2).Log(), "the Deployment has other settings")
}

func TestALaptopSeesEachOwnersDeployment(t *testing.T) {
	b, _ := inMemory(t)
	var daemons []*rig.Process
	for _, owner := range []string{"sidecar", "projo"} {
		daemons = append(daemons, b.operator.With("OWNER="+owner, "RENEW_WINDOW=2d", "RECHECK=0s").Serve())
		rig.Eventually(t, "its pass is recorded", func() bool {
			return b.sql(`SELECT to_regclass('operator.jobs') IS NOT NULL`) == "t" &&
				b.sql(`SELECT count(last_success) FROM operator.jobs WHERE job = 'reconcile/`+owner+`'`) == "1"
		})
	}
	rig.Eventually(t, "all is well", func() bool { return b.operator.Start("status").Wait() == 0 })
	b.sql(`UPDATE operator.jobs SET last_success = now() - interval '1 day' WHERE job = 'reconcile/projo'`)
	b.equal(kinds(b.operator, "status"), `["overdue"]`)

	for _, daemon := range daemons {
		daemon.Terminate()
	}
	b.operator.Serve()
	rig.Eventually(t, "a setting that is taken away is gone", func() bool {
		return b.sql(`SELECT owner, settings->>'renew.window' FROM operator.deployments`) == "|30d"
	})
}
