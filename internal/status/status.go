// Package status decides what is healthy and what is not, and holds the checks of doctor.
//
// It only reads. Nothing is OK without fresh evidence. A dependency that is down is one more problem, never a reason to
// show nothing, and every problem comes with the command to type next.
package status

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

const (
	recentChanges = 8
	chartedRuns   = 60
	storeTimeout  = 3 * time.Second
	// TimelineSpan is how far back the timeline goes, and timelineRows how many spells it has at most.
	TimelineSpan = 24 * time.Hour
	timelineRows = 15
)

// Status answers whether patients are getting their messages.
type Status struct {
	// Healthy says that the Verdict is OK.
	Healthy bool      `json:"healthy"`
	Verdict Verdict   `json:"verdict"`
	Time    time.Time `json:"time"`
	// Groups and Problems are worst first.
	Groups   []report.Group   `json:"kinds"`
	Problems []report.Problem `json:"problems"`
	// Lacking is the evidence that should be there, and Unchecked what is not looked at, given the settings and roles.
	Lacking   []string `json:"lacking,omitempty"`
	Unchecked []string `json:"unchecked,omitempty"`

	Subscriptions []report.Subscription `json:"subscriptions"`
	Heartbeat     report.Heartbeat      `json:"heartbeat"`
	Outcomes      []report.Outcome      `json:"outcomes"`
	Coverage      *report.Coverage      `json:"coverage"`
	Queues        []report.Queue        `json:"queues"`
	Views         []report.View         `json:"views"`
	Jobs          []Job                 `json:"jobs"`
	Pauses        []report.Pause        `json:"pauses"`
	Changes       []report.Audit        `json:"changes"`
	Timeline      []report.Spell        `json:"timeline,omitempty"`
	History       []report.Point        `json:"history,omitempty"`
	// Standing are those of the problems that are neither a run's nor a pause.
	Standing report.Findings `json:"-"`
}

// Job is the state of one job.
type Job struct {
	Name        string    `json:"name"`
	LastSuccess time.Time `json:"lastSuccess,omitzero"`
	Error       string    `json:"error,omitempty"`
	report.Evidence
	// Key names its records, and Limit is how long it may go without a success.
	Key   string        `json:"-"`
	Limit time.Duration `json:"-"`
	// Fresh is how long what a run has found is taken to hold. It is zero if the verdict does not wait for the job.
	Fresh         time.Duration `json:"-"`
	NeedsDatabase bool          `json:"-"`
	// Idle is how long it has gone without a success, as far as is known.
	Idle time.Duration `json:"-"`
}

// Subject is what problems call the job.
func (j Job) Subject() report.Subject { return report.OfJob(j.Name) }

// Records is the database's part of the status.
type Records interface {
	CountedViews(ctx context.Context) ([]report.View, error)
	RecentChanges(ctx context.Context, limit int) ([]report.Audit, error)
	History(ctx context.Context, perJob int) ([]report.Point, error)
	// Spells returns those that last, and then the latest that have ended within a time.
	Spells(ctx context.Context, within time.Duration, limit int) ([]report.Spell, error)
}

// Source is where a status comes from.
type Source struct {
	// Jobs lists the jobs that should be running, at least since Started, if that is known.
	Jobs    []Job
	Started time.Time
	// IsServed says that a service is running the jobs, so that its failures stand although a fresh run succeeds.
	IsServed bool
	// Unchecked is what none of the jobs looks at.
	Unchecked []string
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
		Unchecked: slices.Clone(src.Unchecked),
		Problems:  slices.Clone(problems), Subscriptions: []report.Subscription{}, Outcomes: []report.Outcome{},
		Queues: []report.Queue{}, Views: []report.View{}, Pauses: []report.Pause{}, Changes: []report.Audit{},
		Heartbeat: report.Heartbeat{State: report.PathUnchecked, Why: "no record of operator run can be seen"},
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	recorded, err := src.Recorded(ctx)
	if err == nil && src.Records != nil {
		err = s.readRecords(ctx, src.Records)
	}
	s.Time = time.Now()
	pauses := src.Pauses()
	omitted := map[report.Kind]int{}
	for _, job := range src.Jobs {
		_, isPaused := pauses[job.Name]
		isCutOff := err != nil && job.NeedsDatabase
		job, run := src.assess(job, recorded[job.Key], fresh, standstill{isPaused, isCutOff})
		s.addJob(job, isPaused)
		s.addRun(run)
		for kind, count := range run.Omitted {
			omitted[kind] += count
		}
	}
	ofRuns := len(s.Problems)
	s.judgeOverdue(src.Started, pauses)
	s.judgeViews(src.MaxLag)
	s.judgeHeartbeat()
	s.noteUnproven()
	s.Standing = report.Findings{Problems: slices.Concat(problems, s.Problems[ofRuns:]), At: s.Time, AreAll: err == nil}
	for _, name := range slices.Sorted(maps.Keys(pauses)) {
		s.Pauses = append(s.Pauses, pauses[name])
		s.Problems = append(s.Problems, pauses[name].Problem())
	}
	if err != nil {
		cause := strings.TrimPrefix(err.Error(), "database: ")
		s.Problems = append(s.Problems, report.Failing.About(report.OfArea("database"), "%s", cause))
	}
	s.conclude(omitted)
	return s
}

