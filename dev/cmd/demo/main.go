// Command demo starts the stack and the operator, breaks things, and prints what really happens.
package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/dev/stack"
)

type demo struct {
	t rig.T
	*stack.Stack
	server   rig.FHIR
	operator rig.Operator
	daemon   *rig.Process
}

func main() {
	rig.Main(func(t rig.T) {
		fmt.Println("Starting PostgreSQL, HAPI FHIR, Azurite and the Fire Arrow stand-in, which takes about 30 s.")
		s, err := stack.Start(stack.QuickToStart)
		rig.Must(t, err)
		t.Cleanup(s.Close)
		d := demo{
			t:        t,
			Stack:    s,
			server:   rig.FHIR{T: t, URL: s.URL, Token: s.StandIn.Token},
			operator: rig.Built(t, s.Env("postgres")...).With(hurried(t)...),
		}
		d.daemon = d.operator.Serve()
		d.deliveries()
		d.subscriptions()
		d.dueEvents()
		d.projection()
		d.chapter("9. What someone on call would see.")
		d.show(0, "status")
		d.daemon.Terminate()
		fmt.Println("\nThe operator drained and exited with 0. Cleaning up. To try things yourself: make stack")
	})
}

// hurried are settings under which minutes take seconds.
func hurried(t rig.T) []string {
	const shipped = "manifests/base/declarations/"
	subscriptions := strings.Replace(rig.ProjectFile(t, shipped+"subscriptions.yaml"), "15m", "5s", 1)
	folder := rig.Folder(t, "subscriptions.yaml", subscriptions, "bp.yaml", rig.ProjectFile(t, shipped+"bp.yaml"))
	return []string{"MANIFESTS=" + folder, "INTERVAL=1s", "HEARTBEAT_EVERY=10s", "HEARTBEAT_GIVE_UP=20s", "ACTOR=demo"}
}

func (demo) chapter(title string) { fmt.Printf("\n%s\n", title) }

func (demo) say(format string, args ...any) { fmt.Printf("   "+format+"\n", args...) }

func (d demo) show(code int, args ...string) {
	d.say("$ operator %s", strings.Join(args, " "))
	for line := range strings.Lines(d.operator.Run(code, args...).Stdout()) {
		fmt.Print("   ", line)
	}
}

func (d demo) managed(i int) gjson.Result {
	return d.server.Search("Subscription?_tag=" + rig.Defaults()[i][0])[0]
}

func (d demo) subscriptions() {
	d.chapter("5. While repair is paused, someone deletes one Subscription, edits another and duplicates a third.")
	d.operator.Run(0, "pause", "reconcile", "--reason", "demo")
	time.Sleep(2 * time.Second) // A replica reads the pauses every second.
	d.server.OK("DELETE", "Subscription/"+d.managed(0).Get("id").Str, "")
	d.server.Put(rig.Edit(d.managed(1).Raw, "criteria", "CommunicationRequest?status=completed"))
	third := rig.Defaults()[2]
	d.server.AwaitActive(d.server.Create(rig.Subscription(third[0], third[1], third[2])))
	d.show(1, "diff")

	d.chapter("6. The next pass repairs all three.")
	d.show(0, "resume", "reconcile")
	rig.Eventually(d.t, "they are repaired", d.server.AsDeclared)
	d.show(0, "diff")
}

func (d demo) dueEvents() {
	d.chapter("7. A CarePlan is subscribed to its due events for 10 days, and then renewed for the usual 30.")
	d.server.Put(rig.CarePlan("hypertension", "active"))
	short := d
	short.operator = d.operator.With("RENEW_WINDOW=10d")
	short.show(0, "renew", "--subscribe")
	d.show(0, "renew")
}

func (d demo) projection() {
	d.chapter("8. A blood pressure changes four times. No notification is sent at all, and bp_projection follows.")
	d.say("%-10s version|deleted|retracted|systolic|diastolic", "")
	for i, step := range [][2]string{
		{"created", rig.BP("reading", "p1", "final", 142, 88)},
		{"corrected", rig.BP("reading", "p1", "amended", 138, 86)},
		{"retracted", rig.BP("reading", "p1", "entered-in-error", 138, 86)},
		{"deleted", ""},
	} {
		if step[1] == "" {
			d.server.OK("DELETE", "Observation/reading", "")
		} else {
			d.server.Put(step[1])
		}
		var rows []string
		rig.Eventually(d.t, "the row is "+step[0], func() bool {
			const query = "SELECT version, deleted, retracted, systolic, diastolic FROM bp_projection WHERE version = "
			rows = rig.SQL(d.t, d.Postgres.URL("postgres"), query+strconv.Itoa(i+1))
			return len(rows) == 1
		})
		d.say("%-10s %s", step[0], rows[0])
	}
}
