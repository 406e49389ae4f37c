package deliveries_test

import (
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/deliveries"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/reconcile"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// Nobody looks between 60 and the end of each story, unless it says so.
func TestTheServersRecordGivesEachGapItsEdges(t *testing.T) {
	const narrow, wide = "CommunicationRequest?status=revoked&medium=whatsapp", "CommunicationRequest?medium=whatsapp"
	byHand := func(w *world) { w.FHIR.AwaitActive(w.FHIR.Create(rig.Subscription("t", criteria, "cr-events"))) }
	for name, c := range map[string]struct {
		story func(w *world)
		want  string
	}{
		"a first creation": {func(*world) {}, ""},
		"deleted":          {func(w *world) { w.at(100).delete() }, "cr deleted 100-"},
		"deleted, and repaired": {func(w *world) {
			w.at(100).delete()
			w.at(200).repair()
		}, "cr deleted 100-200"},
		"made again and deleted again": {func(w *world) {
			w.at(100).delete()
			byHand(w.at(150))
			w.at(170).delete()
			w.at(200).repair()
		}, "cr deleted 100-150, cr deleted 170-200"},
		"written again under its id": {func(w *world) {
			was := w.live()
			w.at(100).delete()
			w.at(150).FHIR.Put(was.Raw)
		}, "cr deleted 100-150"},
		"a duplicate outlives it": {func(w *world) {
			first := w.live().Get("id").Str
			byHand(w.at(80))
			w.at(100).FHIR.OK("DELETE", "Subscription/"+first, "")
		}, ""},
		"a twin delivers meanwhile": {func(w *world) {
			twin := w.at(80).FHIR.Create(rig.Subscription("", criteria, "cr-events"))
			w.FHIR.AwaitActive(twin)
			w.at(100).delete()
			w.at(150).FHIR.OK("DELETE", "Subscription/"+twin, "")
		}, "cr deleted 100-?"},
		"a twin has been there all along": {func(w *world) {
			w.FHIR.AwaitActive(w.FHIR.Create(rig.Subscription("", criteria, "cr-events")))
			w.at(100).edit("status", "off")
		}, "cr off 100-?"},
		"it leaves the manifests for a time": {func(w *world) {
			without := deliveries.Scope{All: []subscriptions.Declared{}}
			w.Equal(w.at(70).tracker.RunOnce(w.Context(), without, false).Error, "")
			w.at(100).delete()
			w.at(200).repair()
		}, ""},
		"expunged": {func(w *world) {
			w.at(70).repair()
			w.at(100).FHIR.Expunge("Subscription/" + w.live().Get("id").Str)
			w.at(200).repair()
		}, "cr deleted 70-200?"},
		"off and on": {func(w *world) {
			w.at(100).edit("status", "off")
			w.at(110).edit("status", "active")
		}, "cr off 100-110"},
		"off, seen, and then deleted": {func(w *world) {
			w.at(100).edit("status", "off")
			w.at(110).problems()
			w.at(120).delete()
		}, "cr off 100-"},
		"in error": {func(w *world) { w.at(100).edit("status", "error") }, "cr error 100-"},
		"narrowed": {func(w *world) {
			w.at(100).edit("criteria", narrow)
			w.at(200).repair()
		}, "cr narrowed 100-200"},
		"narrowed to a form that HAPI gets wrong": {
			func(w *world) { w.at(100).edit("criteria", criteria+"&recipient:missing=false") }, "cr narrowed 100-?",
		},
		"widened": {func(w *world) { w.at(100).edit("criteria", wide) }, ""},
		"sent to another queue": {
			func(w *world) { w.at(100).edit("channel.endpoint", subscriptions.QueueChannel("other").Endpoint) },
			"cr misrouted 100-",
		},
		"given another payload": {func(w *world) { w.at(100).edit("channel.payload", "") }, "cr altered 100-?"},
		"past its end, and then off": {func(w *world) {
			w.at(70).edit("end", w.began.Add(100*time.Second))
			w.at(150).edit("status", "off")
		}, "cr expired 100-150?, cr expired 150-"},
		"edited to no effect": {func(w *world) { w.at(100).edit("reason", "another") }, ""},
		"a narrower manifest": {func(w *world) {
			w.declared.Criteria = narrow
			w.at(100).problems()
			w.at(200).repair()
		}, ""},
		"another queue and name in the manifest": {func(w *world) {
			w.declared.Name, w.declared.Channel = "renamed", subscriptions.QueueChannel("other")
			w.at(100).edit("reason", "another")
			w.at(200).repair()
		}, ""},
		"the old criteria are put back": {func(w *world) {
			w.declared.Criteria = wide
			w.at(100).repair()
			w.at(200).edit("criteria", criteria)
		}, "cr narrowed 200-"},
		"declared absent while it is off": {func(w *world) {
			w.at(100).edit("status", "off")
			w.at(110).problems()
			w.declared.Absent = true
			w.at(120).problems()
			w.declared.Absent = false
		}, "cr off 100-120"},
		"no history: one edit": {func(w *world) {
			w.StandIn.Switch(firearrow.Switches{NoHistory: true})
			w.at(100).edit("reason", "another")
		}, ""},
		"no history: two edits": {func(w *world) {
			w.StandIn.Switch(firearrow.Switches{NoHistory: true})
			w.at(70).repair()
			w.at(100).edit("status", "off")
			w.at(110).edit("status", "active")
		}, "cr unknown 70-110?"},
		"no history: deleted": {func(w *world) {
			w.StandIn.Switch(firearrow.Switches{NoHistory: true})
			w.at(100).delete()
			w.at(200).repair()
		}, "cr deleted 100-200?"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c.story(w)
			w.at(300).restart()
			w.Equal(w.gaps(), c.want)
		})
	}
}

