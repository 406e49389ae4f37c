// Package heartbeat proves the path from the server to the queues. It has the server deliver a Subscription of the
// operator's own to itself, which stores nothing and holds nothing clinical, and takes the message off a queue of the
// operator's own.
//
// Guarantees:
//   - A beat is judged only if the server has accepted it, and the queue has been read since it was due.
//   - A role or a server that cannot do this leaves the path unchecked, and never silent.
//   - A restart or a change of replica raises no alarm, and forgets only a beat whose run it cuts short.
//   - Replicas that beat side by side take no more than they sent.
package heartbeat

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/intake"
	"github.com/fhiroperator/fhir-operator/internal/queues"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/reconcile"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

const (
	longestPoll = 500 * time.Millisecond
	// hide is how long a message that was taken and not deleted stays hidden. It is then too old to be any beat.
	hide = time.Hour
	// maxBeats bounds those that wait to be judged while the queue cannot be read.
	maxBeats = 10_000
)

// Queue is the heartbeat's own.
type Queue interface {
	Ensure(ctx context.Context) error
	TakeSome(ctx context.Context, most int, hide time.Duration) ([]queues.Message, error)
	Done(ctx context.Context, m queues.Message) error
}

// Monitor runs one beat at a time.
type Monitor struct {
	FHIR *fhir.Client
	// Reconciler keeps the heartbeat's Subscription, and no other.
	Reconciler *reconcile.Reconciler
	// Every is the time between beats, and GiveUp that for which the server tries a delivery.
	Every, GiveUp time.Duration
	Witness       Witness

	beats beats
	known report.Heartbeat
	// subscription is the id of the one that carries the beats.
	subscription string
	lastRun      time.Time
}

// Request says where one beat goes.
type Request struct {
	Declared subscriptions.Declared
	Queue    Queue
	// Recorded returns what the last run, on any replica, has found.
	Recorded func() report.Heartbeat
	// Reason goes into the audit trail.
	Reason string
}

// Unchecked is the record of a run that sends no beat.
func Unchecked(why string, dryRun bool) report.Run {
	run := report.Start(report.JobHeartbeat, dryRun)
	run.Heartbeat = &report.Heartbeat{State: report.PathUnchecked, Why: why}
	return run.Finish(nil)
}

// cannot is an error that says why this role or server has no heartbeat.
type cannot string

func (c cannot) Error() string { return string(c) }

// RunOnce sends a beat, and returns when all have arrived, or the next one is due.
func (m *Monitor) RunOnce(ctx context.Context, req Request) report.Run {
	run := report.Start(report.JobHeartbeat, false)
	if time.Since(m.lastRun) > 2*m.Every+time.Second { // Another replica may have had the job, and taken the messages.
		m.known = req.Recorded()
		m.beats = nil
		for _, sent := range m.known.Awaited {
			m.beats = append(m.beats, beat{sent: sent})
		}
		m.forgetState("no beat has arrived yet")
	}
	err := m.send(ctx, req, &run)
	if why, ok := errors.AsType[cannot](err); ok {
		m.beats = nil
		m.known = report.Heartbeat{State: report.PathUnchecked, Why: string(why), Proven: m.known.Proven}
		m.Witness.Heard(m.FHIR.ServerNow()) // No beat will end a silence.
		err = nil
	}
	err = errors.Join(err, m.await(ctx, req.Queue))
	if err != nil {
		m.forgetState("the last beat failed")
	}
	m.lastRun = time.Now()
	run.Heartbeat = new(m.known)
	run.Heartbeat.Awaited = m.beats.overdue()
	if m.known.State == report.PathSilent {
		run.Flag(silence(m.known))
	}
	return run.Finish(err)
}

// forgetState keeps a silence, which only a beat that arrives can end.
func (m *Monitor) forgetState(why string) {
	if m.known.State != report.PathSilent {
		m.known.State = report.PathUnchecked
		m.known.Why = why
		m.known.IsExpected = true
	}
}

func silence(known report.Heartbeat) report.Problem {
	last := "none has ever arrived"
	if !known.Proven.IsZero() {
		last = "the last to arrive was sent at " + report.Time(known.Proven)
	}
	const detail = "the server's messages do not reach the queues: %s in a row are lost, and %s"
	return report.Silent.About(report.OfArea(report.JobHeartbeat), detail, report.Count(known.Lost, "beat"), last)
}

func (m *Monitor) send(ctx context.Context, req Request, run *report.Run) error {
	if m.subscription == "" { // Fire Arrow shakes hands with the queue before it activates a Subscription.
		if err := req.Queue.Ensure(ctx); err != nil {
			return err
		}
	}
	id, err := m.keepSubscription(ctx, req, run)
	if err != nil {
		return err
	}
	isNew := len(run.Changes) > 0 || m.subscription != "" && id != m.subscription
	if isNew { // What was sent may have been lost with the old one.
		m.beats = nil
	}
	m.subscription = id
	sent := m.FHIR.ServerNow()
	switch err := m.FHIR.TriggerItself(ctx, id); {
	case fhir.Rejected(err):
		return cannot("the server refuses a beat: " + err.Error())
	case err != nil:
		return err
	}
	m.beats = append(m.beats[max(0, len(m.beats)+1-maxBeats):], beat{sent: sent, mayBeEarly: isNew})
	return nil
}

// keepSubscription returns its id, if it is active and as declared.
func (m *Monitor) keepSubscription(ctx context.Context, req Request, run *report.Run) (string, error) {
	declared := []subscriptions.Declared{req.Declared}
	pass, err := m.Reconciler.Pass(ctx, reconcile.Request{Declared: declared, All: declared, Reason: req.Reason})
	run.Changes = append(run.Changes, pass.Changes...)
	if fhir.Rejected(err) {
		return "", cannot("the server refuses its Subscription: " + err.Error())
	}
	if err != nil {
		return "", err
	}
	if problems := pass.Health(); len(problems) > 0 && !pass.Subscriptions[0].Delivering {
		return "", cannot(fmt.Sprintf("its Subscription does not work (%s): %s", problems[0].Kind, problems[0].Detail))
	}
	return pass.Subscriptions[0].ID, nil
}

// await reads the queue until no beat is on its way, or the next is due.
func (m *Monitor) await(ctx context.Context, queue Queue) error {
	due := time.Now().Add(m.Every)
	for len(m.beats) > 0 {
		isLast := !time.Now().Before(due)
		readAt := m.FHIR.ServerNow()
		if err := m.collect(ctx, queue); err != nil {
			return err
		}
		m.judge(readAt)
		if isLast || len(m.beats) == 0 {
			return nil
		}
		select {
		case <-time.After(min(longestPoll, m.Every/10, time.Until(due))):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// collect takes messages until the queue is empty, or each beat has one.
func (m *Monitor) collect(ctx context.Context, queue Queue) error {
	for m.beats.awaited() > 0 {
		messages, err := queue.TakeSome(ctx, m.beats.awaited(), hide)
		if err != nil || len(messages) == 0 {
			return err
		}
		now := m.FHIR.ServerNow()
		for _, message := range messages {
			if hint, _ := intake.DecodeMessage(message.Text); hint.Type == "Subscription" && hint.ID == m.subscription {
				m.beats.arrive(now.Add(-message.Waited))
			}
			_ = queue.Done(ctx, message) // See hide.
		}
	}
	return nil
}
