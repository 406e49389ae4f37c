package deliveries_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/dev/pgbed"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/deliveries"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/reconcile"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

func TestMain(m *testing.M) { pgbed.Main(m) }

// world has a server whose clock is a day behind ours, and moves only when it is told to.
type world struct {
	*pgbed.Bed
	clock      *atomic.Int64
	began      time.Time
	declared   subscriptions.Declared
	tracker    *deliveries.Tracker
	reconciler *reconcile.Reconciler
	lastAudit  atomic.Pointer[report.Change]
}

const criteria = "CommunicationRequest?status=active,revoked&medium=whatsapp"

// newWorld has one Subscription, which has been delivering for a minute.
func newWorld(t *testing.T) *world {
	w := &world{
		Bed:   pgbed.New(t),
		clock: new(atomic.Int64),
		began: time.Now().Add(-24 * time.Hour).Truncate(time.Second),
	}
	w.Server.Now, w.StandIn.Now = w.now, w.now
	w.declared = subscriptions.Declared{
		Name:     "cr",
		Tag:      subscriptions.Tag{Code: "t"},
		Criteria: criteria,
		Channel:  subscriptions.QueueChannel("cr-events"),
	}
	w.restart()
	w.repair()
	w.at(60)
	return w
}

// restart leaves the operator with no memory.
func (w *world) restart() {
	client := w.Client()
	client.Audit = func(_ string, change report.Change, _ error) { w.lastAudit.Store(&change) }
	w.tracker = &deliveries.Tracker{
		FHIR: client, Ledger: postgres.Deliveries{DB: w.DB}, DueQueue: "fhir-events",
		Renewer: &duevents.Renewer{
			FHIR:     client,
			Claims:   postgres.Claims{DB: w.DB},
			Now:      w.now,
			Window:   30 * 24 * time.Hour,
			LastTick: func(time.Time) time.Time { return w.began },
			Queue:    "fhir-events",
			Deadline: time.Minute,
			Names: duevents.ParameterNames{
				ChannelType: "channelType",
				Endpoint:    "endpoint",
				Payload:     "payload",
				End:         "end",
			},
		},
	}
	w.reconciler = &reconcile.Reconciler{
		FHIR: client, Deadline: time.Minute, Ledger: postgres.Managed{DB: w.DB}, Witness: w.tracker,
	}
}

func (w *world) now() time.Time { return w.began.Add(time.Duration(w.clock.Load())) }

// at sets the server's clock to some seconds from the start.
func (w *world) at(second int) *world {
	w.clock.Store(int64(time.Duration(second) * time.Second))
	return w
}

func (w *world) second(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return fmt.Sprint(int(t.Sub(w.began).Seconds()))
}

func (w *world) repair() {
	w.Helper()
	all := []subscriptions.Declared{w.declared}
	run := w.reconciler.RunOnce(w.Context(), reconcile.Request{Declared: all, All: all, Reactivate: true})
	w.Equal(run.Error, "")
}

func (w *world) live() gjson.Result { return w.FHIR.Search("Subscription?_tag=t")[0] }

func (w *world) edit(pathsAndValues ...any) { w.FHIR.Put(rig.Edit(w.live().Raw, pathsAndValues...)) }

func (w *world) delete() { w.FHIR.OK("DELETE", "Subscription/"+w.live().Get("id").Str, "") }

// request writes one at a second.
func (w *world) request(second int, id, status string) {
	w.at(second).FHIR.Put(rig.Edit(rig.WhatsApp(id, status), "subject.reference", "Patient/of-"+id))
}

func (w *world) scope() deliveries.Scope {
	return deliveries.Scope{Declared: []subscriptions.Declared{w.declared}, Plans: true}
}

func (w *world) question(only ...string) deliveries.Question {
	return deliveries.Question{Scope: w.scope(), Only: only}
}

func (w *world) ask() deliveries.Answer {
	w.Helper()
	a, err := w.tracker.Ask(w.Context(), w.question())
	rig.Must(w, err)
	return a
}

// gaps describes the open ones. A ? marks one that may have let messages through.
func (w *world) gaps() string {
	w.Helper()
	var parts []string
	for _, gap := range w.ask().Gaps {
		part := fmt.Sprint(gap.Receiver.Name, " ", gap.Cause, " ", w.second(gap.Since), "-", w.second(gap.Until))
		if !gap.Certain {
			part += "?"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}

func verdicts(items []deliveries.Item) string {
	var parts []string
	for _, item := range items {
		_, id, _ := strings.Cut(item.Resource, "/")
		parts = append(parts, id+":"+string(item.Verdict))
	}
	return strings.Join(parts, " ")
}

func (w *world) items() string {
	w.Helper()
	return verdicts(w.ask().Items)
}

// problems runs the job.
func (w *world) problems() string {
	w.Helper()
	rig.Must(w, w.tracker.Flush(w.Context()))
	run := w.tracker.RunOnce(w.Context(), w.scope(), false)
	w.Equal(run.Error, "")
	var parts []string
	for _, p := range run.Problems {
		parts = append(parts, fmt.Sprint(p.Kind, " ", p.Subject))
		if strings.Contains(p.Detail, "of-") {
			w.Errorf("a problem names a patient: %s", p.Detail)
		}
	}
	return strings.Join(parts, ", ")
}

func noObstacle(context.Context, deliveries.Way) error { return nil }

// through is a resend to an empty queue.
func through(obstacle func(context.Context, deliveries.Way) error) deliveries.Resending {
	empty := func(context.Context, string) (deliveries.Waiting, error) { return deliveries.Waiting{}, nil }
	return deliveries.Resending{Obstacle: obstacle, Waiting: empty}
}

func (w *world) resend(again bool, only ...string) (deliveries.Answer, error) {
	how := through(noObstacle)
	how.Again = again
	return w.tracker.Resend(w.Context(), w.question(only...), how)
}

// triggered returns the ids that the server has been asked to send since it was last asked, in order.
func (w *world) triggered() string {
	var ids []string
	for _, r := range w.StandIn.TakeRequests() {
		if r.Status == 200 {
			for _, ref := range gjson.Get(r.Body, "parameter.#.valueUri").Array() {
				_, id, _ := strings.Cut(ref.Str, "/")
				ids = append(ids, id)
			}
		}
	}
	slices.Sort(ids)
	return strings.Join(ids, " ")
}

// loseThree deletes the Subscription from 100 to 200, with two requests well within that and one at its edge.
func (w *world) loseThree() {
	w.at(100).delete()
	w.request(103, "edge", "active")
	w.request(120, "a", "active")
	w.request(130, "b", "active")
	w.at(200).repair()
	w.at(300)
}
