package oncall

import (
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
)

const crEvents = `[data-subscription="cr-events"]`

func TestAnIncidentIsWorkedFromThePage(t *testing.T) {
	s := newScene(t)
	azurite := s.addQueues()
	s.FHIR.Put(rig.CarePlan("c", "active"))
	s.operator.Run(0, "renew", "--subscribe")
	s.serveUntilOK("INTERVAL=1s")
	page := s.openPage()
	page.awaitText("#verdict", "✓ OK: no problems found")
	expect.Contains(s, page.text("main"), "✓ heartbeat", "✓ cr-events", "medium=whatsapp", "1 covered", "checked ")

	s.operator.Run(0, "stop", "cr-events", "--reason", "patients get each message twice")
	stop := page.awaitText("#off", "on-call stopped it at")
	expect.Contains(s, stop, "patients get each message twice", "GMT+9", "Someone stopped it")
	page.awaitText("#timeline", "so far")
	page.click("#off button")
	expect.Equal(s, page.eval("navigator.clipboard.readText()").Str, "operator reconcile cr-events --reactivate")

	// Two worse or lesser problems come in around the one that the reader has the focus and a selection in.
	page.click("#off summary")
	s.FHIR.Put(rig.Edit(rig.Subscription("", "Goal?subject.nme=x", "theirs"), "id", "theirs", "status", "active"))
	rig.Must(t, azurite.Enqueue("fhir-events-poison", "x"))
	page.eval("getSelection().selectAllChildren($('#off code'))")
	page.awaitText("#poison", "fhir-events-poison")
	page.awaitText("#bad-criteria", "Subscription/theirs")
	const kept = "[document.activeElement === $('#off summary'), $('#off details').open, getSelection().toString()]"
	expect.Equal(s, page.eval(kept).Raw, `[true,false,"operator reconcile cr-events --reactivate"]`)
	expect.Contains(s, page.text(`[data-subscription="cr-status-events"]`), "? cr-status-events")
	page.screenshot("incident")
	page.resize(360, 740)
	expect.Equal(s, page.eval("document.documentElement.scrollWidth").Int(), int64(360))
	page.screenshot("phone")
	page.resize(1160, 900)

	s.FHIR.OK("DELETE", "Subscription/theirs", "")
	s.operator.Run(0, "queues", "redrive", "fhir-events-poison", "--yes")
	s.operator.Run(0, "reconcile", "cr-events", "--reactivate")
	page.awaitText("#verdict", "✓ OK")
	expect.Contains(s, page.text("#timeline"), "off cr-events", "over after")
	page.screenshot("healthy")
	page.click(`nav a[href*="runbook"]`)
	page.awaitText("h1", "Runbook")
	expect.Equal(s, page.errors(), "[]")
}

func TestThePageSaysWhenItHasLostContact(t *testing.T) {
	s := newScene(t)
	s.serveUntilOK()
	page := s.openPage()
	page.awaitText("#verdict", "✓ OK")
	rig.Must(t, syscall.Kill(s.daemon.PID(), syscall.SIGSTOP))
	page.awaitText("#lost", "Lost contact")
	expect.Equal(s, []string{page.text("#verdict"), page.eval("document.title").Str},
		[]string{"", "Lost contact · fhir-operator"})
	page.screenshot("lost")
	rig.Eventually(t, "the command says so too", func() bool {
		status := s.operator.Start("status")
		return status.Wait() == 1 && strings.Contains(status.Stdout(), "operator run (failing): no replica has held")
	})

	rig.Must(t, syscall.Kill(s.daemon.PID(), syscall.SIGCONT))
	page.awaitText("#verdict", "✓ OK")
	expect.Equal(s, page.text("#lost"), "")
}

func TestAServerThatHangsIsNeverOK(t *testing.T) {
	s := newScene(t)
	answer := make(chan struct{})
	hang := func(until chan struct{}) { s.StandIn.Inject(firearrow.Fault{Then: func() { <-until }}) }
	hang(answer)
	s.serve("FHIR_TIMEOUT=1h", "RECHECK=4s")
	const failure = `jobs.#(name=="reconcile").error`
	const unanswered = `"find Subscriptions: the server has not answered for over 6s"`
	expect.Equal(s, s.status().Get("[verdict,healthy]").Raw, `["unchecked",false]`)
	page := s.openPage()
	s.await(failure, unanswered)
	expect.Contains(s, page.awaitText("#failing", "has not answered"), "operator doctor")
	expect.Contains(s, page.text(`[data-key="unchecked"]`), "the job renew: no run of it has ended yet")
	page.screenshot("hanging")

	close(answer)
	s.await("verdict", `"ok"`)
	answerAgain := make(chan struct{})
	defer close(answerAgain)
	hang(answerAgain)
	s.await(failure, unanswered)
	expect.Contains(s, page.awaitText(crEvents, "? cr-events"), "active", "not checked now: last known")
}

