// Package status decides what is healthy and what is not, and holds the checks of doctor.
//
// It only reads. A dependency that is down is one more problem, never a reason to show nothing, and every problem
// comes with the command to type next.
package status

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

const (
	recentChanges = 8
	chartedRuns   = 60
	storeTimeout  = 3 * time.Second
)

// Status answers whether patients are getting their messages.
type Status struct {
	Healthy       bool                  `json:"healthy"`
	Time          time.Time             `json:"time"`
	Problems      []report.Problem      `json:"problems"`
	Subscriptions []report.Subscription `json:"subscriptions"`
	Coverage      *report.Coverage      `json:"coverage"`
	Queues        []report.Queue        `json:"queues"`
	Views         []report.View         `json:"views"`
	Jobs          []Job                 `json:"jobs"`
	Pauses        []report.Pause        `json:"pauses"`
	Changes       []report.Audit        `json:"changes"`
	History       []report.Point        `json:"history,omitempty"`
}

// Job is the state of one job.
type Job struct {
	Name        string    `json:"name"`
	LastSuccess time.Time `json:"lastSuccess,omitzero"`
	Error       string    `json:"error,omitempty"`
	// Key names its records, and Limit is how long it may go without a success.
	Key   string        `json:"-"`
	Limit time.Duration `json:"-"`
}

// Records is the database's part of the status.
type Records interface {
	Views(ctx context.Context) ([]report.View, error)
	RecentChanges(ctx context.Context, limit int) ([]report.Audit, error)
	History(ctx context.Context, perJob int) ([]report.Point, error)
}

// Source is where a status comes from.
type Source struct {
	// Jobs lists the jobs that should be running.
	Jobs []Job
	// Recorded returns the latest record of each job, by key. With an error it may still return some.
	Recorded func(ctx context.Context) (map[string]report.Job, error)
	// Records is nil without a database.
	Records Records
	Pauses  func() report.Pauses
	// MaxLag is how far a view may be behind.
	MaxLag time.Duration
}

