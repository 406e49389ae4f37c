package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// maxRounds is how often one pass writes for one declaration before it concludes that its writes do not hold.
const maxRounds = 5

// Reconciler runs passes, one at a time. It remembers what a single pass cannot know.
type Reconciler struct {
	FHIR *fhir.Client
	// Deadline is how long a Subscription may stay requested.
	Deadline time.Duration
	// Ledger is nil without a database.
	Ledger Ledger
	// Witness may be nil.
	Witness Witness

	memories map[string]*memory
	// asked is when the observation began that a pass is waiting for, if it is.
	asked atomic.Pointer[time.Time]
}

// Waited is how long the pass under way has been waiting for the server to show the Subscriptions.
func (r *Reconciler) Waited() time.Duration {
	if asked := r.asked.Load(); asked != nil {
		return time.Since(*asked)
	}
	return 0
}

// Goal is what a pass does to its Subscriptions.
type Goal int

// The goals.
const (
	// Repair makes them as declared.
	Repair Goal = iota
	// Stop sets them off.
	Stop
	// Release takes away what says that the operator keeps them.
	Release
)

// Request says what one pass is to do.
type Request struct {
	// Declared is what to reconcile. All is every declaration, also those of other owners.
	Declared, All []subscriptions.Declared
	// ID, if set, is the one Subscription to stop or release, whoever it belongs to. It stands in for Declared.
	ID     string
	Goal   Goal
	Pauses report.Pauses
	DryRun bool
	// Command says that a person or a script runs this pass, and not the service.
	Command bool
	// Trial says that these are not the deployed declarations, so what the pass sees is kept out of the ledger.
	Trial bool
	// Unsure says that these are the embedded defaults only because what is deployed cannot be read.
	Unsure                   bool
	Adopt, Force, Reactivate bool
	// Reason goes into the audit trail.
	Reason string
}

// pass is one RunOnce. Only reconciler, and the memory of each attempt, outlive it.
type pass struct {
	reconciler *Reconciler
	request    Request
	started    time.Time
	attempts   []*attempt
	tasks      tasks
}

// attempt is how far a pass has come with one declaration. While it has a task, only that may touch it.
type attempt struct {
	declared subscriptions.Declared
	memory   *memory
	task     *task

	rounds      int
	reactivated bool
	wroteEnd    bool
	// refusal is the server's answer to the criteria as a search, if it refuses them.
	refusal error
	// err ends the writing for this pass.
	err error

	changes  []report.Change
	problems []report.Problem
	// state is nil until the Subscription has been observed.
	state *report.Subscription
	// sighting is the last observation, if the declaration is in force.
	sighting *Sighting
}

// RunOnce makes one pass. It returns when what it wrote is active, or past the deadline.
func (r *Reconciler) RunOnce(ctx context.Context, req Request) report.Run {
	run, err := r.Pass(ctx, req)
	return run.Finish(err)
}

// Pass is RunOnce for a caller that goes by the kind of error.
func (r *Reconciler) Pass(ctx context.Context, req Request) (report.Run, error) {
	run := report.Start(report.JobReconcile, req.DryRun)
	if req.ID != "" {
		req.Declared = []subscriptions.Declared{{Name: "Subscription/" + req.ID}}
	}
	p := pass{reconciler: r, request: req, started: run.Started, tasks: newTasks()}
	for _, d := range req.Declared {
		p.attempts = append(p.attempts, &attempt{declared: d, memory: r.memory(d)})
	}
	var err error
	if req.DryRun {
		err = p.preview(ctx)
	} else {
		err = p.converge(ctx)
	}
	p.tasks.wait()
	p.explainStops(ctx)
	for _, a := range p.attempts {
		run.Changes = append(run.Changes, a.changes...)
		run.Problems = append(run.Problems, a.problems...)
		if a.state != nil {
			run.Subscriptions = append(run.Subscriptions, *a.state)
		}
		if a.err != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", a.declared.Name, a.err))
		}
	}
	p.recordSightings(ctx)
	return run, err
}

