package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/intake"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/queues"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

// hintsOnly returns an operator that does not sweep, so that only notifications can change its view.
func (b bed) hintsOnly(o rig.Operator) rig.Operator {
	o.Run(0, "sweep")
	o.Run(0, "pause", "sweep", "--reason", "test")
	return o.WithIntake()
}

func (b bed) stored(id string) string {
	return b.sql(
		`SELECT version, deleted, retracted, systolic, diastolic FROM bp_projection WHERE resource_id = '` + id + `'`,
	)
}

func TestTheReplayTable(t *testing.T) {
	b := onHAPI(t)
	intake := b.hintsOnly(b.operator).With("INTAKE_DISPATCH_SECRET=fast").Serve().Intake()
	deliver := func(kind, id string, version int, outcome, row string) {
		t.Helper()
		got := intake.OK("POST", "events", "["+rig.Event(kind, id, version)+"]").Get("results.0.outcome").Str
		b.equal([]string{got, b.stored(id)}, []string{outcome, row})
	}
	put := func(id, status string, systolic, diastolic int) {
		b.server.Put(rig.BP(id, "p1", status, systolic, diastolic))
	}

	put("a", "final", 142, 88)
	deliver("Created", "a", 1, "Applied", "1|f|f|142|88")
	deliver("Created", "a", 1, "SkippedNotNewer", "1|f|f|142|88")
	put("a", "amended", 140, 87)
	put("a", "amended", 138, 86)
	deliver("Updated", "a", 3, "Applied", "3|f|f|138|86")
	deliver("Updated", "a", 2, "SkippedNotNewer", "3|f|f|138|86")
	put("a", "entered-in-error", 138, 86)
	deliver("Updated", "a", 4, "Applied", "4|f|t||")
	b.server.OK("DELETE", "Observation/a", "")
	deliver("Deleted", "a", 5, "Tombstoned", "5|t|f||")
	deliver("Updated", "a", 4, "SkippedNotNewer", "5|t|f||")
	put("b", "final", 120, 80)
	put("b", "amended", 121, 81)
	deliver("Created", "b", 1, "Applied", "2|f|f|121|81")
	put("c", "final", 120, 80)
	b.server.OK("DELETE", "Observation/c", "")
	deliver("Created", "c", 1, "SkippedGone", "")
	deliver("Deleted", "c", 2, "Tombstoned", "2|t|f||")
	patient := rig.Edit(rig.Event("Created", "p1", 1), "data.resourceType", "Patient")
	mixed := intake.OK("POST", "events", "["+patient+`,{"id":"bad"},`+rig.Event("Updated", "b", 2)+"]")
	b.equal(fmt.Sprint(mixed.Get("results.#.outcome"), mixed.Get("rejected.#")), `["Ignored","SkippedNotNewer"] 1`)
	put("d", "final", 110, 70)
	const cloudEvent = `{"specversion":"1.0","id":"e","type":"Microsoft.HealthcareApis.FhirResourceCreated",` +
		`"data":{"resourceType":"Observation","resourceFhirId":"d","resourceVersionId":"1"}}`
	intake.OK("POST", "events", cloudEvent)
	b.equal(b.stored("d"), "1|f|f|110|70")
	put("d", "final", 111, 70)
	b.equal(
		[]any{intake.Do("POST", "events", rig.Event("Updated", "d", 2), "Authorization", "").Status, b.stored("d")},
		[]any{401, "1|f|f|110|70"},
	)

	// Beyond the table: the fast path, false events, an expunge, and an outage.
	const dispatch = `{"resourceType":"Observation","id":"d"}`
	dispatched := intake.OK("POST", "dispatch", dispatch, "X-Sidecar-Dispatch-Secret", "fast")
	b.equal(dispatched.Get("outcome").Str, "Applied")
	deliver("Updated", "d", 2, "SkippedNotNewer", "2|f|f|111|70")
	deliver("Updated", "d", 999_999, "SkippedNotNewer", "2|f|f|111|70")
	deliver("Deleted", "d", 999_999, "SkippedNotNewer", "2|f|f|111|70")
	deliver("Deleted", "never", 1, "SkippedGone", "")
	put("d", "final", 112, 70)
	deliver("Updated", "d", 3, "Applied", "3|f|f|112|70")
	b.equal(intake.OK("GET", "projection/bp/d", "").Get("[version,rows.0.systolic]").Raw, "[3,112]")
	b.equal(intake.Do("GET", "projection/bp/never", "").Status, 404)
	for _, status := range []int{401, 403, 500, 503} {
		b.standIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: status, Contains: "Observation"})
		b.equal(
			[]any{intake.Do("POST", "events", rig.Event("Deleted", "d", 4)).Status, b.stored("d")},
			[]any{503, "3|f|f|112|70"},
		)
	}
	b.standIn.Inject()
	b.server.Expunge("Observation/d")
	deliver("Updated", "d", 4, "Tombstoned", "3|t|f||")
}

