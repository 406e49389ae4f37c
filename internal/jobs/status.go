package jobs

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
	"github.com/fhiroperator/fhir-operator/manifests"
)

// StatusSource lists the jobs that should be running. recorded returns the latest record of each, by key.
func (r *Runner) StatusSource(recorded func(context.Context) (map[string]report.Job, error)) status.Source {
	src := status.Source{Recorded: recorded, Pauses: r.Pauses.InForce, MaxLag: r.Settings.fewPasses()}
	if r.Records != nil {
		src.Records = r.Records
	} else {
		src.Unchecked = append(src.Unchecked, "the views, and what was missed: no database is set")
	}
	if r.Account == nil {
		src.Unchecked = append(src.Unchecked, noQueues)
	}
	for _, job := range r.All() {
		src.Jobs = append(src.Jobs, status.Job{
			Name: job.Name, Key: r.Key(job), Limit: job.Overdue, Fresh: job.Fresh, NeedsDatabase: job.NeedsDatabase,
		})
	}
	return src
}

// Status asks the server, the queues and the database, all at once.
func (r *Runner) Status(ctx context.Context, set manifests.Set) status.Status {
	asked := slices.DeleteFunc(r.All(), func(job Job) bool { return job.NeedsDatabase || job.NeedsService })
	fresh := make([]report.Run, len(asked))
	var asking sync.WaitGroup
	for i, job := range asked {
		asking.Go(func() { fresh[i] = job.Run(ctx, Order{Manifests: set, DryRun: true, By: Person}) })
	}
	err := r.Pauses.Refresh(ctx)
	asking.Wait()
	var recorded map[string]report.Job
	if r.Records != nil && err == nil { // A database that is down is not waited for twice.
		recorded, err = r.recordedForAll(ctx, set.Owners())
	}
	src := r.StatusSource(func(context.Context) (map[string]report.Job, error) { return recorded, err })
	for i, job := range r.All() {
		isIdle := job.NeedsService || job.NeedsDatabase && len(set.Views) == 0
		if isIdle && set.Deployed() == nil { // No service is known of, so none is waited for.
			src.Jobs[i].Fresh = 0
		}
	}
	src.IsServed = set.Deployed() != nil && set.Deployed().Running
	if r.Account == nil {
		r.borrowQueues(&src, recorded[report.JobQueues].Last)
	}
	return src.Read(ctx, fresh, slices.Concat(set.Problems(), absences(set.InForce))...)
}

const noQueues = "the queues: no storage account is set"

// borrowQueues lets a command without the storage account go by the service's look at the queues, if that has one.
func (r *Runner) borrowQueues(src *status.Source, last report.Run) {
	limit := r.Settings.fewPasses() + queuesFresh
	if time.Since(last.Ended()) > limit {
		return
	}
	src.Jobs = append(src.Jobs, status.Job{
		Name: report.JobQueues, Key: report.JobQueues, Limit: limit, Fresh: queuesFresh,
	})
	src.Unchecked = slices.DeleteFunc(src.Unchecked, func(what string) bool { return what == noQueues })
}

// absences reports the Deployments that cannot tell of their own trouble. Jobs change hands in less than handover.
func absences(deployments []manifests.Deployment) (problems []report.Problem) {
	const handover = 3 * time.Second
	const detail = "no replica has held a job for %s: none runs, or none can write to this database"
	for _, d := range deployments {
		service := "operator run"
		if d.Owner != "" {
			service += " --owner " + d.Owner
		}
		if d.Absent >= handover {
			problem := report.Failing.About(report.OfArea(service), detail, report.Span(d.Absent))
			problems = append(problems, problem.WithNext(report.ShowPods))
		}
	}
	return problems
}

// recordedForAll lets a command without an owner see the jobs that each owner's Deployment runs for itself.
func (r *Runner) recordedForAll(ctx context.Context, owners []string) (map[string]report.Job, error) {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	recorded, err := r.Records.Jobs(ctx)
	if err != nil || r.Settings.Owner != "" || len(owners) == 0 {
		return recorded, err
	}
	for _, job := range r.All() {
		if job.PerOwner {
			recorded[job.Name] = joinOwners(recorded, job.Name, owners)
		}
	}
	return recorded, nil
}

// joinOwners returns a record that has the findings of all and the failure of any, and is as old as the oldest.
func joinOwners(recorded map[string]report.Job, name string, owners []string) (joined report.Job) {
	for _, owner := range owners {
		job := recorded[ownersKey(name, owner)]
		last := job.Last.Dated()
		joined.Last.Problems = report.AppendNew(joined.Last.Problems, last.Problems...)
		joined.Last.Subscriptions = append(joined.Last.Subscriptions, last.Subscriptions...)
		if last.Error != "" {
			joined.Last.Error = "for " + owner + ": " + last.Error
		}
		isOlder := !job.LastSuccess.IsZero() && job.LastSuccess.Before(joined.LastSuccess)
		if joined.LastSuccess.IsZero() || isOlder {
			joined.LastSuccess = job.LastSuccess
		}
	}
	return joined
}
