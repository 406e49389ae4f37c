package heartbeat

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/queues"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/reconcile"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

const every = 30 * time.Second

// world is a server and a queue, on synctest's clock. It is also the Witness.
type world struct {
	*testing.T
	*rig.InMemory
	began time.Time

	mu       sync.Mutex
	messages []queues.Message
	// latency is how long the next messages take, and unreadable fails each read of the queue.
	latency    time.Duration
	unreadable bool
	// gaps holds their edges, in seconds from the start.
	gaps     []string
	isInOne  bool
	recorded report.Heartbeat
}

func inWorld(t *testing.T, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, InMemory: rig.NewInMemory(t), began: time.Now(), latency: 3 * time.Second}
		w.DeliverTo(w.enqueue)
		test(w)
		time.Sleep(time.Hour) // Messages that are under way arrive.
	})
}

func (w *world) with(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) enqueue(_, text string) error {
	var latency time.Duration
	w.with(func() { latency = w.latency })
	time.Sleep(latency)
	w.with(func() { w.messages = append(w.messages, queues.Message{Text: text, Inserted: time.Now()}) })
	return nil
}

func (*world) Ensure(context.Context) error               { return nil }
func (*world) Done(context.Context, queues.Message) error { return nil }

func (w *world) TakeSome(_ context.Context, most int, _ time.Duration) (taken []queues.Message, err error) {
	w.with(func() {
		if w.unreadable {
			err = errors.New("the queue is down")
			return
		}
		for len(w.messages) > 0 && len(taken) < most {
			m := w.messages[0]
			m.Waited = time.Now().Truncate(time.Second).Sub(m.Inserted.Truncate(time.Second))
			taken, w.messages = append(taken, m), w.messages[1:]
		}
	})
	return taken, err
}

func (w *world) second(t time.Time) int { return int(t.Sub(w.began).Seconds()) }

func (w *world) Silent(since time.Time) {
	w.with(func() {
		if !w.isInOne {
			w.gaps = append(w.gaps, fmt.Sprint(w.second(since), "-"))
		}
		w.isInOne = true
	})
}

func (w *world) Heard(at time.Time) {
	w.with(func() {
		if w.isInOne {
			w.gaps[len(w.gaps)-1] += fmt.Sprint(w.second(at))
		}
		w.isInOne = false
	})
}

func (w *world) monitor() *Monitor {
	client := w.Client()
	return &Monitor{
		FHIR: client, Reconciler: &reconcile.Reconciler{FHIR: client, Deadline: time.Minute},
		Every: every, GiveUp: time.Minute, Witness: w,
	}
}

// run makes some runs at the service's pace. It returns the initial of the state after each, or ! for one that failed.
func (w *world) run(m *Monitor, times int) (states string) {
	for range times {
		run := m.RunOnce(w.Context(), Request{
			Declared: subscriptions.Heartbeat("beats"), Queue: w,
			Recorded: func() (recorded report.Heartbeat) {
				w.with(func() { recorded = w.recorded })
				return recorded
			},
		})
		w.with(func() { w.recorded = *run.Heartbeat })
		state := map[report.PathState]string{
			report.PathDelivers: ".", report.PathInDoubt: "?", report.PathSilent: "S", report.PathUnchecked: "u",
		}[run.Heartbeat.State]
		if run.Found(report.Silent) != (state == "S") {
			w.Errorf("the state and the problem disagree: %+v", run)
		}
		if run.Error != "" {
			state = "!"
		}
		states += state
		time.Sleep(time.Until(run.Started.Add(every)))
	}
	return states
}

func (w *world) expect(states, wantStates, wantGaps string) {
	w.Helper()
	if gaps := strings.Join(w.gaps, " "); states != wantStates || gaps != wantGaps {
		w.Errorf("got %q with the gaps %q, want %q with %q", states, gaps, wantStates, wantGaps)
	}
}

func (w *world) whileDropping(m *Monitor, times int) string {
	w.StandIn.Switch(firearrow.Switches{DropDeliveries: true})
	defer w.StandIn.Switch(firearrow.Switches{})
	return w.run(m, times)
}

func TestTwentyCalmMinutesRaiseNothingAndStoreNothing(t *testing.T) {
	for _, switches := range []firearrow.Switches{{}, {Message: "resource", Base64: true}, {Message: "event"}} {
		inWorld(t, func(w *world) {
			w.StandIn.Switch(switches)
			w.expect(w.run(w.monitor(), 40), strings.Repeat(".", 40), "")
			all := w.FHIR.Search("Subscription?")
			if len(all) != 1 || all[0].Get("meta.versionId").Str != "2" {
				w.Errorf("a beat has written something: %v", all)
			}
		})
	}
}