func TestAHundredAndTwentyDeliveriesAtOnce(t *testing.T) {
	b := onHAPI(t)
	o := b.hintsOnly(b.operator)
	listeners := []rig.FHIR{o.Serve().Intake(), o.Serve().Intake(), o.Serve().Intake()}
	for _, processes := range []int{1, 3} {
		id := "raced" + strconv.Itoa(processes)
		for version := range 6 {
			b.server.Put(rig.BP(id, "p1", "final", 121+version, 80))
		}
		var mu sync.Mutex
		outcomes, order := map[string]int{}, rand.Perm(120)
		rig.Parallel(120, 120, func(i int) {
			event := rig.Event("Updated", id, 1+order[i]%6)
			outcome := listeners[i%processes].Do("POST", "events", event).Get("results.0.outcome").Str
			mu.Lock()
			defer mu.Unlock()
			outcomes[outcome]++
		})
		b.equal(
			[]any{outcomes, b.stored(id)},
			[]any{map[string]int{"Applied": 1, "SkippedNotNewer": 119}, "6|f|f|126|80"},
		)
	}
}

func TestRestHooksAndQueuesEndInTheSameRows(t *testing.T) {
	b := onHAPI(t)
	hooked := newBed(t, b.server, b.standIn, services.URL)
	listener := hooked.hintsOnly(hooked.operator).Serve().Intake()
	b.hintsOnly(b.withQueues()).With("QUEUES_INTAKE=operator-hints").Serve()
	rig.Eventually(t, "the operator feeds its own queue", func() bool {
		return len(b.server.Search("Subscription?status=active&criteria=Observation")) == 1
	})
	hook := rig.Edit(rig.Subscription("", "Observation?", ""),
		"channel.type", "rest-hook",
		"channel.endpoint", listener.URL+"/hook",
		"channel.header", []string{"x-functions-key: " + rig.IntakeKey},
		"channel.extension", b.managed("operator-operator-hints-observation").Get("channel.extension").Value(),
	)
	b.server.AwaitActive(b.server.Create(hook))
	n := 0
	b.awaitMatching(
		func() { n++; b.server.Put(rig.BP("probe", "p1", "final", n, 80)) },
		func() bool { return b.stored("probe") != "" && hooked.stored("probe") != "" },
	)
	await := func(id, row string) {
		t.Helper()
		rig.Eventually(t, id+" is "+row, func() bool { return b.stored(id) == row && hooked.stored(id) == row })
	}
	for i, switches := range []firearrow.Switches{
		{},
		{Base64: true},
		{Message: "resource"},
		{Message: "event", Base64: true},
	} {
		b.standIn.Switch(switches)
		id := "o" + strconv.Itoa(i)
		b.server.Put(rig.BP(id, "p1", "final", 142, 88))
		await(id, "1|f|f|142|88")
		b.server.Put(rig.BP(id, "p1", "entered-in-error", 142, 88))
		await(id, "2|f|t||")
		if switches.Message != "resource" { // A bare resource cannot say that it is a delete.
			b.awaitOutbox()
			b.server.OK("DELETE", "Observation/"+id, "")
			await(id, "3|t|f||")
		}
	}

	b.server.Put(rig.WhatsApp("w", "revoked"))
	rig.Eventually(t, "the applications get theirs", func() bool {
		return len(rig.Peek(services.Azurite, "cr-events"))+len(rig.Peek(services.Azurite, "cr-status-events")) == 2
	})
	for _, command := range [][]string{
		{"queues"},
		{"queues", "peek", "cr-events"},
		{"queues", "redrive", "cr-events", "--yes"},
		{"status"},
		{"doctor"},
		{"diff"},
	} {
		b.withQueues().Start(command...).Wait()
	}
	b.contains(b.withQueues().With("QUEUES_INTAKE=cr-events").Run(2, "run").Log(), "an application's queue")
	for _, queue := range []string{"cr-events", "cr-status-events"} {
		b.equal(*rig.Peek(services.Azurite, queue)[0].DequeueCount, int64(0))
	}
}

