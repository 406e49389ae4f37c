// Package jobs describes each job once: when it is due, how long it may take, and what it runs. The service and the
// commands both start a job from here, so they cannot differ.
//
// To add a job, give it a name in package report, and an entry in All.
package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/deliveries"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/heartbeat"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/queues"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/reconcile"
	"github.com/fhiroperator/fhir-operator/sweeper"
)

// Settings are those that shape the jobs.
type Settings struct {
	Owner string
	// Interval is the time between sweeps, and Recheck that between passes over the Subscriptions, if it is shorter.
	Interval, Recheck                  time.Duration
	ActivationDeadline, RequestTimeout time.Duration
	StallAfter                         time.Duration
	RenewSchedule, VerifySchedule      sweeper.Schedule
	// Subscribe lets the service subscribe plans.
	Subscribe bool
	// HeartbeatEvery is zero for no heartbeat.
	HeartbeatEvery time.Duration
	HeartbeatQueue string
	// Retention is zero to keep records for good.
	Retention time.Duration
}

// Records is what the database keeps about the jobs.
type Records interface {
	status.Records
	RecordRun(ctx context.Context, key string, run report.Run) error
	Jobs(ctx context.Context) (map[string]report.Job, error)
	Ask(ctx context.Context, keys []string) error
	Prune(ctx context.Context, olderThan time.Duration) (deleted int, err error)
}

// Runner is all that the jobs work with.
type Runner struct {
	Settings Settings
	Log      *zap.Logger

	Tracker *deliveries.Tracker

	// These are nil for a command that works only on the queues.
	FHIR       *fhir.Client
	Reconciler *reconcile.Reconciler
	Criteria   *reconcile.Watch
	Renewer    *duevents.Renewer
	Heartbeat  *heartbeat.Monitor

	// These are nil without a database.
	Mirror  *mirror.Mirror
	Pauses  *sweeper.Pauses
	Records Records

	// Account is nil without a storage account.
	Account *queues.Account
}

// Job is one entry of All.
type Job struct {
	Name string
	// Every and Schedule say when the service runs it, and Timeout when it gives up on a run.
	Every    time.Duration
	Schedule *sweeper.Schedule
	Timeout  time.Duration
	// Steady counts Every from the start of a run.
	Steady bool
	// Overdue is how long it may go without a success.
	Overdue time.Duration
	// Fresh is how long what a run has found is taken to hold. It is zero for a job that no verdict waits for.
	Fresh time.Duration
	// Trouble, if set, says during a run that it is as good as failing.
	Trouble func() error
	// PerOwner gives each owner's processes a job of their own.
	PerOwner bool
	// FollowsManifests has the service run it as soon as they change.
	FollowsManifests bool
	// NeedsDatabase says that it can do nothing without one.
	NeedsDatabase bool
	// SeesOtherOwners says that it needs to know what other owners have deployed.
	SeesOtherOwners bool
	// GoesByDeployed says that it needs to know whether this replica's manifests are the ones in force.
	GoesByDeployed bool
	// NeedsService says that only the service can find anything out, so status goes by its record.
	NeedsService bool
	// Parts, if set, names shares that the service runs each on its own time.
	Parts func(manifests.Set) []string
	// Run must write nothing in a dry run. Status makes one of each job that needs neither database nor service.
	Run func(context.Context, Order) report.Run

	isOff bool
}

