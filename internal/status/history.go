package status

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/deliveries"
	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// Archive is what the database keeps of the past. Each part comes oldest first.
type Archive interface {
	Episodes(ctx context.Context, since time.Time) ([]report.Episode, error)
	GapsSince(ctx context.Context, since time.Time) ([]deliveries.Gap, error)
	// ChangesSince leaves out renewals, but for those of one plan, which is given as its Type/id.
	ChangesSince(ctx context.Context, since time.Time, plan string) ([]report.Audit, error)
}

// EventType is the sort of thing that happened.
type EventType string

// The types.
const (
	ProblemEvent EventType = "problem"
	GapEvent     EventType = "gap"
	PauseEvent   EventType = "pause"
	WriteEvent   EventType = "write"
)

// Event is one line of a history.
type Event struct {
	Time    time.Time `json:"time"`
	Type    EventType `json:"type"`
	Subject string    `json:"subject"`
	// What is a problem's kind, a gap's cause, or an action.
	What string `json:"what"`
	// Step is began, ended or closed, for a problem or a gap.
	Step   string `json:"step,omitempty"`
	Detail string `json:"detail,omitempty"`
	Actor  string `json:"actor,omitempty"`
	Error  string `json:"error,omitempty"`
}

// Topic is what a history is about. The zero value is everything.
type Topic struct {
	Name string
	// Declared is the Subscription of that name, if there is one.
	Declared *subscriptions.Declared
}

// hasSubject takes in, for a Subscription, its queues and the path to them, and what is held against its gaps.
func (t Topic) hasSubject(subject string, gaps []deliveries.Gap) bool {
	if t.Name == "" || subject == t.Name || subject == report.OfQueue(t.Name).String() {
		return true
	}
	if t.Declared != nil && t.Declared.Channel.Queue() != "" {
		queue := report.OfQueue(t.Declared.Channel.Queue()).String()
		if slices.Contains([]string{queue, queue + input.PoisonSuffix, report.JobHeartbeat}, subject) {
			return true
		}
	}
	return slices.ContainsFunc(gaps, func(gap deliveries.Gap) bool { return gap.About == subject })
}

func (t Topic) hasGap(gap deliveries.Gap) bool {
	if t.Declared != nil && gap.Receiver.Tag.Code != "" {
		return t.Declared.Tag.Same(gap.Receiver.Tag)
	}
	return t.Name == "" || gap.Receiver.Covers(t.Name) || gap.About == t.Name
}

// History returns what has happened since a time, in order, and the start of whatever still lasted then.
func History(ctx context.Context, archive Archive, topic Topic, since time.Time) ([]Event, error) {
	gaps, errGaps := archive.GapsSince(ctx, since)
	episodes, errEpisodes := archive.Episodes(ctx, since)
	changes, errChanges := archive.ChangesSince(ctx, since, topic.Name)
	gaps = slices.DeleteFunc(gaps, func(gap deliveries.Gap) bool { return !topic.hasGap(gap) })
	events := []Event{}
	for _, gap := range gaps {
		began := Event{Time: gap.Since, Type: GapEvent, Subject: gap.Receiver.Name, What: string(gap.Cause)}
		events = append(events, began.step("began", gap.Since, gap.Why())...)
		events = append(events, began.step("ended", gap.Until, "")...)
		events = append(events, began.step("closed", gap.Closed, "nothing in it is left to deal with")...)
	}
	for _, e := range episodes {
		if topic.hasSubject(e.Subject, gaps) {
			began := Event{Type: ProblemEvent, Subject: e.Subject, What: string(e.Kind)}
			events = append(events, began.step("began", e.Since, e.Detail)...)
			events = append(events, began.step("ended", e.Until, "")...)
		}
	}
	for _, record := range changes {
		if topic.hasSubject(record.Change.Subject.String(), gaps) || record.Change.Resource == topic.Name {
			events = append(events, writeEvent(record))
		}
	}
	slices.SortStableFunc(events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	return events, cmp.Or(errGaps, errEpisodes, errChanges)
}

// step has none for one that has not been taken.
func (e Event) step(step string, at time.Time, detail string) []Event {
	if at.IsZero() {
		return nil
	}
	e.Step = step
	e.Time = at
	e.Detail = detail
	return []Event{e}
}

func writeEvent(record report.Audit) Event {
	const shown = 5
	change := record.Change
	var parts []string
	if change.Resource != "" && change.Resource != change.Subject.Name {
		parts = append(parts, change.Resource)
	}
	if change.Action != report.Create && change.Action != report.Delete {
		for _, field := range change.Fields {
			parts = append(parts, field.Name+" -> "+cmp.Or(field.After, "(none)"))
		}
	}
	parts = append(parts, change.Notes[:min(len(change.Notes), shown)]...)
	if more := len(change.Notes) - shown; more > 0 {
		parts = append(parts, "and "+report.Count(more, "other"))
	}
	e := Event{
		Time: record.Time.UTC(), Type: WriteEvent, Subject: change.Subject.String(), What: string(change.Action),
		Detail: strings.TrimSuffix(record.Reason+": "+strings.Join(parts, ", "), ": "), Actor: record.Actor,
		Error: record.Error,
	}
	if change.Action == report.Hold || change.Action == report.Resume {
		e.Type = PauseEvent
	}
	return e
}