func TestOneLostBeatOpensAGapAndTwoAreSilence(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.monitor()
		w.expect(w.run(m, 2)+w.whileDropping(m, 1)+w.run(m, 2), ".....", "30-93")
		w.expect(w.whileDropping(m, 4)+w.run(m, 2), ".?SS..", "30-93 120-273")
	})
}

func TestABeatThatIsNearlyAMinuteLateOpensAGap(t *testing.T) {
	for latency, gaps := range map[time.Duration]string{40 * time.Second: "", 50 * time.Second: "30-93"} {
		inWorld(t, func(w *world) {
			m := w.monitor()
			states := w.run(m, 2)
			w.with(func() { w.latency = latency })
			states += w.run(m, 1)
			w.with(func() { w.latency = 3 * time.Second })
			w.expect(states+w.run(m, 2), ".....", gaps)
		})
	}
}

func TestAPathThatHasNeverWorkedIsSilent(t *testing.T) {
	inWorld(t, func(w *world) { w.expect(w.whileDropping(w.monitor(), 4), "uu?S", "-29-") })
}

func TestARoleOrServerThatCannotIsUncheckedAndNeverSilent(t *testing.T) {
	for _, fault := range []firearrow.Fault{
		{Status: http.StatusForbidden, Contains: "$trigger"},
		{Status: http.StatusBadRequest, Contains: "$trigger"},
		{Status: http.StatusForbidden, Method: http.MethodPost},
		{Status: http.StatusUnprocessableEntity, Method: http.MethodPost},
		{Status: http.StatusForbidden},
	} {
		inWorld(t, func(w *world) {
			fault.Kind = firearrow.Status
			w.StandIn.Inject(fault)
			w.expect(w.run(w.monitor(), 4), "uuuu", "")
		})
	}
}

func TestItsSubscriptionIsKeptAndAStopIsHeeded(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.monitor()
		only := func() rig.Reply { return rig.Reply{Result: w.FHIR.Search("Subscription?")[0]} }
		states := w.run(m, 1) + w.whileDropping(m, 1)
		w.FHIR.OK("DELETE", "Subscription/"+only().Get("id").Str, "")
		states += w.run(m, 3)
		w.FHIR.Put(rig.Edit(only().Raw, "status", "off"))
		w.expect(states+w.run(m, 3), ".....uuu", "")
	})
}

func TestABeatIsNotJudgedWhileTheServerOrTheQueueIsDown(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.monitor()
		states := w.run(m, 2)
		w.with(func() { w.unreadable = true })
		states += w.run(m, 4)
		w.with(func() { w.unreadable = false })
		states += w.run(m, 1)
		w.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: http.StatusServiceUnavailable})
		states += w.run(m, 3)
		w.StandIn.Inject()
		w.expect(states+w.run(m, 1), "..!!!!.!!!.", "")
	})
}

func TestASilenceOutlastsARestartAndARestartMakesNone(t *testing.T) {
	inWorld(t, func(w *world) {
		w.expect(w.run(w.monitor(), 2)+w.run(w.monitor(), 2), "....", "")
		w.expect(w.whileDropping(w.monitor(), 3)+w.whileDropping(w.monitor(), 1), "u?SS", "90-")
		w.expect(w.run(w.monitor(), 1), ".", "90-243")
	})
}

func TestReplicasThatBeatSideBySideLoseNone(t *testing.T) {
	for _, apart := range []time.Duration{0, time.Second, 3 * time.Second, 10 * time.Second} {
		inWorld(t, func(w *world) {
			w.run(w.monitor(), 1)
			var other sync.WaitGroup
			other.Go(func() {
				time.Sleep(apart)
				w.run(w.monitor(), 20)
			})
			states := w.run(w.monitor(), 20)
			other.Wait()
			w.expect(states, strings.Repeat(".", 20), "")
		})
	}
}

func TestABeatThatIsLostJustBeforeARestartStillOpensAGap(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.monitor()
		w.expect(w.run(m, 2)+w.whileDropping(m, 1)+w.run(w.monitor(), 2), ".....", "30-93")
	})
}

func TestASilenceEndsWhenItCanNoLongerBeChecked(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.monitor()
		states := w.run(m, 2) + w.whileDropping(m, 3)
		w.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: http.StatusForbidden})
		w.expect(states+w.run(m, 1), "...?Su", "30-150")
	})
}
