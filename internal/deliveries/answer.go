package deliveries

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/parallel"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Question asks who has missed a message.
type Question struct {
	Scope
	// Span, if it has a start, is a person's own gap. It is all that is looked at.
	Span Span
	// Only narrows the answer to these resources, each given by its id or as Type/id.
	Only []string
}

func (q Question) hasSpan() bool { return !q.Span.Since.IsZero() }

// Answer is every open gap, and every item.
type Answer struct {
	// Name is the receiver that was asked about, if one was.
	Name  string `json:"name,omitempty"`
	Gaps  []Gap  `json:"gaps"`
	Items []Item `json:"items"`
	// Resources has the Type/id of each item, and Resent and Dismissed those that this command has dealt with.
	Resources []string `json:"resources"`
	Resent    []string `json:"resent,omitempty"`
	Dismissed []string `json:"dismissed,omitempty"`
	// ToResend is what a preview would send. Notes say what it, or a resend, passes over.
	ToResend []string `json:"toResend,omitempty"`
	Notes    []string `json:"notes,omitempty"`

	files []*file
	// unlistable are the ids of the gaps that have ended, and that cannot be listed.
	unlistable []int64
}

// Count says how many of its items have a verdict.
func (a Answer) Count(verdict Verdict) (count int) {
	for _, item := range a.Items {
		if item.Verdict == verdict {
			count++
		}
	}
	return count
}

// Ask only reads. An answer that comes with an error is not whole.
func (t *Tracker) Ask(ctx context.Context, q Question) (Answer, error) {
	return t.answer(ctx, q, report.ReadOnly)
}

func (t *Tracker) answer(ctx context.Context, q Question, access report.Access) (Answer, error) {
	a := Answer{Gaps: []Gap{}, Items: []Item{}, Resources: []string{}}
	if !q.Span.Until.IsZero() && q.Span.Until.Before(q.Span.Since) {
		return a, errors.New("--until is before the start of the gap")
	}
	k, errKnown := t.recall(ctx, q.Scope, access, q.Span)
	switch {
	case errKnown == nil:
		errKnown = errors.Join(k.untraced, t.addStops(ctx, k.gaps))
	case access == report.Writable:
	case q.hasSpan():
		a.Notes = append(a.Notes, "Gaps and resends are not taken into account: "+errKnown.Error())
		errKnown = nil
	default:
		errKnown = fmt.Errorf("%w: give --since to list a span without it", errKnown)
	}
	a.files = t.files(q.Scope, k, t.now())
	errs := make([]error, len(a.files))
	errFiles := parallel.Each(t.FHIR.Concurrency, a.files, func(i int, f *file) error {
		errs[i] = t.gather(ctx, f, q)
		return f.fail(errs[i])
	})
	for i, f := range a.files {
		a.add(f, q, errs[i])
	}
	if err := errors.Join(errKnown, errFiles); err != nil {
		return a, err
	}
	return a, a.checkNames(q.Only)
}

// addStops goes by the Subscription and the time, since the audit trail is on the clock of whoever stopped it.
func (t *Tracker) addStops(ctx context.Context, oldestFirst []Gap) error {
	const slack = time.Minute
	if len(oldestFirst) == 0 {
		return nil
	}
	stops, err := t.Ledger.Stops(ctx, oldestFirst[0].Since.Add(-slack))
	for i, gap := range oldestFirst {
		span := Span{gap.Since, gap.Until}
		nearest := time.Duration(math.MaxInt64)
		for _, stop := range stops {
			isItsOwn := stop.Change.Resource == gap.About || stop.Change.Subject.Name == gap.Receiver.Name
			apart := stop.Time.Sub(gap.Since).Abs()
			isThen := span.holds(stop.Time) || gap.Cause == Off && apart < slack
			if !gap.Cause.IsOutage() && isItsOwn && isThen && apart < nearest {
				oldestFirst[i].Stop = &Stop{stop.Actor, stop.Reason}
				nearest = apart
			}
		}
	}
	return err
}

func (t *Tracker) gather(ctx context.Context, f *file, q Question) error {
	defer f.applyMarks()
	if err := t.gatherGaps(ctx, f); err != nil {
		return err
	}
	span := lookedAt(f.sheet.now)
	if q.hasSpan() {
		span = q.Span
		inSpan := func(receiver Receiver, m match) { f.sheet.about(receiver, m).inSpan = true }
		if err := t.each(ctx, f, selecting(f.declared.Criteria, span), inSpan); err != nil {
			return err
		}
	}
	if err := t.gatherUnhandled(ctx, f, span); err != nil {
		return err
	}
	return t.gatherResent(ctx, f, func(Mark) bool { return true })
}

func (a *Answer) add(f *file, q Question, errGather error) {
	a.Gaps = append(a.Gaps, f.gaps...)
	for _, gap := range f.gaps {
		if cannotBeListed(errGather) && !gap.lasts() {
			a.unlistable = append(a.unlistable, gap.ID)
		}
	}
	for _, item := range f.sheet.items() {
		isChosen := len(q.Only) == 0 || slices.ContainsFunc(q.Only, item.isNamed)
		if isChosen && q.Span.holds(item.Written) {
			a.Items = append(a.Items, item)
			a.Resources = append(a.Resources, item.Resource)
		}
	}
}

func (i Item) isNamed(name string) bool {
	return i.Resource == name || strings.HasSuffix(i.Resource, "/"+name)
}

func (a *Answer) checkNames(names []string) error {
	for _, name := range names {
		if !slices.ContainsFunc(a.Items, func(item Item) bool { return item.isNamed(name) }) {
			return fmt.Errorf("%s is not among what was missed: it may have changed, or been dismissed", name)
		}
	}
	return nil
}