// Read assembles the status. Fresh runs stand in for the recorded ones of the same jobs.
func (src Source) Read(ctx context.Context, fresh []report.Run, problems ...report.Problem) Status {
	s := Status{
		Time: time.Now(), Problems: append([]report.Problem{}, problems...), Subscriptions: []report.Subscription{},
		Queues: []report.Queue{}, Views: []report.View{}, Pauses: []report.Pause{}, Changes: []report.Audit{},
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	recorded, err := src.Recorded(ctx)
	if err == nil && src.Records != nil {
		err = s.readRecords(ctx, src.Records)
	}
	pauses := src.Pauses()
	for _, name := range slices.Sorted(maps.Keys(pauses)) {
		s.Pauses = append(s.Pauses, pauses[name])
	}
	for _, job := range src.Jobs {
		run := recorded[job.Key].Last
		if i := slices.IndexFunc(fresh, func(r report.Run) bool { return r.Job == job.Name }); i >= 0 {
			run = withMemory(fresh[i], run)
		}
		job.LastSuccess, job.Error = recorded[job.Key].LastSuccess, run.Error
		_, paused := pauses[job.Name]
		s.addRun(job, run, paused)
	}
	s.judgeViews(src.MaxLag)
	for _, pause := range s.Pauses {
		s.Problems = append(s.Problems, pause.Problem())
	}
	if err != nil {
		s.flag(report.Failing, "database", err.Error(), "operator doctor")
	}
	s.Healthy = len(s.Problems) == 0
	return s
}

// OfAllOwners joins the records of a job that each owner's processes run for themselves. It is as old as the oldest.
func OfAllOwners(recorded map[string]report.Job, name string, owners []string) (joined report.Job) {
	for _, owner := range owners {
		job := recorded[name+"/"+owner]
		joined.Last.Problems = append(joined.Last.Problems, job.Last.Problems...)
		if joined.LastSuccess.IsZero() || !job.LastSuccess.IsZero() && job.LastSuccess.Before(joined.LastSuccess) {
			joined.LastSuccess = job.LastSuccess
		}
	}
	return joined
}

// withMemory adds to a dry run the problems that only a run that writes can find, where they may still hold.
func withMemory(fresh, recorded report.Run) report.Run {
	for _, p := range recorded.Problems {
		same := slices.IndexFunc(fresh.Problems, func(q report.Problem) bool { return q.Subject == p.Subject })
		drifted := slices.ContainsFunc(fresh.Changes, func(c report.Change) bool { return c.Subject == p.Subject })
		switch {
		case (p.Kind == report.Claimed || p.Kind == report.NotHeld) && same >= 0:
			fresh.Problems[same] = p
		case same >= 0:
		case (p.Kind == report.Contested || p.Kind == report.NotHeld) && drifted,
			p.Kind == report.Untraceable && fresh.Found(report.Uncovered),
			p.Kind == report.Clamped, p.Kind == report.Unsupported:
			fresh.Problems = append(fresh.Problems, p)
		}
	}
	return fresh
}

func (s *Status) readRecords(ctx context.Context, records Records) error {
	views, errViews := records.Views(ctx)
	changes, errChanges := records.RecentChanges(ctx, recentChanges)
	history, errHistory := records.History(ctx, chartedRuns)
	s.Views, s.Changes, s.History = append(s.Views, views...), append(s.Changes, changes...), history
	return cmp.Or(errViews, errChanges, errHistory)
}

func (s *Status) flag(kind report.Kind, subject, detail, next string) {
	s.Problems = append(s.Problems, report.Problem{Kind: kind, Subject: subject, Detail: detail, Next: next})
}

// Troubled reports whether any problem is about the subject.
func (s Status) Troubled(subject string) bool {
	return slices.ContainsFunc(s.Problems, func(p report.Problem) bool { return p.Subject == subject })
}

// isKnownBetter is true of a job's problems that are judged afresh, or that a sweep has reported since.
func isKnownBetter(job string, kind report.Kind) bool {
	switch kind {
	case report.Paused, report.Unevaluable, report.Lagging, report.Damaged:
		return true
	case report.Undeclared, report.Superseded, report.Unadopted:
		return job == report.JobVerify
	case report.Unreadable, report.MassRemoval:
		return job == report.JobSweep
	}
	return false
}

func (s *Status) addRun(job Job, run report.Run, paused bool) {
	s.Jobs = append(s.Jobs, job)
	s.Subscriptions, s.Queues = append(s.Subscriptions, run.Subscriptions...), append(s.Queues, run.Queues...)
	s.Coverage = cmp.Or(run.Coverage, s.Coverage)
	for _, p := range run.Problems {
		if !isKnownBetter(job.Name, p.Kind) {
			s.Problems = append(s.Problems, p)
		}
	}
	for _, sub := range run.Subscriptions {
		switch next := "operator reconcile " + sub.Name; {
		case s.Troubled(sub.Name) || sub.Status == report.StatusAbsent:
		case sub.Copies > 1:
			s.flag(report.Doubled, sub.Name, fmt.Sprintf("it has %d copies, so each message is sent that often", sub.Copies), next)
		case !sub.Delivering && sub.Status == "active":
			s.flag(report.Drifted, sub.Name, "it is active, but not as declared", "operator diff")
		case !sub.Delivering:
			s.flag(report.Missing, sub.Name, "it is "+sub.Status+", so it delivers nothing", next)
		}
	}
	for _, q := range run.Queues {
		if !q.Exists {
			s.flag(report.Missing, q.Subject(), "it does not exist", "operator queues ensure")
		}
	}
	switch since := s.Time.Sub(job.LastSuccess); {
	case run.Error != "":
		s.flag(report.Failing, job.Name, run.Error, "operator doctor")
	case !job.LastSuccess.IsZero() && since > job.Limit && !paused:
		s.flag(report.Overdue, job.Name, "it last succeeded "+report.Span(since)+" ago: operator run may be down", "kubectl get pods -l app.kubernetes.io/name=fhir-operator")
	}
}

func (s *Status) judgeViews(maxLag time.Duration) {
	for _, v := range s.Views {
		undeclared := slices.ContainsFunc(s.Problems, func(p report.Problem) bool { return p.Kind == report.Undeclared && p.Subject == v.Name })
		if !v.Live || v.Trial || undeclared {
			continue
		}
		if lag := report.Seconds(v.LagSeconds); v.Loaded && lag > maxLag {
			s.flag(report.Lagging, v.Name, "it may lack the changes of the last "+report.Span(lag), "operator sweep")
		}
		if v.Error != "" {
			s.flag(report.Failing, v.Name, v.Error, "operator sweep")
		}
		s.Problems = report.AppendNew(s.Problems, v.Problems()...)
	}
}
