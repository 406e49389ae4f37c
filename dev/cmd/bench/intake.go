package main

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2"

	"github.com/fhiroperator/fhir-operator/dev/rig"
)

// listener returns settings for an operator whose view is empty and which does not sweep, so only hints fill it.
func (b *bench) listener() (o rig.Operator, database string) {
	b.startHAPI(200)
	database = rig.NewDatabase(b.t, b.postgres)
	manifests := rig.Folder(b.t, "bp.yaml", b.bpView())
	o = b.operator.With("FHIR_URL="+b.HAPIURL, "DATABASE_URL="+database, "MANIFESTS="+manifests).WithIntake()
	o.Run(0, "pause", "sweep", "--reason", "benchmark")
	return o, database
}

func (b *bench) hints() {
	o, database := b.listener()
	p := o.Serve()
	defer p.Terminate()
	operator := p.Intake()
	design := b.startPerEvent()
	burst := func(to rig.FHIR, ids []string) float64 {
		return perSecond(len(ids), func() {
			rig.Parallel(128, len(ids), func(i int) { to.OK("POST", "events", rig.Event("Created", ids[i], 1)) })
		})
	}
	burst(design, pressures(0, 10_000))
	burst(operator, pressures(0, 10_000))
	operatorRate := burst(operator, pressures(10_000, 20_000))
	designRate := burst(design, pressures(30_000, 20_000))
	compare("20,000 hints by HTTP, one a request, 128 senders", operatorRate, designRate, "per event", "")
	b.expect(database, "SELECT count(*) FROM bp", 30_000)

	var ours, theirs []time.Duration
	for i, id := range pressures(50_000, 2000) {
		to, samples := operator, &ours
		if i%2 == 1 {
			to, samples = design, &theirs
		}
		*samples = append(*samples, timed(func() { to.OK("POST", "events", rig.Event("Created", id, 1)) }))
	}
	ourMedian := percentile(ours, 50)
	theirMedian := percentile(theirs, 50)
	ratio := fmt.Sprintf("%.2f", float64(ourMedian)/float64(theirMedian))
	row("One hint, request to commit, median", milliseconds(ourMedian), milliseconds(theirMedian)+", per event", ratio)
}

func (b *bench) queue() {
	const n = 3000
	o, database := b.listener()
	fill := func(queue string) {
		ids := pressures(60_000, n)
		rig.Parallel(8, n, func(i int) { rig.Must(b.t, b.Azurite.Enqueue(queue, rig.Event("Created", ids[i], 1))) })
	}
	bare := func() float64 {
		fill("bare")
		ctx := context.Background()
		queue := b.Azurite.Client.NewQueueClient("bare")
		options := &azqueue.DequeueMessagesOptions{NumberOfMessages: new(int32(32))}
		return perSecond(n, func() {
			for left := n; left > 0; {
				got, err := queue.DequeueMessages(ctx, options)
				rig.Must(b.t, err)
				rig.Parallel(8, len(got.Messages), func(i int) {
					_, err := queue.DeleteMessage(ctx, *got.Messages[i].MessageID, *got.Messages[i].PopReceipt, nil)
					rig.Must(b.t, err)
				})
				left -= len(got.Messages)
			}
		})
	}
	bare()
	baseline := bare()
	fill("backlog")
	var p *rig.Process
	operator := perSecond(n, func() {
		p = o.With("QUEUES_CONNECTION_STRING="+b.Azurite.ConnectionString, "QUEUES_INTAKE=backlog").Serve()
		rig.Eventually(b.t, "the queue is empty", func() bool {
			return p.Metric(`fhir_operator_hints_total{outcome="Applied"`) == n
		})
	})
	p.Terminate()
	b.expect(database, "SELECT count(*) FROM bp", n)
	compare("Draining 3,000 messages", operator, baseline, "get and delete", "")
	b.lag()
}

// lag times a change from its commit on HAPI until its row can be read, by each route.
func (b *bench) lag() {
	for _, route := range []string{"events", "dispatch", "hook", "queue"} {
		o, _ := b.listener()
		o = o.With("FHIR_URL="+b.URL, "FHIR_TOKEN="+b.StandIn.Token, "INTAKE_DISPATCH_SECRET=s")
		if route == "queue" {
			o = o.With("QUEUES_CONNECTION_STRING="+b.Azurite.ConnectionString, "QUEUES_INTAKE=lag")
		}
		p := o.Serve()
		intake := p.Intake()
		if route == "hook" {
			b.hapi.Create(rig.Edit(rig.Subscription("", "Observation?", ""),
				"channel.type", "rest-hook",
				"channel.endpoint", intake.URL+"/hook",
				"channel.header", []string{"x-functions-key: " + rig.IntakeKey},
			))
		}
		if route == "hook" || route == "queue" {
			rig.Eventually(b.t, "a Subscription is active", func() bool {
				return len(b.hapi.Search("Subscription?status=active&criteria=Observation")) == 1
			})
			time.Sleep(time.Second) // HAPI starts matching a little after it says active.
		}
		var samples []time.Duration
		for i := range 30 {
			id := "lag-" + route + strconv.Itoa(i)
			b.hapi.Put(rig.BP(id, "p1", "final", 120, 80))
			samples = append(samples, timed(func() {
				switch route {
				case "events":
					intake.OK("POST", "events", rig.Event("Created", id, 1))
				case "dispatch":
					hint := `{"resourceType":"Observation","id":"` + id + `"}`
					intake.OK("POST", "dispatch", hint, "X-Sidecar-Dispatch-Secret", "s")
				}
				b.awaitRow(intake, id)
			}))
		}
		median := milliseconds(percentile(samples, 50))
		worst := milliseconds(percentile(samples, 99))
		row("Commit to row, by "+route, "median "+median+", worst "+worst, "", "")
		p.Terminate()
		for _, s := range b.hapi.Search("Subscription?criteria=Observation") {
			b.hapi.OK("DELETE", "Subscription/"+s.Get("id").Str, "")
		}
	}
	b.hapiSQL(`UPDATE hfj_resource SET res_deleted_at = now() WHERE fhir_id LIKE 'lag-%';
		DELETE FROM hfj_res_ver WHERE res_id IN (SELECT res_id FROM hfj_resource WHERE fhir_id LIKE 'lag-%')`)
}

// awaitRow polls at a steady pace, since the growing pauses of rig.Eventually would be measured too.
func (b *bench) awaitRow(intake rig.FHIR, id string) {
	deadline := time.Now().Add(time.Minute)
	for intake.Do("GET", "projection/bp/"+id, "").Status != http.StatusOK {
		if time.Now().After(deadline) {
			b.t.Fatalf("%s never arrived", id)
		}
		time.Sleep(5 * time.Millisecond)
	}
}
