package jobs

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/internal/deliveries"
	"github.com/fhiroperator/fhir-operator/internal/queues"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

func TestWhatStandsInTheWayOfAResend(t *testing.T) {
	inWorld(t, func(w *world) {
		now := time.Now()
		beat := func(state report.PathState, proven time.Time) report.Run {
			return report.Run{Started: now, Heartbeat: &report.Heartbeat{State: state, Proven: proven, Seconds: 2}}
		}
		poison := func(newest time.Time) report.Run {
			return report.Run{Queues: []report.Queue{{Name: "q-poison", Poison: true, Depth: 1, Newest: newest}}}
		}
		stalled := report.Run{Queues: []report.Queue{{Name: "q", Exists: true}}}
		stalled.Flag(report.Stalled.About(report.OfQueue("q"), ""))
		way := deliveries.Way{Queue: "q", Since: now.Add(-time.Hour), Mended: now.Add(-time.Minute)}
		for _, c := range []struct {
			heartbeat, queues report.Run
			want              string
		}{
			{heartbeat: beat(report.PathDelivers, now), queues: poison(now.Add(-2 * time.Hour)), want: "<nil>"},
			{heartbeat: beat(report.PathDelivers, way.Mended.Add(-2*time.Second)), want: "<nil>"},
			{heartbeat: beat(report.PathUnchecked, time.Time{}), want: "<nil>"},
			{heartbeat: beat(report.PathSilent, now), want: "is silent"},
			{heartbeat: beat(report.PathDelivers, now.Add(-2*time.Minute)), want: "no beat has got through"},
			{queues: stalled, want: "q is stalled"},
			{queues: poison(now), want: "q-poison has gained poison"},
			{queues: report.Run{Queues: []report.Queue{{Name: "q"}}}, want: "q does not exist"},
			{queues: report.Run{Error: "403"}, want: "cannot be checked: 403"},
		} {
			w.database.jobs[report.JobHeartbeat] = report.Job{Last: c.heartbeat}
			w.database.jobs[report.JobQueues] = report.Job{Last: c.queues}
			if got := fmt.Sprint(w.runner.Obstacle(w.Context(), way)); !strings.Contains(got, c.want) {
				w.Errorf("got %s, want %s", got, c.want)
			}
		}
	})
}

func TestWhyThereIsNoHeartbeat(t *testing.T) {
	for want, spoil := range map[string]func(w *world){
		"no storage account":     func(w *world) { w.runner.Account = nil },
		"heartbeat.every is 0s":  func(w *world) { w.runner.Settings.HeartbeatEvery = 0 },
		"an application's queue": func(w *world) { w.runner.Settings.HeartbeatQueue = "cr-events" },
		"declare its tag":        func(w *world) { w.set.Subscriptions[0].Tag.Code = "operator-heartbeat" },
		"Fire Arrow":             func(w *world) { w.server.StandIn.Switch(firearrow.Switches{NoOperations: true}) },
	} {
		inWorld(t, func(w *world) {
			w.runner.Account = &queues.Account{}
			spoil(w)
			run := w.runner.Named(report.JobHeartbeat).Run(w.Context(), Order{Manifests: w.set})
			if !strings.Contains(run.Heartbeat.Why, want) || len(run.Problems)+len(run.Error) > 0 {
				w.Errorf("want %s: %+v", want, run.Heartbeat)
			}
		})
	}
}