func (s *Status) readRecords(ctx context.Context, records Records) error {
	views, errViews := records.CountedViews(ctx)
	changes, errChanges := records.RecentChanges(ctx, recentChanges)
	history, errHistory := records.History(ctx, chartedRuns)
	timeline, errTimeline := records.Spells(ctx, TimelineSpan, timelineRows)
	s.Views = append(s.Views, views...)
	s.Changes = append(s.Changes, changes...)
	s.History = history
	s.Timeline = timeline
	return cmp.Or(errViews, errChanges, errHistory, errTimeline)
}

// standstill is why a job may not be running now, however recent its last run.
type standstill struct{ isPaused, isCutOff bool }

// assess returns a job's state, and the run that speaks for it: a fresh one if there is any, and else the recorded one.
func (src Source) assess(job Job, recorded report.Job, fresh []report.Run, still standstill) (Job, report.Run) {
	last := recorded.Last.Dated()
	job.LastSuccess = recorded.LastSuccess
	if i := slices.IndexFunc(fresh, func(r report.Run) bool { return r.Job == job.Name }); i >= 0 {
		job.Evidence = report.Evidence{Checked: fresh[i].Ended()}
		job.Error = fresh[i].Error
		// What works here may well fail there.
		if job.Error == "" && last.Error != "" && src.IsServed && !still.isPaused {
			job.Error = "in operator run: " + last.Error
		}
		return job, fresh[i].WithMemory(last).After(last)
	}
	job.Error = last.Error
	job.Checked = last.Ended()
	job.IsOld = still.isPaused || still.isCutOff || time.Since(job.Checked) > cmp.Or(job.Fresh, job.Limit)
	if job.IsOld {
		return job, last.Aged()
	}
	return job, last
}

func (s *Status) addJob(job Job, isPaused bool) {
	s.Jobs = append(s.Jobs, job)
	if job.Error != "" {
		failing := report.Failing.About(job.Subject(), "%s", job.Error)
		failing.Evidence = job.Evidence
		s.Problems = append(s.Problems, failing)
	}
	switch {
	case !job.IsOld || job.Fresh == 0:
	case job.Checked.IsZero():
		s.lack("the job %s: no run of it has ended yet", job.Name)
	case isPaused:
		s.lack("the job %s: it is paused", job.Name)
	default:
		s.lack("the job %s: its last run ended %s", job.Name, Ago(job.Checked))
	}
}

func (s *Status) addRun(run report.Run) {
	s.Subscriptions = append(s.Subscriptions, run.Subscriptions...)
	s.Queues = append(s.Queues, run.Queues...)
	s.Coverage = cmp.Or(run.Coverage, s.Coverage)
	s.Outcomes = append(s.Outcomes, run.Outcomes...)
	s.Unchecked = append(s.Unchecked, run.Unchecked...)
	s.Problems = append(s.Problems, run.Health()...)
	s.Heartbeat = *cmp.Or(run.Heartbeat, &s.Heartbeat)
	for _, outcome := range run.Outcomes {
		if outcome.IsDeclared() && outcome.Unchecked != "" && run.Error == "" {
			s.Unchecked = append(s.Unchecked, "the outcome of "+outcome.Name+": "+outcome.Unchecked)
		}
	}
}

// judgeOverdue counts from started for a job that has never succeeded.
func (s *Status) judgeOverdue(started time.Time, pauses report.Pauses) {
	for i, job := range s.Jobs {
		idle := s.Time.Sub(cmp.Or(job.LastSuccess, started, s.Time))
		s.Jobs[i].Idle = idle
		if _, isPaused := pauses[job.Name]; idle > job.Limit && job.Error == "" && !isPaused {
			const detail = "it has had no success for %s: operator run may be down"
			s.Problems = append(s.Problems, report.Overdue.About(job.Subject(), detail, report.Span(idle)))
		}
	}
}

// Job returns the state of a job, which is empty if that is not to run.
func (s Status) Job(name string) Job {
	if i := slices.IndexFunc(s.Jobs, func(job Job) bool { return job.Name == name }); i >= 0 {
		return s.Jobs[i]
	}
	return Job{}
}

// Outcome returns what is known of a Subscription's.
func (s Status) Outcome(name string) report.Outcome {
	if i := slices.IndexFunc(s.Outcomes, func(o report.Outcome) bool { return o.Name == name }); i >= 0 {
		return s.Outcomes[i]
	}
	return report.Outcome{Name: name, Unchecked: "it has not been looked at"}
}