func TestAStopIsShownThroughPausesAnOutageAndLaterChanges(t *testing.T) {
	s := newScene(t)
	s.serveUntilOK()
	page := s.openPage()
	s.operator.Run(0, "pause", "reconcile", "--reason", "by hand")
	s.await(`jobs.#(name=="reconcile").old`, "true")
	s.operator.Run(0, "stop", "cr-events", "--reason", "do not restart")
	page.awaitText("#paused", "by hand")
	expect.Equal(s, page.eval(`$('`+crEvents+`').matches(".ok")`).Bool(), false)
	expect.Contains(s, s.operator.Run(1, "status").Stdout(), "cr-events (off)", "do not restart")

	for range 5 {
		s.operator.Run(0, "pause", "cr-events", "--reason", "hands off")
		s.operator.Run(0, "resume", "cr-events")
	}
	s.operator.Run(0, "pause", "cr-events", "--reason", "hands off")
	s.operator.Run(0, "resume", "reconcile")
	s.await("problems.#.kind", `["off","paused"]`)
	expect.Contains(s, page.awaitText("#off", "do not restart"), "on-call stopped it", "cr-events --reactivate")

	s.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 503})
	s.await("subscriptions.#.old", "[true,true,true,true]")
	expect.Contains(s, page.awaitText(crEvents, "last known"), "✗ cr-events", "off")
	expect.Contains(s, page.text("#off"), "do not restart", "last known")
	expect.Contains(s,
		s.operator.Run(1, "status").Stdout(),
		"do not restart", "reactivate it (last known, ",
		"-> cr-status-events (last known, ",
	)
	page.screenshot("outage")

	// A stop that was undone by hand is not taken for the cause of the next.
	s.StandIn.Inject()
	setStatus := func(status string) {
		s.FHIR.Put(rig.Edit(s.FHIR.Search("Subscription?_tag=sidecar-cr-events")[0].Raw, "status", status))
	}
	setStatus("active")
	s.await("problems.#.kind", `["paused"]`)
	setStatus("off")
	detail := s.await("problems.#.kind", `["off","paused"]`).Get("problems.0.detail").Str
	expect.Equal(s, strings.Contains(detail, "do not restart"), false)
}

func TestManyProblemsAreCountedAndEveryKindIsShown(t *testing.T) {
	s := newScene(t)
	for n := range 300 {
		id := "p" + strconv.Itoa(n)
		s.Server.Load("CarePlan", id, rig.CarePlan(id, "active"), time.Now().Add(-time.Hour))
	}
	s.serve("INTERVAL=1h")
	const counts = "kinds.#.[kind,count]"
	s.await(counts, `[["uncovered",300]]`)
	page := s.openPage()
	page.awaitText("#uncovered", "× 300")
	page.click("#uncovered li button")
	s.operator.Run(0, strings.Fields(page.eval("navigator.clipboard.readText()").Str)[1:]...)
	s.await(counts, `[["uncovered",299]]`)

	s.FHIR.Put(rig.Edit(rig.Subscription("", "Goal?subject.nme=x", "theirs"), "id", "theirs", "status", "active"))
	s.postgres.Kill()
	s.await("kinds.#.kind", `["bad-criteria","failing","uncovered"]`)
	expect.Equal(s, s.daemon.Metric(`fhir_operator_problems{kind="uncovered"}`), 299.0)
	page.awaitText("#failing", "database")
	page.awaitText("#bad-criteria", "operator stop Subscription/theirs")
	expect.Contains(s, page.text("#uncovered"), "× 299", "For many at once:\noperator renew --subscribe\n", "296 more")
	page.screenshot("many")
	expect.Contains(s,
		s.operator.Run(1, "status").Stdout(),
		"Subscription/theirs (bad-criteria)",
		"database (failing)",
		"and 295 more",
		"for many at once: operator renew --subscribe",
	)
}

func TestWritesThatFailAreAProblemAtOnce(t *testing.T) {
	s := newScene(t)
	s.serveUntilOK("INTERVAL=1h")
	s.operator.Run(0, "status")
	rig.SQL(t, s.database, `
		CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
		CREATE TRIGGER fail BEFORE INSERT ON bp FOR EACH ROW EXECUTE FUNCTION full_disk()`)
	s.FHIR.Put(rig.BP("a", "p1", "final", 120, 80))
	s.daemon.Intake().Do("POST", "events", rig.Event("Created", "a", 1))
	s.await("problems.0.[kind,subject]", `["failing","sweep"]`)
	expect.Contains(s, s.operator.Run(1, "status").Stdout(), "sweep (failing)")

	rig.SQL(t, s.database, `DROP TRIGGER fail ON bp`)
	s.await("verdict", `"ok"`)
	rig.SQL(t, s.database, `ALTER TABLE operator.leases ADD CHECK (false) NOT VALID`) // It can read, and not write.
	s.await("problems.0.[kind,subject]", `["failing","database"]`)

	rig.Must(t, s.postgres.RestartAsStandby())
	s.await(`problems.#(detail%"*read-only*").kind`, `"failing"`)
	expect.Contains(s, s.operator.Run(1, "status").Stdout(), "database (failing)", "read-only")
}