// All returns the jobs that this runner has the means for, in the order in which people read about them.
func (r *Runner) All() []Job {
	s := r.Settings
	recheck := min(cmp.Or(s.Recheck, s.Interval), s.Interval)
	beat := cmp.Or(s.HeartbeatEvery, s.Interval)
	renewal, minutely := min(s.Interval, time.Hour), min(s.Interval, time.Minute)
	all := []Job{{
		Name: report.JobReconcile, Run: r.reconcile, PerOwner: true, FollowsManifests: true,
		Every: recheck, Timeout: 2*s.ActivationDeadline + 3*time.Minute,
		Overdue: s.fewPasses() + 2*s.ActivationDeadline,
		Fresh:   recheck*3/2 + 5*time.Second, Trouble: r.unansweredFor(max(recheck*3/2, 5*time.Second)),
	}, {
		// Most runs only look at what has changed.
		Name: report.JobRenew, Run: r.renew,
		Every: renewal, Schedule: &s.RenewSchedule, Timeout: 6 * time.Hour,
		Overdue: 3 * time.Hour, Fresh: twoRuns(renewal),
	}, {
		// A sweep that is cut off resumes from its checkpoint, so the timeout loses nothing.
		Name: report.JobSweep, Run: r.sweep, NeedsDatabase: true, FollowsManifests: true, isOff: r.Mirror == nil,
		Parts: manifests.Set.Types, Every: s.Interval, Timeout: time.Hour,
		Overdue: s.fewPasses(), Fresh: twoRuns(s.Interval),
	}, {
		Name: report.JobVerify, Run: r.verify, NeedsDatabase: true, isOff: r.Mirror == nil,
		Schedule: &s.VerifySchedule, Timeout: 23 * time.Hour, Overdue: 2*period(s.VerifySchedule) + time.Hour,
	}, {
		// It is a job of its own because a build waits for every older transaction, however long an analyst's is.
		Name: report.JobIndexes, Run: r.indexes, NeedsDatabase: true, FollowsManifests: true, isOff: r.Mirror == nil,
		Every: minutely, Timeout: 6 * time.Hour, Overdue: 6*time.Hour + s.fewPasses(),
	}, {
		Name: report.JobQueues, Run: r.queues, FollowsManifests: true, isOff: r.Account == nil,
		Every: minutely, Timeout: 2 * time.Minute, Overdue: s.fewPasses(), Fresh: queuesFresh,
	}, {
		Name: report.JobCriteria, Run: r.criteria, SeesOtherOwners: true, FollowsManifests: true,
		Every: recheck, Timeout: time.Hour, Overdue: s.fewPasses() + s.RequestTimeout, Fresh: twoRuns(recheck),
	}, {
		Name: report.JobHeartbeat, Run: r.heartbeat, NeedsService: true, Steady: true,
		Every: beat, Timeout: beat + 2*s.ActivationDeadline + 3*time.Minute,
		Overdue: s.fewPasses() + 2*beat + 2*s.ActivationDeadline, Fresh: twoRuns(beat),
	}, {
		Name: report.JobDeliveries, Run: r.deliveries, PerOwner: true, GoesByDeployed: true, FollowsManifests: true,
		Every: min(s.Interval, 30*time.Second), Timeout: 30 * time.Minute,
		Overdue: s.fewPasses() + s.RequestTimeout, Fresh: twoRuns(30 * time.Second),
	}, {
		Name: report.JobRetention, Run: r.retention, NeedsDatabase: true, isOff: r.Records == nil || s.Retention == 0,
		Every: 24 * time.Hour, Timeout: time.Hour, Overdue: 72 * time.Hour,
	}}
	return slices.DeleteFunc(all, func(job Job) bool { return job.isOff })
}

// fewPasses is how long anything that each pass keeps current may be left before that is a problem.
func (s Settings) fewPasses() time.Duration { return max(3*s.Interval, time.Minute) }

var queuesFresh = twoRuns(time.Minute)

// twoRuns allows for a run that takes as long as the wait for it, and for another replica to take the job over.
func twoRuns(every time.Duration) time.Duration { return 2*every + 20*time.Second }

// unansweredFor tells of a server that hangs, which a pass itself would only after all its requests' tries.
func (r *Runner) unansweredFor(patience time.Duration) func() error {
	return func() error {
		if r.Reconciler.Waited() > patience {
			return fmt.Errorf("find Subscriptions: the server has not answered for over %s", report.Span(patience))
		}
		return nil
	}
}

// period is the time between a schedule's next two ticks.
func period(schedule sweeper.Schedule) time.Duration {
	next := schedule.Next(time.Now())
	return schedule.Next(next).Sub(next)
}

// Key names a job's lease and its records.
func (r *Runner) Key(job Job) string {
	if !job.PerOwner {
		return job.Name
	}
	return ownersKey(job.Name, r.Settings.Owner)
}

func ownersKey(name, owner string) string {
	if owner == "" {
		return name
	}
	return name + "/" + owner
}

// Named returns the job of that name. The runner must have the means for it.
func (r *Runner) Named(name string) Job {
	for _, job := range r.All() {
		if job.Name == name {
			return job
		}
	}
	panic("the runner was not wired for the job " + name)
}
