package jobs

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/reconcile"
)

// Order says what one run of a job is to do.
type Order struct {
	Manifests manifests.Set
	DryRun    bool
	// Reason goes into the audit trail.
	Reason string
	// Part is the share to run, if the job has Parts.
	Part string
	By   Caller
	// Command is what a Person has asked for.
	Command Command
}

// Caller is who starts a run.
type Caller int

const (
	// Service is operator run, which goes by the settings.
	Service Caller = iota
	// Person is anyone who gives a command, also by a script. A run then goes by the command's flags.
	Person
)

// Command holds the arguments and flags of a command.
type Command struct {
	// Only narrows the run to these Subscriptions by name, or these plans by id.
	Only      []string
	Reconcile ReconcileFlags
	Renew     RenewFlags
	Sweep     SweepFlags
	Verify    VerifyFlags
}

// ReconcileFlags are those of operator reconcile.
type ReconcileFlags struct{ Adopt, Force, Reactivate bool }

// RenewFlags are those of operator renew.
type RenewFlags struct{ Subscribe, Force, Dedupe bool }

// SweepFlags are those of operator sweep.
type SweepFlags struct {
	Since          time.Time
	Rebuild, Adopt bool
}

// VerifyFlags are those of operator verify.
type VerifyFlags struct{ Rebind, AllowMassRemoval bool }

func (r *Runner) reconcile(ctx context.Context, order Order) report.Run {
	req, err := r.ReconcileRequest(ctx, order)
	if err != nil {
		return report.Start(report.JobReconcile, order.DryRun).Finish(err)
	}
	return r.Reconciler.RunOnce(ctx, req)
}

// planQuietFor is how long the service leaves a changed plan to Projo's own handler, before it subscribes it.
const planQuietFor = 10 * time.Minute

func (r *Runner) renew(ctx context.Context, order Order) report.Run {
	flags := order.Command.Renew
	req := duevents.Request{
		DryRun: order.DryRun, Reason: order.Reason,
		Plans: order.Command.Only, Subscribe: flags.Subscribe, Force: flags.Force, Dedupe: flags.Dedupe,
	}
	runOnce := r.Renewer.RunOnce
	if order.By == Service {
		req.Subscribe = r.Settings.Subscribe
		req.QuietFor = planQuietFor
		runOnce = r.Renewer.KeepUp
	}
	run := runOnce(ctx, req)
	if !order.DryRun {
		flagUnfollowed(&run, r.Tracker.FollowPlans(ctx))
	}
	return run
}

func (r *Runner) sweep(ctx context.Context, order Order) report.Run {
	declared, err := Views(order.Manifests)
	if err != nil {
		return report.Start(report.JobSweep, false).Finish(err)
	}
	flags := order.Command.Sweep
	declared.Adopt = flags.Adopt
	req := mirror.SweepRequest{Declared: declared, Type: order.Part, Since: flags.Since, Rebuild: flags.Rebuild}
	if order.By == Service {
		req.Slice = min(r.Settings.Interval, time.Minute)
		req.ProofLasts = r.Settings.Interval / 2
	}
	return r.Mirror.Sweep(ctx, req)
}

func (r *Runner) indexes(ctx context.Context, order Order) report.Run {
	declared, err := Views(order.Manifests)
	if err != nil {
		return report.Start(report.JobIndexes, false).Finish(err)
	}
	return r.Mirror.Index(ctx, declared)
}

func (r *Runner) verify(ctx context.Context, order Order) report.Run {
	declared, err := Views(order.Manifests)
	if err != nil {
		return report.Start(report.JobVerify, order.DryRun).Finish(err)
	}
	flags := order.Command.Verify
	req := mirror.VerifyRequest{Declared: declared, DryRun: order.DryRun, AllowMassRemoval: flags.AllowMassRemoval}
	req.InParts = order.By == Service
	if order.By == Service || order.DryRun {
		return r.Mirror.Verify(ctx, req)
	}
	_, sweepIsPaused := r.Pauses.InForce()[report.JobSweep]
	return r.Mirror.PrepareAndVerify(ctx, mirror.Preparation{Rebind: flags.Rebind, Load: !sweepIsPaused}, req)
}

func (r *Runner) queues(ctx context.Context, order Order) report.Run {
	run := r.Account.RunOnce(ctx, r.Topology(order.Manifests), order.DryRun)
	if !order.DryRun {
		_ = r.Tracker.FollowQueues(ctx, run) // Only the database can fail it, and the next run makes it up.
	}
	return run
}

func (r *Runner) criteria(ctx context.Context, order Order) report.Run {
	req := r.WatchRequest(order.Manifests)
	if order.By == Person {
		req.Sample = r.criteriaSample(ctx)
	}
	run := r.Criteria.RunOnce(ctx, req)
	if run.Found(report.BadCriteria) && len(run.Unchecked) > 0 { // On call must then hear of every one.
		req.Sample = nil
		run = r.Criteria.RunOnce(ctx, req)
	}
	if !order.DryRun {
		flagUnfollowed(&run, r.Tracker.FollowCriteria(ctx, run))
		_ = r.Tracker.Flush(ctx) // The service goes on trying.
	}
	return run
}

// criteriaSample goes by what the service has lately found. If that is bad criteria, there is no sample: all are tried.
func (r *Runner) criteriaSample(ctx context.Context) *reconcile.Sample {
	const most = 8
	last := r.recorded(ctx, report.JobCriteria)
	switch {
	case last.Found(report.BadCriteria):
		return nil
	case last.Error != "" || last.Found(report.Incomplete) || time.Since(last.Started) > r.Settings.fewPasses():
		return &reconcile.Sample{Most: most}
	}
	return &reconcile.Sample{Most: most, Vouched: last.Started}
}

func (r *Runner) retention(ctx context.Context, _ Order) report.Run {
	run := report.Start(report.JobRetention, false)
	deleted, err := r.Records.Prune(ctx, r.Settings.Retention)
	if deleted > 0 {
		run.Changes = append(run.Changes, report.Change{
			Action:  report.Prune,
			Subject: report.OfArea("database"),
			Notes:   []string{report.Count(deleted, "old record")},
		})
	}
	return run.Finish(err)
}

// flagUnfollowed is for a run that has done its own work, but could not record the gaps that it has shown.
func flagUnfollowed(run *report.Run, err error) {
	if err != nil {
		first, _, _ := strings.Cut(err.Error(), "\n")
		run.Flag(report.Incomplete.About(report.OfArea("gaps"), "some are not recorded yet: %s", first))
	}
}

// Views says how far a set's views may change those in the database. The embedded defaults may not add a table to one
// that has not said what is deployed.
func Views(set manifests.Set) (mirror.Declared, error) {
	if set.IsGuess() {
		return mirror.Declared{}, fmt.Errorf("what is deployed is not known: %w", set.Unknown)
	}
	declared := mirror.Declared{Views: set.Views, BesideService: set.Deployed() != nil && set.Deployed().Running}
	switch {
	case set.Default:
		declared.Origin = mirror.Defaults
	case set.Trial:
		declared.Origin = mirror.Trial
	}
	return declared, nil
}