func TestAGapIsMeasuredAgainstTheDeclarationThenInForce(t *testing.T) {
	w := newWorld(t)
	w.at(100).delete()
	w.request(110, "wanted-all-along", "active")
	w.request(120, "not-wanted-yet", "on-hold")
	w.request(130, "not-wanted-now", "revoked")
	w.declared.Criteria = "CommunicationRequest?status=active,on-hold&medium=whatsapp"
	w.at(150).problems()
	w.request(170, "wanted-by-then", "on-hold")
	w.at(200).repair()
	w.Equal(w.at(300).items(), "wanted-all-along:lost wanted-by-then:lost")
}

func TestATrialsManifestsOpenAndCloseNoGap(t *testing.T) {
	w := newWorld(t)
	w.loseThree()
	w.declared.Criteria = "CommunicationRequest?status=draft"
	trial := w.scope()
	trial.Trial = true
	w.Equal(w.tracker.RunOnce(w.Context(), trial, false).Error, "")
	w.declared.Criteria = criteria
	w.Equal(w.items(), "edge:maybe a:lost b:lost")
}

func TestSilenceOpensAGapForEverythingOnAQueue(t *testing.T) {
	w := newWorld(t)
	w.request(110, "a", "active")
	w.FHIR.Put(rig.DueTask("due", "plan", "of-due"))
	w.tracker.Silent(w.began.Add(90 * time.Second))
	w.Equal(w.at(150).problems(), "missed cr, missed CarePlan/plan")
	w.restart()
	w.tracker.Silent(w.began.Add(95 * time.Second))
	w.tracker.Heard(w.began.Add(200 * time.Second))
	w.tracker.Heard(w.began.Add(230 * time.Second))
	w.request(210, "later", "active")
	w.at(300).problems()
	w.Equal(w.gaps(), "cr silence 90-200?, CarePlan/* silence 90-200?")
	w.Equal(w.items(), "a:maybe due:maybe")
}

func TestAnOutageWaitsForTheDatabase(t *testing.T) {
	w := newWorld(t)
	release := w.Hold(`LOCK operator.tracks`)
	w.tracker.Silent(w.began.Add(10 * time.Second))
	w.tracker.Heard(w.began.Add(20 * time.Second))
	w.Equal(w.tracker.Flush(w.Context()) != nil, true)
	release()
	rig.Must(t, w.tracker.Flush(w.Context()))
	w.Equal(w.gaps(), "cr silence 10-20?, CarePlan/* silence 10-20?")
}

func TestBadCriteriaOpenAGapForTheirType(t *testing.T) {
	w := newWorld(t)
	watch := &reconcile.Watch{FHIR: w.Client()}
	look := func() {
		rig.Must(t, w.tracker.FollowCriteria(w.Context(), watch.RunOnce(w.Context(), reconcile.WatchRequest{})))
		rig.Must(t, w.tracker.Flush(w.Context()))
	}
	id := w.FHIR.Create(rig.Subscription("", "CommunicationRequest?status=draft", "theirs"))
	theirs := w.FHIR.AwaitActive(id).Text
	w.at(100).FHIR.Put(rig.Edit(theirs, "criteria", "CommunicationRequest?subject.identifer=x"))
	w.at(120)
	look()
	look()
	w.Equal(w.gaps(), "cr bad-criteria 100-?")
	w.at(200).FHIR.Put(theirs)
	w.at(220).restart()
	look()
	w.Equal(w.gaps(), "cr bad-criteria 100-200?")
}

func TestAQueueThatIsMissingOrAnotherOpensAGapFromItsOldestMessage(t *testing.T) {
	created := []report.Change{{Action: report.Create, Subject: report.OfQueue("cr-events")}}
	for name, c := range map[string]struct {
		then    report.Queue
		changes []report.Change
		want    string
	}{
		"the same":           {then: report.Queue{Identity: "first"}},
		"another":            {then: report.Queue{Identity: "second"}, want: "cr queue-vanished 80-160?"},
		"missing":            {changes: created, want: "cr queue-vanished 80-160?"},
		"its identity wiped": {then: report.Queue{Identity: "second", Depth: 1, OldestSeconds: 80}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			see := func(q report.Queue, changes []report.Change) {
				w.repair() // The client learns the server's time.
				q.Name = "cr-events"
				run := report.Run{Queues: []report.Queue{q}, Changes: changes}
				rig.Must(t, w.tracker.FollowQueues(w.Context(), run))
			}
			w.at(100)
			see(report.Queue{Identity: "first", Depth: 1, OldestSeconds: 20}, created)
			w.at(160)
			see(c.then, c.changes)
			w.Equal(w.gaps(), c.want)
		})
	}
}