// consume runs the operator's consumer in this process, where its waits can be cut short, against a server that fails.
func (b bed) consume(queue string, count func(outcome string)) (stop func()) {
	account, err := queues.FromConnectionString(input.NewSecret(services.Azurite.ConnectionString))
	rig.Must(b, err)
	own, _ := account.Own("queues.intake", queue, nil)
	db, err := postgres.Open(postgres.Login{URL: input.NewSecret(b.database)}, "public", 4)
	rig.Must(b, err)
	bp, _ := view.Compile("bp", []byte(b.bp()))
	client := fhir.New(fhir.Options{
		URL:         services.URL,
		HTTP:        fhir.NewHTTP(nil),
		Credential:  fhir.StaticToken(input.NewSecret(b.standIn.Token)),
		Concurrency: 4,
		Timeout:     time.Minute,
	})
	consumer := &intake.Consumer{
		Queue:        own,
		Hide:         2 * time.Second,
		FirstDelay:   time.Millisecond,
		LongestDelay: 100 * time.Millisecond,
		Count:        func(_, outcome string) { count(outcome) },
		Log:          zap.NewNop(),
		Batcher: &intake.Batcher{
			Workers: 4,
			Handler: &projection.Handler{FHIR: client.Once(), Store: postgres.Projection{DB: db, Server: services.URL}},
			Targets: func(context.Context, string) ([]projection.Target, error) {
				return []projection.Target{{ID: 1, View: bp}}, nil
			},
		},
	}
	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	running.Go(func() { consumer.Run(ctx) })
	return func() {
		cancel()
		running.Wait()
		db.Close()
	}
}

func TestABacklogOutlastsAnOutageAndAKill(t *testing.T) {
	b := onHAPI(t)
	o := b.hintsOnly(b.withQueues()).With("QUEUES_INTAKE=backlog")
	o.Run(0, "queues", "ensure")
	const n = 1000
	b.server.Transact(pressures(n, 120))
	rig.Parallel(8, n, func(i int) {
		rig.Must(t, services.Azurite.Enqueue("backlog", rig.Event("Created", fmt.Sprintf("o%03d", i), 1)))
	})

	b.standIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 503, Contains: "Observation"})
	b.standIn.TakeRequests()
	stop := b.consume("backlog", func(string) {})
	tries := map[string]int{}
	enough := 0
	deadline := time.Now().Add(5 * time.Minute)
	for ; enough < n && time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		for _, r := range b.standIn.TakeRequests() {
			for _, id := range regexp.MustCompile(`o\d{3}`).FindAllString(r.Path+r.Query, -1) {
				tries[id]++
				if tries[id] == 6 {
					enough++
				}
			}
		}
	}
	stop()
	b.equal([]any{enough, rig.Peek(services.Azurite, "backlog")[0].ExpirationTime.Year()}, []any{n, 9999})

	b.standIn.Inject()
	b.killedAt(o.With("ADMIN_LISTEN=127.0.0.1:0"), "Observation?_count=32", "run")
	o.Serve()
	b.awaitViewEqualsServer()
	rig.Eventually(t, "the queue is empty", func() bool { return rig.Depth(t, services.Azurite, "backlog") == 0 })
	b.equal(rig.Depth(t, services.Azurite, "backlog-poison"), 0)
}

func TestPoisonIsSetAsideByteForByteAndRedriven(t *testing.T) {
	b := onHAPI(t)
	o := b.hintsOnly(b.withQueues()).With("QUEUES_INTAKE=own")
	b.equal(o.JSON(1, "diff").Get(`changes.#(subject%"queue *")#|#`).Int(), int64(16))
	o.Run(0, "queues", "ensure")
	b.server.Put(rig.BP("forbidden", "p1", "final", 120, 80))
	b.standIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 403, Contains: "forbidden"})
	messages := []string{
		"not <JSON> &amp; é\t ",
		base64.StdEncoding.EncodeToString([]byte(rig.Event("Created", "forbidden", 1))),
	}
	for _, text := range messages {
		rig.Must(t, services.Azurite.Enqueue("own", text))
	}
	var failures atomic.Int64
	stop := b.consume("own", func(outcome string) {
		if outcome == "Failed" {
			failures.Add(1)
		}
	})
	rig.Eventually(t, "both are set aside", func() bool { return rig.Depth(t, services.Azurite, "own") == 0 })
	stop()
	poison := rig.Peek(services.Azurite, "own-poison")
	b.equal(
		[]any{*poison[0].MessageText, *poison[1].MessageText, poison[1].ExpirationTime.Year(), failures.Load()},
		[]any{messages[0], messages[1], 9999, int64(4)},
	)

	b.contains(o.Run(1, "queues").Stdout(), "own-poison (poison)")
	b.contains(o.Run(0, "queues", "redrive", "own").Stdout(), "Observation/forbidden", "Would move 2")
	o.Run(0, "queues", "redrive", "own-poison", "--limit", "1", "--yes")
	b.equal([]any{b.drain("own"), rig.Depth(t, services.Azurite, "own-poison")}, []any{messages[:1], 1})

	rig.Must(t, services.Azurite.Enqueue("wa-status-poison", "theirs"))
	rig.Must(t, services.Azurite.Enqueue("wa-status", "theirs"))
	rig.Eventually(t, "a queue that no one reads is stalled", func() bool {
		p := o.With("QUEUES_STALL_AFTER=1s").Run(1, "status")
		b.contains(p.Stdout(), "first expires in 6d23h")
		return strings.Contains(p.Stdout(), "wa-status (stalled)")
	})
}
