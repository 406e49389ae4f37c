package main

import (
	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
)

func (d demo) await(what string, holds func(status gjson.Result) bool) (status gjson.Result) {
	rig.Eventually(d.t, what, func() bool {
		status = d.daemon.Admin().OK("GET", "status", "").Result
		return holds(status)
	})
	return status
}

func isDelivering(status gjson.Result) bool { return status.Get("heartbeat.state").Str == "delivering" }

func (d demo) ask(id, patient string) {
	d.server.Put(`{"resourceType":"Patient","id":"` + patient + `"}`)
	d.server.Put(rig.Edit(rig.WhatsApp(id, "active"), "subject.reference", "Patient/"+patient))
}

func (d demo) deliveries() {
	d.chapter("1. operator run has started against an empty server, with all its times cut to seconds.")
	rig.Eventually(d.t, "the Subscriptions are active", d.server.AsDeclared)
	d.await("a beat has arrived", isDelivering)
	for i, declared := range rig.Defaults() {
		d.say("Subscription/%s is %s: %s", d.managed(i).Get("id"), d.managed(i).Get("status"), declared[0])
	}
	sidecar := rig.StartApplication(d.server, d.Azurite, "cr-events")
	d.ask("first", "p1")
	rig.Eventually(d.t, "the message arrives", func() bool { return len(sidecar.Received()) == 1 })
	d.say("An application asks for a WhatsApp message, and the sidecar gets it.")

	d.chapter("2. The server stops reaching its queues. Every Subscription stays active, and two requests are lost.")
	d.StandIn.Switch(firearrow.Switches{DropDeliveries: true})
	d.ask("second", "p2")
	d.ask("third", "p3")
	status := d.await("the silence is found", func(status gjson.Result) bool {
		return status.Get(`problems.#(kind=="silent")`).Exists() && status.Get(`problems.#(kind=="missed")`).Exists()
	})
	for _, p := range status.Get("problems").Array() {
		d.say("! %s (%s): %s", p.Get("subject"), p.Get("kind"), p.Get("detail"))
	}

	d.chapter("3. The queues are back. The loss is still a problem, and the operator says whose.")
	d.StandIn.Switch(firearrow.Switches{})
	d.await("a beat has arrived", isDelivering)
	d.show(1, "missed", "cr-events")

	d.chapter("4. On call resends them, twice by mistake. The first time waits out the server's own retries.")
	d.show(0, "missed", "cr-events", "--resend", "--yes")
	d.operator.Run(0, "missed", "cr-events", "--resend", "--yes")
	rig.Eventually(d.t, "they arrive", func() bool { return len(sidecar.Received()) == 3 })
	// The first one's completion may lie at the edge of the gap.
	d.operator.Run(0, "missed", "cr-status-events", "--dismiss", "--reason", "demo")
	d.await("all is well", func(status gjson.Result) bool { return status.Get("healthy").Bool() })
	d.say("The sidecar has had each message this often: %v", sidecar.Received())
	d.show(0, "history", "cr-events")
}
