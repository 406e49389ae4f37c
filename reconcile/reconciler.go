package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// maxRounds is how often one pass writes for one declaration before it concludes that its writes do not hold.
const maxRounds = 5

// Reconciler runs passes, one at a time. It remembers what a single pass cannot know.
type Reconciler struct {
	FHIR *fhir.Client
	// Deadline is how long a Subscription may stay requested.
	Deadline time.Duration
	// Gaps, if set, is told when each Subscription was delivering.
	Gaps GapRecorder

	memories  map[string]*memory
	sightings []report.Sighting
}

// Request says what one pass is to do.
type Request struct {
	// Declared is what to reconcile. All is every declaration, also those of other owners.
	Declared, All []subscriptions.Declared
	Pauses        report.Pauses
	DryRun        bool
	// Stop sets the Subscriptions off instead.
	Stop                     bool
	Adopt, Force, Reactivate bool
	// Reason goes into the audit trail.
	Reason string
}

// pass is the state of one RunOnce.
type pass struct {
	*Reconciler
	Request
	run      report.Run
	attempts map[string]*attempt
}

// attempt is how far a pass has come with one declaration.
type attempt struct {
	rounds      int
	reactivated bool
	wroteEnd    bool
	// problem and err end the writing for this pass.
	problem *report.Problem
	err     error
}

// RunOnce makes one pass. It returns when what it wrote is active, or past the deadline.
func (r *Reconciler) RunOnce(ctx context.Context, req Request) report.Run {
	p := pass{r, req, report.Start(report.JobReconcile, req.DryRun), map[string]*attempt{}}
	for _, d := range req.Declared {
		p.attempts[d.Name] = new(attempt)
	}
	err := p.converge(ctx)
	for _, d := range req.Declared {
		if a := p.attempts[d.Name]; a.err != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", d.Name, a.err))
		}
	}
	r.recordSightings(ctx)
	return p.run.Finish(err)
}

func (p *pass) converge(ctx context.Context) error {
	for pause := 50 * time.Millisecond; ; {
		observed, err := p.observe(ctx, p.Request)
		if err != nil {
			return err
		}
		p.run.Problems, p.run.Subscriptions = []report.Problem{}, nil
		var wrote, waiting bool
		for i, d := range p.Declared {
			wroteOne, waitingForOne := p.advance(ctx, d, observed[i])
			wrote, waiting = wrote || wroteOne, waiting || waitingForOne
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
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// advance takes one declaration a step on, and says whether the server must be observed again.
func (p *pass) advance(ctx context.Context, d subscriptions.Declared, observed subscriptions.Observed) (wrote, waiting bool) {
	a := p.attempts[d.Name]
	if len(observed.Copies) == 0 && !d.Absent && !p.Stop && a.err == nil {
		observed.Twins, a.err = p.twins(ctx, d, p.All)
	}
	plan := p.plan(d, observed, a)
	p.run.Subscriptions = append(p.run.Subscriptions, plan.State)
	if !p.DryRun && !d.Absent {
		p.sight(report.Sighting{Name: d.Name, ID: plan.State.ID, Delivering: plan.State.Delivering, At: observed.Now})
	}
	if pause, paused := p.Pauses[d.Name]; paused {
		p.run.Problems = append(p.run.Problems, pause.Problem())
		return false, false
	}
	p.run.Problems = append(p.run.Problems, plan.Problems...)
	switch {
	case a.err != nil || a.problem != nil:
	case p.DryRun:
		p.preview(ctx, d, plan.Steps, a)
	case plan.Waiting && time.Since(p.run.Started) < 2*p.Deadline:
		return false, true
	case plan.Waiting || len(plan.Steps) > 0 && a.rounds == maxRounds:
		p.run.Flag(report.NotHeld, d.Name, "it keeps changing as fast as it is put right: another writer may be at work", "operator diff")
	case len(plan.Steps) > 0:
		a.rounds++
		p.apply(ctx, d, plan.Steps, a)
		return true, false
	}
	if a.problem != nil {
		p.run.Problems = append(p.run.Problems, *a.problem)
	}
	return false, false
}

func (p *pass) plan(d subscriptions.Declared, observed subscriptions.Observed, a *attempt) subscriptions.Plan {
	options := subscriptions.Options{Adopt: p.Adopt, Force: p.Force, Reactivate: p.Reactivate && !a.reactivated, Deadline: p.Deadline}
	if p.Stop {
		return subscriptions.MakeStop(d, observed, options)
	}
	m := p.memory(d)
	options.Contested = m.contested(time.Now())
	if options.KeepEnd = m.endIsClamped(observed, a.wroteEnd); options.KeepEnd {
		p.run.Flag(report.Clamped, d.Name, "the server grants a shorter end than was asked for, so it is extended more often", "operator export")
	}
	a.wroteEnd = false
	return subscriptions.Make(d, observed, options)
}
