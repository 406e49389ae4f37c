package queues

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2/queueerror"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/parallel"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Inspect reads a queue's depth and ages without touching its messages.
func (a *Account) Inspect(ctx context.Context, name string) (report.Queue, error) {
	state := report.Queue{Name: name, Poison: strings.HasSuffix(name, input.PoisonSuffix)}
	err := a.with(name, "inspect", func(q *azqueue.QueueClient) error {
		properties, err := q.GetProperties(ctx, nil)
		state.Depth = int(deref(properties.ApproximateMessagesCount))
		return err
	})
	if errors.Is(err, errMissing) {
		return state, nil
	}
	if state.Exists = err == nil; state.Depth == 0 {
		return state, err
	}
	messages, err := a.Peek(ctx, name)
	for _, m := range messages {
		state.OldestSeconds = max(state.OldestSeconds, time.Since(m.Inserted).Seconds())
		if !m.Expires.IsZero() && (state.Expires.IsZero() || m.Expires.Before(state.Expires)) {
			state.Expires = m.Expires
		}
	}
	return state, err
}

// Topology is the queues that should exist.
type Topology struct {
	// Mains are the main queues. Each has a poison twin.
	Mains []string
	// StallAfter is the age at which a main queue's oldest message is a problem.
	StallAfter time.Duration
}

// RunOnce creates the queues that are missing, and reports those that are stalled or hold poison.
func (a *Account) RunOnce(ctx context.Context, t Topology, dryRun bool) report.Run {
	run := report.Start(report.JobQueues, dryRun)
	var names []string
	for _, main := range t.Mains {
		names = append(names, main, main+input.PoisonSuffix)
	}
	states, errs, created := make([]report.Queue, len(names)), make([]error, len(names)), make([]bool, len(names))
	var checks sync.WaitGroup
	for i, name := range names {
		checks.Go(func() {
			errs[i] = parallel.Catch(func() (err error) {
				states[i], created[i], err = a.ensure(ctx, name, dryRun)
				return err
			})
		})
	}
	checks.Wait()
	for i, q := range states {
		if errs[i] != nil {
			continue
		}
		if run.Queues = append(run.Queues, q); created[i] {
			run.Changes = append(run.Changes, report.Change{Action: report.Create, Subject: q.Subject()})
		}
		switch age := report.Seconds(q.OldestSeconds); {
		case q.Poison && q.Depth > 0:
			detail := report.Count(q.Depth, "message") + " set aside"
			if !q.Expires.IsZero() {
				detail += fmt.Sprintf(", and the first will be lost in %s", report.Span(time.Until(q.Expires)))
			}
			run.Flag(report.Poisoned.About(q.Subject(), "%s: mend the cause, and then redrive them", detail))
		case !q.Poison && age > t.StallAfter:
			const detail = "its oldest message has waited %s: the application that reads it may be down"
			run.Flag(report.Stalled.About(q.Subject(), detail, report.Span(age)))
		}
	}
	return run.Finish(cmp.Or(errs...))
}

// ensure inspects a queue, and creates it if it is missing. In a dry run, it only says that it would.
func (a *Account) ensure(ctx context.Context, name string, dryRun bool) (q report.Queue, created bool, err error) {
	q, err = a.Inspect(ctx, name)
	if err != nil || q.Exists {
		return q, false, err
	}
	if dryRun {
		return q, true, nil
	}
	err = a.create(ctx, name)
	q.Exists = err == nil
	return q, q.Exists, err
}

func (a *Account) create(ctx context.Context, name string) error {
	return a.with(name, "create", func(q *azqueue.QueueClient) error {
		if _, err := q.Create(ctx, nil); !queueerror.HasCode(err, queueerror.QueueAlreadyExists) {
			return err
		}
		return nil
	})
}
