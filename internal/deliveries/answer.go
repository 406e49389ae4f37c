package deliveries

import (
	"context"
	"errors"
	"fmt"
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

// ErrNoLedger says that an answer holds only what is unhandled.
var ErrNoLedger = errors.New("without a database no gap is recorded: give --since")

// Ask only reads. An answer that comes with an error is not whole.
func (t *Tracker) Ask(ctx context.Context, q Question) (Answer, error) {
	return t.answer(ctx, q, readOnly)
}

func (t *Tracker) answer(ctx context.Context, q Question, access access) (Answer, error) {
	a := Answer{Gaps: []Gap{}, Items: []Item{}, Resources: []string{}}
	if !q.Span.Until.IsZero() && q.Span.Until.Before(q.Span.Since) {
		return a, errors.New("--until is before the start of the gap")
	}
	k, errKnown := t.learn(ctx, q, access)
	if errKnown != nil && q.hasSpan() && access == readOnly {
		a.Notes = append(a.Notes, "Gaps and resends are not taken into account: "+
			strings.TrimSuffix(errKnown.Error(), ": give --since"))
		errKnown = nil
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

// learn adds the stops to the gaps.
func (t *Tracker) learn(ctx context.Context, q Question, access access) (known, error) {
	if t.Ledger == nil {
		return known{}, ErrNoLedger
	}
	marksSince := lookedAt(t.now()).Since
	if q.hasSpan() {
		marksSince = q.Span.Since
	}
	tracings, errTrace := t.trace(ctx, q.Scope)
	k, err := t.recall(ctx, tracings, access, marksSince)
	if err != nil {
		return k, fmt.Errorf("%w: --since works without it", err)
	}
	return k, errors.Join(errTrace, t.addStops(ctx, k.gaps))
}

// addStops goes by the Subscription and the time, since the audit trail is on the clock of whoever stopped it.
func (t *Tracker) addStops(ctx context.Context, oldestFirst []Gap) error {
	const slack = time.Minute
	if len(oldestFirst) == 0 {
		return nil
	}
	stops, err := t.Ledger.Stops(ctx, oldestFirst[0].Since.Add(-slack))
	for i, gap := range oldestFirst {
		nearest := slack
		for _, stop := range stops {
			apart := stop.Time.Sub(gap.Since).Abs()
			if gap.Cause == Off && stop.Change.Resource == gap.About && apart < nearest {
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
	return t.gatherResent(ctx, f)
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

// change is the audit record of what was done to some versions. It counts Patients, and does not name them.
func change(action report.Action, to Receiver, versions []Version) report.Change {
	c := report.Change{Action: action, Subject: to.subject()}
	patients := 0
	for _, v := range versions {
		if strings.HasPrefix(v.Resource, "Patient/") {
			patients++
		} else {
			c.Notes = append(c.Notes, v.Resource)
		}
	}
	if patients > 0 {
		c.Notes = append(c.Notes, report.Count(patients, "Patient"))
	}
	return c
}

// byReceiver keeps the order of the items.
func byReceiver(items []Item) (groups [][]Item) {
	places := map[string]int{}
	for _, item := range items {
		place, hasOne := places[item.Receiver.Name]
		if !hasOne {
			place = len(groups)
			places[item.Receiver.Name] = place
			groups = append(groups, nil)
		}
		groups[place] = append(groups[place], item)
	}
	return groups
}

func versionsOf(items []Item) []Version {
	versions := make([]Version, len(items))
	for i, item := range items {
		versions[i] = item.Version
	}
	return versions
}

func resourcesOf(versions []Version) []string {
	refs := make([]string, len(versions))
	for i, v := range versions {
		refs[i] = v.Resource
	}
	return refs
}

// closeSettled closes the gaps in which a command has left nothing to deal with.
func (t *Tracker) closeSettled(ctx context.Context, q Question, a Answer) error {
	if q.Trial { // Its criteria may not select all that those in force do.
		return nil
	}
	var settled []int64
	for _, f := range a.files {
		settled = append(settled, f.settled()...)
	}
	return t.Ledger.CloseGaps(ctx, settled)
}

// mark notes on the answer's own sheet what has been done to some versions.
func (a *Answer) mark(to Receiver, versions []Version, done Mark) {
	for _, v := range versions {
		done.Version = v
		for _, f := range a.files {
			f.sheet.addMark(to, done)
		}
	}
}
