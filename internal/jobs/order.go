package jobs

import (
	"context"
	"fmt"
	"time"

	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/manifests"
)

// Order says what one run of a job is to do.
type Order struct {
	Manifests manifests.Set
	DryRun    bool
	// Reason goes into the audit trail.
	Reason string
	// Part is the share to run, if the job has Parts.
	Part string
	// Command is what a person has asked for. It is nil for a run of the service.
	Command *Command
}

// Command holds the arguments and flags of a command. Each job reads its own.
type Command struct {
	// Only narrows the run to these Subscriptions by name, or these plans by id.
	Only []string
	// Adopt takes over a Subscription or a view that others made.
	Adopt bool
	// Force creates a Subscription, or subscribes a plan, in spite of a doubt.
	Force bool
	// Reactivate revives a Subscription.
	Reactivate bool
	// Subscribe and Dedupe are for renew.
	Subscribe, Dedupe bool
	// Since and Rebuild are for sweep.
	Since   time.Time
	Rebuild bool
	// Rebind and AllowMassRemoval are for verify.
	Rebind, AllowMassRemoval bool
}

func (r *Runner) reconcile(ctx context.Context, order Order) report.Run {
	req, err := r.Request(ctx, order)
	if err != nil {
		return report.Start(report.JobReconcile, order.DryRun).Finish(err)
	}
	return r.Reconciler.RunOnce(ctx, req)
}

// settled is how long the service leaves a changed plan to Projo's own handler, before it subscribes it.
const settled = 10 * time.Minute

func (r *Runner) renew(ctx context.Context, order Order) report.Run {
	req := duevents.Request{DryRun: order.DryRun, Reason: order.Reason}
	if c := order.Command; c != nil {
		req.Plans = c.Only
		req.Subscribe, req.Force = c.Subscribe, c.Force
		req.Dedupe = c.Dedupe
	} else {
		req.Subscribe, req.Settled = r.Settings.Subscribe, settled
	}
	return r.Renewer.RunOnce(ctx, req)
}

func (r *Runner) sweep(ctx context.Context, order Order) report.Run {
	declared, err := Views(order.Manifests)
	if err != nil {
		return report.Start(report.JobSweep, false).Finish(err)
	}
	req := mirror.SweepRequest{Declared: declared, Type: order.Part}
	if c := order.Command; c != nil {
		req.Declared.Adopt = c.Adopt
		req.Since, req.Rebuild = c.Since, c.Rebuild
	} else {
		req.Slice = min(r.Settings.Interval, time.Minute)
	}
	return r.Mirror.Sweep(ctx, req)
}

func (r *Runner) verify(ctx context.Context, order Order) report.Run {
	declared, err := Views(order.Manifests)
	if err != nil {
		return report.Start(report.JobVerify, order.DryRun).Finish(err)
	}
	req := mirror.VerifyRequest{Declared: declared, DryRun: order.DryRun}
	if order.Command == nil {
		return r.Mirror.Verify(ctx, req)
	}
	req.Yes = order.Command.AllowMassRemoval
	if order.DryRun {
		return r.Mirror.Verify(ctx, req)
	}
	_, sweepIsPaused := r.Pauses.InForce()[report.JobSweep]
	return r.Mirror.PrepareAndVerify(ctx, mirror.Preparation{Rebind: order.Command.Rebind, Load: !sweepIsPaused}, req)
}

func (r *Runner) queues(ctx context.Context, order Order) report.Run {
	return r.Account.RunOnce(ctx, r.Topology(order.Manifests), order.DryRun)
}

func (r *Runner) criteria(ctx context.Context, order Order) report.Run {
	return r.Watch.RunOnce(ctx, r.WatchRequest(order.Manifests))
}

// Views says how far a set's views may change those in the database. The embedded defaults may not add a table to one
// that has not said what is deployed.
func Views(set manifests.Set) (mirror.Declared, error) {
	if set.IsGuess() {
		return mirror.Declared{}, fmt.Errorf("what is deployed is not known: %w", set.Unknown)
	}
	declared := mirror.Declared{Views: set.Views, BesideService: set.Deployed != nil && set.Deployed.Running}
	switch {
	case set.Default:
		declared.Origin = mirror.Defaults
	case set.Trial:
		declared.Origin = mirror.Trial
	}
	return declared, nil
}
