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
	err := a.call(name, "inspect", func(q *azqueue.QueueClient) error {
		properties, err := q.GetProperties(ctx, nil)
		state.Depth = int(deref(properties.ApproximateMessagesCount))
		state.Identity = identityIn(properties.Metadata)
		return err
	})
	if errors.Is(err, errMissing) {
		return state, nil
	}
	if err != nil {
		return state, err
	}
	state.Exists = true
	if state.Depth == 0 {
		return state, nil
	}
	messages, err := a.Peek(ctx, name)
	for _, m := range messages {
		state.OldestSeconds = max(state.OldestSeconds, time.Since(m.Inserted).Seconds())
		isSoonest := state.Expires.IsZero() || m.Expires.Before(state.Expires)
		if !m.Expires.IsZero() && isSoonest {
			state.Expires = m.Expires
		}
		if m.Inserted.After(state.Newest) {
			state.Newest = m.Inserted
		}
	}
	if state.Depth > len(messages) {
		state.Newest = time.Now()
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

// names lists each main queue, and its twin after it.
func (t Topology) names() (names []string) {
	for _, main := range t.Mains {
		names = append(names, main, main+input.PoisonSuffix)
	}
	return names
}

// Problems says whether a queue holds poison, or is stalled.
func (t Topology) Problems(q report.Queue) []report.Problem {
	age := report.Seconds(q.OldestSeconds)
	switch {
	case q.Poison && q.Depth > 0:
		detail := report.Count(q.Depth, "message") + " set aside"
		if !q.Expires.IsZero() {
			detail += fmt.Sprintf(", and the first will be lost in %s", report.Span(time.Until(q.Expires)))
		}
		return []report.Problem{report.Poisoned.About(q.Subject(), "%s: mend the cause, and then redrive them", detail)}
	case !q.Poison && age > t.StallAfter:
		const detail = "its oldest message has waited %s: the application that reads it may be down"
		return []report.Problem{report.Stalled.About(q.Subject(), detail, report.Span(age))}
	}
	return nil
}

// finding is the state in which a pass left one queue.
type finding struct {
	queue      report.Queue
	wasMissing bool
}

// RunOnce creates the queues that are missing, and reports those that are stalled or hold poison. A dry run only says
// which it would create.
func (a *Account) RunOnce(ctx context.Context, t Topology, dryRun bool) report.Run {
	run := report.Start(report.JobQueues, dryRun)
	visit := a.ensure
	if dryRun {
		visit = a.observe
	}
	names := t.names()
	findings := make([]finding, len(names))
	errs := make([]error, len(names))
	var visits sync.WaitGroup
	for i, name := range names {
		visits.Go(func() {
			errs[i] = parallel.Catch(func() (err error) {
				findings[i], err = visit(ctx, name)
				return err
			})
		})
	}
	visits.Wait()
	for i, found := range findings {
		if errs[i] != nil {
			continue
		}
		run.Queues = append(run.Queues, found.queue)
		if found.wasMissing {
			run.Changes = append(run.Changes, report.Change{Action: report.Create, Subject: found.queue.Subject()})
		}
		run.Flag(t.Problems(found.queue)...)
	}
	return run.Finish(cmp.Or(errs...))
}

func (a *Account) observe(ctx context.Context, name string) (finding, error) {
	q, err := a.Inspect(ctx, name)
	return finding{queue: q, wasMissing: !q.Exists}, err
}

// ensure observes a queue, creates it if it is missing, and gives a main queue an identity if it has none.
func (a *Account) ensure(ctx context.Context, name string) (finding, error) {
	found, err := a.observe(ctx, name)
	if err == nil && found.wasMissing {
		err = a.create(ctx, name)
	}
	if err != nil {
		return found, err
	}
	found.queue.Exists = true
	if found.queue.Identity == "" && !found.queue.Poison {
		found.queue.Identity = a.identify(ctx, name)
	}
	return found, nil
}

func (a *Account) create(ctx context.Context, name string) error {
	return a.call(name, "create", func(q *azqueue.QueueClient) error {
		if _, err := q.Create(ctx, nil); !queueerror.HasCode(err, queueerror.QueueAlreadyExists) {
			return err
		}
		return nil
	})
}
