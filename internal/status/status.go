// Package status decides what is healthy and what is not, and holds the checks of doctor.
//
// It only reads. A dependency that is down is one more problem, never a reason to show nothing, and every problem
// comes with the command to type next.
package status

import (
	"cmp"
	"context"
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
	Heartbeat     report.Heartbeat      `json:"heartbeat"`
	Outcomes      []report.Outcome      `json:"outcomes"`
	Coverage      *report.Coverage      `json:"coverage"`
	Queues        []report.Queue        `json:"queues"`
	Unchecked     []string              `json:"unchecked,omitempty"`
	Views         []report.View         `json:"views"`
	Jobs          []Job                 `json:"jobs"`
	Pauses        []report.Pause        `json:"pauses"`
	Changes       []report.Audit        `json:"changes"`
	History       []report.Point        `json:"history,omitempty"`
	// Standing are those of the problems that are neither a run's nor a pause.
	Standing report.Findings `json:"-"`
}

// Job is the state of one job.
type Job struct {
	Name        string    `json:"name"`
	LastSuccess time.Time `json:"lastSuccess,omitzero"`
	Error       string    `json:"error,omitempty"`
	// Key names its records, and Limit is how long it may go without a success.
	Key   string        `json:"-"`
	Limit time.Duration `json:"-"`
	// Fresh is how long what a run has found is taken to hold.
	Fresh time.Duration `json:"-"`
}

// Subject is what problems call the job.
func (j Job) Subject() report.Subject { return report.OfJob(j.Name) }

// Records is the database's part of the status.
type Records interface {
	CountedViews(ctx context.Context) ([]report.View, error)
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
		Outcomes:  []report.Outcome{},
		Heartbeat: report.Heartbeat{State: report.PathUnchecked, Why: "no record of operator run can be seen"},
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
			run = fresh[i].WithMemory(run)
		}
		job.LastSuccess, job.Error = recorded[job.Key].LastSuccess, run.Error
		s.addRun(job, run, pauses)
	}
	ofRuns := len(s.Problems)
	for _, v := range s.Views {
		s.Problems = v.Health(s.Problems, src.MaxLag)
	}
	s.Standing.Problems = slices.Concat(problems, s.Standing.Problems, s.Problems[ofRuns:])
	s.Standing.At, s.Standing.AreAll = s.Time, err == nil
	for _, pause := range s.Pauses {
		s.Problems = append(s.Problems, pause.Problem())
	}
	if err != nil {
		s.Problems = append(s.Problems, report.Failing.About(report.OfArea("database"), "%v", err))
	}
	s.Healthy = len(s.Problems) == 0
	return s
}

func (s *Status) readRecords(ctx context.Context, records Records) error {
	views, errViews := records.CountedViews(ctx)
	changes, errChanges := records.RecentChanges(ctx, recentChanges)
	history, errHistory := records.History(ctx, chartedRuns)
	s.Views = append(s.Views, views...)
	s.Changes = append(s.Changes, changes...)
	s.History = history
	return cmp.Or(errViews, errChanges, errHistory)
}

// Troubled reports whether any problem is about the subject.
func (s Status) Troubled(subject report.Subject) bool { return report.Troubled(s.Problems, subject) }

func (s *Status) addRun(job Job, run report.Run, pauses report.Pauses) {
	s.Jobs = append(s.Jobs, job)
	s.Subscriptions = append(s.Subscriptions, run.Subscriptions...)
	s.Queues = append(s.Queues, run.Queues...)
	s.Coverage = cmp.Or(run.Coverage, s.Coverage)
	s.Outcomes = append(s.Outcomes, run.Outcomes...)
	s.Unchecked = append(s.Unchecked, run.Unchecked...)
	s.Problems = append(s.Problems, run.Health()...)

	_, isPaused := pauses[job.Name]
	since := s.Time.Sub(job.LastSuccess)
	switch {
	case run.Error != "":
		s.Problems = append(s.Problems, report.Failing.About(job.Subject(), "%s", run.Error))
	case !job.LastSuccess.IsZero() && since > job.Limit && !isPaused:
		const detail = "it last succeeded %s ago: operator run may be down"
		overdue := report.Overdue.About(job.Subject(), detail, report.Span(since))
		s.Problems = append(s.Problems, overdue)
		s.Standing.Problems = append(s.Standing.Problems, overdue)
	}
	if run.Heartbeat != nil {
		s.Heartbeat = *run.Heartbeat
	}
	// An old beat proves nothing about now.
	if run.Heartbeat != nil && s.Heartbeat.State == report.PathDelivers &&
		(isPaused || s.Time.Sub(run.Started) > job.Fresh) {
		s.Heartbeat.State, s.Heartbeat.Why = report.PathUnchecked, "the last beat was sent "+Ago(run.Started)
	}
}

// Outcome returns what is known of a Subscription's.
func (s Status) Outcome(name string) report.Outcome {
	if i := slices.IndexFunc(s.Outcomes, func(o report.Outcome) bool { return o.Name == name }); i >= 0 {
		return s.Outcomes[i]
	}
	return report.Outcome{Name: name, Unchecked: "it has not been looked at"}
}
