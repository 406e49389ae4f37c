package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

const recordTimeout = 3 * time.Second

// RunNow runs a job for a command, whoever has its lease. Unless it is a dry run, a pause holds it back, and a run of
// the whole job on the deployed manifests is recorded, so that status shows its result.
func (r *Runner) RunNow(ctx context.Context, name string, order Order) report.Run {
	job := r.Named(name)
	if order.DryRun {
		return job.Run(ctx, order)
	}
	if err := MayWrite(order.Manifests); err != nil {
		return report.Start(name, false).Finish(err)
	}
	if pause, paused := r.ReadPauses(ctx)[name]; paused {
		run := report.Start(name, false)
		run.Flag(pause.Problem())
		return run
	}
	run := job.Run(ctx, order)
	speaksForAll := len(order.Command.Only) == 0 && !order.Manifests.Trial
	if r.Records == nil || !speaksForAll || run.Error != "" {
		r.AskService(ctx, name, run)
		return run
	}
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	_ = r.Records.RecordRun(ctx, r.Key(job), run) // ReadPauses has warned of a database that is down.
	return run
}

// AskService has the service run a job early if a command's run has changed anything, so that its status follows.
func (r *Runner) AskService(ctx context.Context, name string, run report.Run) {
	job := r.Named(name)
	if r.Records == nil || job.Every == 0 || len(run.Changes) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	_ = r.Records.Ask(ctx, []string{r.Key(job)}) // It runs by itself before long.
}

// MayWrite keeps a command from acting on the embedded defaults only because the database is out of reach.
func MayWrite(set manifests.Set) error {
	if !set.IsGuess() {
		return nil
	}
	return fmt.Errorf("nothing is written, since what is deployed is not known: give --manifests, "+
		"or run this in the Deployment's Pod: %w", set.Unknown)
}

// ReadPauses falls back on the pauses last read on this machine, so that repair is possible while the database is down.
func (r *Runner) ReadPauses(ctx context.Context) report.Pauses {
	if err := r.Pauses.Refresh(ctx); err != nil {
		r.Log.Warn("going on under the pauses last read on this machine", zap.Error(err))
	}
	return r.Pauses.InForce()
}

// SweepNow is RunNow for a sweep, and then for the indexes of what it has loaded.
func (r *Runner) SweepNow(ctx context.Context, order Order) report.Run {
	run := r.RunNow(ctx, report.JobSweep, order)
	if run.Error != "" || run.Found(report.Paused) {
		return run
	}
	run.Add(r.RunNow(ctx, report.JobIndexes, order))
	return run.Finish(nil)
}

// Diff returns what passes over the Subscriptions, the queues and the views would change, and what a set would leave
// undeclared.
func (r *Runner) Diff(ctx context.Context, set manifests.Set) report.Run {
	order := Order{Manifests: set, DryRun: true, By: Person}
	run := r.reconcile(ctx, order)
	run.Unchecked = set.Unchecked()
	if run.Error == "" {
		others := r.undeclared(ctx, set)
		run.Flag(others.Problems...)
		run.Others, run.Error = others.Others, others.Error
		run.Outcomes = r.Overdue(ctx, set)
	}
	for _, v := range set.Views {
		for _, flaw := range v.Flaws { // It would load, but validate fails it.
			run.Flag(report.BadManifest.About(report.OfView(v.Name), "%v", flaw))
		}
	}
	if r.Account != nil {
		queues := r.queues(ctx, order)
		run.Changes = append(run.Changes, queues.Changes...)
		run.Error = cmp.Or(run.Error, queues.Error)
	}
	if r.Mirror != nil {
		views, err := r.diffViews(ctx, set)
		run.Add(views)
		if err != nil { // A diff needs no database, so one that it cannot read does not fail it.
			run.Unchecked = append(run.Unchecked, "the views: "+err.Error())
		}
	}
	return run
}

func (r *Runner) diffViews(ctx context.Context, set manifests.Set) (report.Run, error) {
	declared, err := Views(set)
	if err != nil {
		return report.Run{}, err
	}
	if set.Unknown != nil { // A database that is down is not waited for twice.
		return report.Run{}, set.Unknown
	}
	return r.Mirror.Diff(ctx, declared)
}

// Overdue says how many resources would be unhandled now, if a set were in force.
func (r *Runner) Overdue(ctx context.Context, set manifests.Set) []report.Outcome {
	scope, _ := r.Scope(set) // The set was loaded for this owner.
	return r.Tracker.Overdue(ctx, scope.Declared)
}

// undeclared takes the set to be deployed. It tries no search, for which CI's role may be too narrow.
func (r *Runner) undeclared(ctx context.Context, set manifests.Set) report.Run {
	wouldBeReplaced := func(d subscriptions.Declared) bool {
		return d.Owner != subscriptions.IntakeOwner && (r.Settings.Owner == "" || d.Owner == r.Settings.Owner)
	}
	set.Elsewhere = slices.DeleteFunc(slices.Clone(set.Elsewhere), wouldBeReplaced)
	req := r.WatchRequest(set)
	req.TableOnly = true
	return r.Criteria.RunOnce(ctx, req)
}
