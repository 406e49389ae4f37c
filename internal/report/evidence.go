package report

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Evidence says how far a finding can be relied on. It is set once a run is recorded, or goes into a status.
type Evidence struct {
	Checked time.Time `json:"checked,omitzero"`
	// IsOld says that this is the last known state, which may have changed since.
	IsOld bool `json:"old,omitempty"`
}

// Ended is when the run did.
func (r Run) Ended() time.Time { return r.Started.Add(Seconds(r.Seconds)) }

// Dated gives each finding that has no time that of the run's end.
func (r Run) Dated() Run {
	return r.withEvidence(func(e *Evidence) { e.Checked = cmp.Or(e.Checked, r.Ended()) })
}

// Aged marks each finding as old.
func (r Run) Aged() Run { return r.Dated().withEvidence(func(e *Evidence) { e.IsOld = true }) }

func (r Run) withEvidence(edit func(*Evidence)) Run {
	r.Problems = edited(r.Problems, edit)
	r.Subscriptions = edited(r.Subscriptions, edit)
	r.Queues = edited(r.Queues, edit)
	r.Outcomes = edited(r.Outcomes, edit)
	if r.Coverage != nil {
		r.Coverage = new(*r.Coverage)
		edit(&r.Coverage.Evidence)
	}
	return r
}

// finding is a pointer to something that embeds Evidence.
type finding[T any] interface {
	*T
	evidence() *Evidence
}

func (e *Evidence) evidence() *Evidence { return e }

func edited[T any, P finding[T]](findings []T, edit func(*Evidence)) []T {
	findings = slices.Clone(findings)
	for i := range findings {
		edit(P(&findings[i]).evidence())
	}
	return findings
}

// After dates a run. One that has failed cannot say that anything is over, so it keeps what the previous one knew of
// all that it has not seen, marked as old.
func (r Run) After(previous Run) Run {
	r = r.Dated()
	if r.Error == "" || r.Coverage != nil { // A renewal that has counted its plans has seen them all.
		return r
	}
	previous = previous.Aged()
	seen := r.subjectsSeen()
	found := map[Problem]bool{}
	for _, p := range r.Problems {
		found[p.Identity()] = true
	}
	for _, p := range previous.Problems {
		if !seen[r.seenAs(p.Subject)] && !found[p.Identity()] {
			r.Problems = append(r.Problems, p)
		}
	}
	if len(r.Subscriptions)+len(r.Queues)+len(r.Outcomes) == 0 {
		r.Subscriptions = previous.Subscriptions
		r.Queues = previous.Queues
		r.Outcomes = previous.Outcomes
		r.Coverage = previous.Coverage
		r.Omitted = maps.Clone(previous.Omitted)
	}
	return r
}

func (r Run) subjectsSeen() map[Subject]bool {
	seen := map[Subject]bool{}
	for _, s := range r.Subscriptions {
		seen[s.Subject()] = true
	}
	for _, q := range r.Queues {
		seen[q.Subject()] = true
	}
	for _, tally := range r.Tallies {
		seen[OfView(tally.View)] = tally.Count != ""
	}
	for _, outcome := range r.Outcomes {
		seen[OfSubscription(outcome.Name)] = outcome.IsWhole
	}
	return seen
}

// seenAs is the subject that a run must have seen to know of another. The deliveries of all plans are one outcome.
func (r Run) seenAs(subject Subject) Subject {
	if r.Job == JobDeliveries && subject.Class != ClassSubscription {
		return OfSubscription(DueEvents().Name)
	}
	return subject
}