// preview compares each declaration once, and tries the criteria that would be written.
func (p *pass) preview(ctx context.Context) error {
	observed, err := p.observeEach(ctx, p.attempts)
	if err != nil {
		return err
	}
	for i, a := range p.attempts {
		diff := p.assess(a, observed[i])
		if steps := slices.Concat(diff.Steps, diff.Afterwards); len(steps) > 0 && a.err == nil {
			p.tasks.start(a, func() { p.describe(ctx, a, steps) })
		}
	}
	p.tasks.wait()
	for i, a := range p.attempts {
		if a.refusal != nil { // It was not known at the first assessment.
			p.assess(a, observed[i])
		}
	}
	return nil
}

// converge goes on observing and repairing the other declarations for as long as one of them is under way.
func (p *pass) converge(ctx context.Context) error {
	for pause := 50 * time.Millisecond; ; {
		idle := slices.DeleteFunc(slices.Clone(p.attempts), func(a *attempt) bool { return a.task.isRunning() })
		observed, err := p.observeEach(ctx, idle)
		if err != nil {
			return err
		}
		wrote, waiting := false, len(idle) < len(p.attempts)
		for i, a := range idle {
			switch p.advance(ctx, a, observed[i]) {
			case written:
				wrote = true
			case awaited:
				waiting = true
			case finished:
			}
		}
		if wrote {
			continue
		}
		if !waiting {
			return nil
		}
		select {
		case <-time.After(pause):
			pause = min(pause*3/2, 2*time.Second)
		case <-p.tasks.ended:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// progress says whether a declaration must be observed again: not at all, at once, or after a while.
type progress int

const (
	finished progress = iota
	written
	awaited
)

// advance takes one declaration a step on.
func (p *pass) advance(ctx context.Context, a *attempt, observed subscriptions.Observed) progress {
	diff := p.assess(a, observed)
	p.noteHealth(a, observed)
	switch {
	case a.err != nil:
	case diff.Waiting && time.Since(p.started) < 2*p.reconciler.Deadline:
		return awaited
	case diff.Waiting || len(diff.Steps) > 0 && a.rounds == maxRounds:
		a.flag(report.NotHeld, "it keeps changing as fast as it is put right: another writer may be at work")
	case len(diff.Steps) > 0:
		a.rounds++
		p.tasks.start(a, func() { p.apply(ctx, a, diff.Steps) })
		return written
	}
	return finished
}

// assess notes a declaration's state and problems as of an observation, and returns its diff, which is empty while it
// is paused.
func (p *pass) assess(a *attempt, observed subscriptions.Observed) subscriptions.Diff {
	options := subscriptions.Options{
		Adopt: p.request.Adopt, Force: p.request.Force, Reactivate: p.request.Reactivate && !a.reactivated,
		Command: p.request.Command, Trial: p.request.Trial,
		Deadline: p.reconciler.Deadline, Refusal: a.refusal, Defaults: manifests.DefaultSubscriptions(),
	}
	var diff subscriptions.Diff
	switch p.request.Goal {
	case Stop:
		diff = subscriptions.Stop(a.declared, observed, options)
	case Release:
		diff = subscriptions.Release(a.declared, observed, options)
	case Repair:
		options.Contested = a.memory.contested(time.Now())
		if a.wroteEnd {
			a.memory.noteGrantedEnd(observed)
			a.wroteEnd = false
		}
		options.KeepEnd = a.memory.endIsClamped(observed)
		diff = subscriptions.Repair(a.declared, observed, options)
	}
	a.state, a.problems = &diff.State, diff.Problems
	if options.KeepEnd {
		a.flag(report.Clamped, "the server grants a shorter end than was asked for, so it is extended more often")
	}
	if pause, paused := a.declared.Pause(p.request.Pauses); paused {
		a.problems = append(a.problems, pause.Problem())
		return subscriptions.Diff{}
	}
	return diff
}

func (a *attempt) flag(kind report.Kind, detail string) {
	a.problems = append(a.problems, kind.About(report.OfSubscription(a.declared.Name), "%s", detail))
}
