package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Verdict is what can be said of one thing, or of everything.
type Verdict string

// The verdicts.
const (
	// OK takes fresh evidence.
	OK        Verdict = "ok"
	Unchecked Verdict = "unchecked"
	Troubled  Verdict = "problems"
)

// Headline says the verdict on everything in a few words.
func (s Status) Headline() string {
	switch {
	case s.Verdict == Troubled:
		return report.Count(s.ProblemCount(), "problem")
	case s.Verdict == Unchecked:
		return "no problem is known, but some evidence is missing"
	case len(s.Unchecked) > 0:
		return "no problems found in what is checked"
	}
	return "no problems found"
}

// ProblemCount includes those that are not listed.
func (s Status) ProblemCount() (count int) {
	for _, group := range s.Groups {
		count += group.Count
	}
	return count
}

// Of is the verdict on a subject, given the evidence of its state.
func (s Status) Of(subject report.Subject, evidence report.Evidence) Verdict {
	switch {
	case report.Troubled(s.Problems, subject):
		return Troubled
	case evidence.IsOld || evidence.Checked.IsZero():
		return Unchecked
	}
	return OK
}

// OfSubscription is the verdict on one, which reading as declared does not make OK while no delivery can be relied on.
func (s Status) OfSubscription(sub report.Subscription) Verdict {
	spoilsIt := func(g report.Group) bool {
		return g.Kind == report.BadCriteria || g.Kind == report.Silent && sub.Queue != ""
	}
	verdict := s.Of(sub.Subject(), sub.Evidence)
	if verdict == OK && slices.ContainsFunc(s.Groups, spoilsIt) {
		return Unchecked
	}
	return verdict
}

// OfCoverage is the verdict on the due events, which must have been counted.
func (s Status) OfCoverage() Verdict {
	if s.Coverage.Covered < s.Coverage.Active {
		return Troubled
	}
	if s.Coverage.Unsupported {
		return Unchecked
	}
	return s.Of(report.DueEvents(), s.Coverage.Evidence)
}

// OfHeartbeat is the verdict on the path from the server to the queues.
func (s Status) OfHeartbeat() Verdict {
	switch s.Heartbeat.State {
	case report.PathDelivers:
		return OK
	case report.PathSilent:
		return Troubled
	case report.PathInDoubt, report.PathUnchecked:
	}
	return Unchecked
}

// lack notes evidence that should be there, and is not. That keeps the verdict from being OK.
func (s *Status) lack(format string, args ...any) {
	s.Lacking = append(s.Lacking, fmt.Sprintf(format, args...))
}

// judgeViews lets a view be no better known than its last sweep says.
func (s *Status) judgeViews(maxLag time.Duration) {
	sweep := s.Job(report.JobSweep)
	for i, v := range s.Views {
		s.Problems = v.Health(s.Problems, maxLag)
		lag := report.Seconds(v.LagSeconds)
		if v.Loaded {
			s.Views[i].Checked = s.Time.Add(-lag)
		}
		s.Views[i].IsOld = v.Trial || sweep.IsOld || sweep.Error != "" || lag > sweep.Fresh
		if v.Live && !v.Trial && !v.Loaded {
			s.lack("the view %s: it is still loading", v.Name)
		}
	}
}

// judgeHeartbeat lets no old beat prove anything about now.
func (s *Status) judgeHeartbeat() {
	job, beat := s.Job(report.JobHeartbeat), &s.Heartbeat
	if beat.State == report.PathDelivers && job.IsOld {
		beat.State = report.PathUnchecked
		beat.Why = "the last beat was sent " + Ago(beat.Proven)
		return
	}
	switch {
	case job.IsOld && job.Fresh > 0: // That is noted of the job.
	case beat.State == report.PathInDoubt:
		s.lack("the path to the queues: a beat was lost or late")
	case beat.State == report.PathUnchecked && beat.IsExpected:
		s.lack("the path to the queues: %s", beat.Why)
	case beat.State == report.PathUnchecked:
		s.Unchecked = append(s.Unchecked, "the path to the queues: "+beat.Why)
	}
}

// noteUnproven lists the Subscriptions whose deliveries nothing checks: beats prove only the path to the queues.
func (s *Status) noteUnproven() {
	var names []string
	for _, sub := range s.Subscriptions {
		if sub.Queue == "" && sub.Status != report.StatusAbsent && !s.Outcome(sub.Name).IsDeclared() {
			names = append(names, sub.Name)
		}
	}
	if len(names) > 0 {
		const why = ": no heartbeat covers a channel that is not a queue, and there is no handled_within"
		s.Unchecked = append(s.Unchecked, "the deliveries of "+strings.Join(names, ", ")+why)
	}
}

// conclude sorts the problems, and gives the verdict on everything.
func (s *Status) conclude(omitted map[report.Kind]int) {
	s.Groups = report.Grouped(s.Problems, omitted)
	s.Problems = []report.Problem{}
	for _, group := range s.Groups {
		for i, p := range group.Problems {
			if p.Checked.IsZero() { // It was found just now.
				group.Problems[i].Checked = s.Time
			}
		}
		s.Problems = append(s.Problems, group.Problems...)
	}
	switch {
	case len(s.Problems) > 0:
		s.Verdict = Troubled
	case len(s.Lacking) > 0:
		s.Verdict = Unchecked
	default:
		s.Verdict = OK
	}
	s.Healthy = s.Verdict == OK
}
