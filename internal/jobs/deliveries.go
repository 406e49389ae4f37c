package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/deliveries"
	"github.com/fhiroperator/fhir-operator/internal/heartbeat"
	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/intake"
	"github.com/fhiroperator/fhir-operator/internal/queues"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/reconcile"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

func (r *Runner) heartbeat(ctx context.Context, order Order) report.Run {
	req, why := r.HeartbeatRequest(ctx, order.Manifests)
	switch {
	case order.DryRun:
		return heartbeat.Unchecked(cmp.Or(why, "a dry run sends no beat"), true)
	case why != "":
		r.Tracker.Heard(r.FHIR.ServerNow()) // No beat will ever end a silence.
		return heartbeat.Unchecked(why, false)
	}
	req.Reason = order.Reason
	req.Recorded = func() report.Heartbeat { return r.recordedHeartbeat(ctx) }
	run := r.Heartbeat.RunOnce(ctx, req)
	_ = r.Tracker.Flush(ctx) // The service goes on trying.
	return run
}

// HeartbeatRequest says where beats go, or else why none can.
func (r *Runner) HeartbeatRequest(ctx context.Context, set manifests.Set) (_ heartbeat.Request, why string) {
	declared := subscriptions.Heartbeat(r.Settings.HeartbeatQueue)
	hasItsTag := func(d subscriptions.Declared) bool { return d.Tag.Same(declared.Tag) }
	switch {
	case r.Settings.HeartbeatEvery == 0:
		return heartbeat.Request{}, "heartbeat.every is 0s"
	case r.Account == nil:
		return heartbeat.Request{}, "no storage account is set"
	case slices.ContainsFunc(set.Subscriptions, hasItsTag):
		return heartbeat.Request{}, "the manifests declare its tag, " + declared.Tag.String()
	case !r.isFireArrow(ctx):
		return heartbeat.Request{}, "the server does not show itself to be Fire Arrow, which alone delivers to queues"
	}
	own, err := r.Account.Own("heartbeat.queue", r.Settings.HeartbeatQueue, set.Queues)
	if err != nil {
		return heartbeat.Request{}, err.Error()
	}
	return heartbeat.Request{Declared: declared, Queue: own}, ""
}

// recorded returns a job's last run, or an empty one if the database has none or is down.
func (r *Runner) recorded(ctx context.Context, key string) report.Run {
	if r.Records == nil {
		return report.Run{}
	}
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	jobs, _ := r.Records.Jobs(ctx)
	return jobs[key].Last
}

func (r *Runner) recordedHeartbeat(ctx context.Context) report.Heartbeat {
	return *cmp.Or(r.recorded(ctx, report.JobHeartbeat).Heartbeat, new(report.Heartbeat))
}

func (r *Runner) deliveries(ctx context.Context, order Order) report.Run {
	scope, err := r.Scope(order.Manifests)
	if err != nil {
		return report.Start(report.JobDeliveries, order.DryRun).Finish(err)
	}
	return r.Tracker.RunOnce(ctx, scope, order.DryRun)
}

// Scope is the named Subscriptions, or else this owner's and the due events.
func (r *Runner) Scope(set manifests.Set, names ...string) (deliveries.Scope, error) {
	declared, err := set.Select(r.Settings.Owner, names...)
	scope := deliveries.Scope{Declared: declared, Plans: len(names) == 0, Trial: set.Trial || set.IsGuess()}
	if watched := r.WatchRequest(set); watched.Reach == reconcile.Everything {
		scope.All = watched.Declared
	}
	return scope, err
}

// Obstacle says why a first message may still come, or why a second may be lost.
func (r *Runner) Obstacle(ctx context.Context, way deliveries.Way) error {
	if err := pathObstacle(r.recorded(ctx, report.JobHeartbeat), way); err != nil || way.Queue == "" {
		return err
	}
	return r.queueObstacle(ctx, way.Queue, way.Since)
}

// beatsStopAfter is the age at which the heartbeat's record shows that no beat is to be waited for.
const beatsStopAfter = 10 * time.Minute

// pathObstacle wants a beat from after an outage. HAPI takes in a stop only when it has tried each earlier write for a
// minute, and a beat waits in the same line.
func pathObstacle(last report.Run, way deliveries.Way) error {
	switch beat := last.Heartbeat; {
	case beat == nil || beat.State == report.PathUnchecked:
	case beat.State == report.PathSilent && way.Queue != "":
		return fmt.Errorf("the path to the queues is %s: see operator status", report.Silent)
	case way.Mended.Sub(beat.Arrived()) > time.Millisecond && time.Since(last.Started) < beatsStopAfter:
		return errors.New("no beat has got through since the cause was mended, so the first message may still come: " +
			"try again in a minute")
	}
	return nil
}

// queueObstacle goes by what the service last saw, if there is no storage account to ask.
func (r *Runner) queueObstacle(ctx context.Context, queue string, since time.Time) error {
	topology := queues.Topology{Mains: []string{queue}, StallAfter: r.Settings.StallAfter}
	var run report.Run
	if r.Account == nil {
		run = r.recorded(ctx, report.JobQueues)
	} else {
		run = r.Account.RunOnce(ctx, topology, true)
	}
	if run.Error != "" {
		return fmt.Errorf("its queue cannot be checked: %s", run.Error)
	}
	for _, q := range run.Queues {
		switch {
		case q.Name == queue && !q.Exists:
			return fmt.Errorf("the queue %s does not exist: run operator queues ensure", queue)
		case q.Name == queue && report.Troubled(run.Problems, q.Subject()):
			return fmt.Errorf("the queue %s is %s, so the first message may still come", queue, report.Stalled)
		case q.Name == queue+input.PoisonSuffix && !q.Newest.Before(since.Truncate(time.Second)):
			const message = "%s has gained poison since the loss, so the first message may still come: " +
				"see operator queues peek %[1]s, and redrive it"
			return fmt.Errorf(message, q.Name)
		}
	}
	return nil
}

// Waiting peeks at a queue. Without a storage account it sees nothing.
func (r *Runner) Waiting(ctx context.Context, queue string) (deliveries.Waiting, error) {
	waiting := deliveries.Waiting{Versions: map[string]string{}}
	if r.Account == nil {
		return waiting, nil
	}
	messages, err := r.Account.Peek(ctx, queue)
	waiting.HasMore = len(messages) == queues.MostShown
	for _, m := range messages {
		hint, _ := intake.DecodeMessage(m.Text) // One that cannot be read is about nothing.
		waiting.Versions[hint.Type+"/"+hint.ID] = strconv.FormatInt(hint.Version, 10)
	}
	return waiting, err
}
