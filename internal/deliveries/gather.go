package deliveries

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

const (
	// plansPerSearch keeps a search within the length that HAPI allows a URL.
	plansPerSearch = 50
	// mostPlanSearches is how many it may take, before one search of all due Tasks is the cheaper.
	mostPlanSearches = 10
)

// file is the case of one declared Subscription, or of the due events: what is known, and what has been gathered.
type file struct {
	declared subscriptions.Declared
	// forPlans says that it is about due events, and plan, if set, whose.
	forPlans bool
	plan     string
	gaps     []Gap
	marks    []Mark
	sheet    sheet
}

// concerns reports whether a gap or a mark belongs in the file.
func (f *file) concerns(r Receiver) bool {
	plan, isOfPlan := r.plan()
	if !f.forPlans {
		return !isOfPlan && r.is(ofDeclared(f.declared))
	}
	return isOfPlan && (f.plan == "" || plan == f.plan || r == everyPlan())
}

// receiverOf is not ok for a Task of no plan, or of another.
func (f *file) receiverOf(m match) (_ Receiver, ok bool) {
	if !f.forPlans {
		return ofDeclared(f.declared), true
	}
	return ofPlan(m.plan), m.plan != "" && (f.plan == "" || m.plan == f.plan)
}

// narrow leaves out the Tasks of other plans.
func (f *file) narrow(s selection) selection {
	if f.plan == "" {
		return s
	}
	return s.with("based-on", []string{planPrefix + f.plan})
}

// each lists a selection, and calls note for each match that is some receiver's.
func (t *Tracker) each(ctx context.Context, f *file, s selection, note func(Receiver, match)) error {
	matches, err := t.list(ctx, f.narrow(s))
	for _, m := range matches {
		if receiver, ok := f.receiverOf(m); ok {
			note(receiver, m)
		}
	}
	return err
}

// gatherGaps adds what last changed in each gap, and whether that is unhandled.
func (t *Tracker) gatherGaps(ctx context.Context, f *file) error {
	if f.forPlans {
		return t.gatherPlanGaps(ctx, f)
	}
	for _, gap := range f.gaps {
		if err := t.gatherGap(ctx, f, gap); err != nil {
			return err
		}
	}
	return nil
}

// gatherGap leaves out what the present declaration no longer wants, since the server would not send that again.
func (t *Tracker) gatherGap(ctx context.Context, f *file, gap Gap) error {
	inForce, _ := subscriptions.ParseCriteria(cmp.Or(gap.Criteria, f.declared.Criteria))
	wanted := selecting(f.declared.Criteria, gap.reach()).and(inForce)
	delivered := map[Version]bool{}
	for _, criteria := range gap.Delivered {
		had, _ := subscriptions.ParseCriteria(criteria)
		err := t.each(ctx, f, wanted.and(had), func(_ Receiver, m match) { delivered[m.Version] = true })
		if err != nil && !fhir.Rejected(err) {
			return err
		}
		gap.Certain = gap.Certain && err == nil
	}
	err := t.each(ctx, f, wanted, func(receiver Receiver, m match) {
		if !delivered[m.Version] {
			f.sheet.addInGap(receiver, m, gap)
		}
	})
	if err != nil {
		return err
	}
	return t.gatherUnhandled(ctx, f, gap.reach())
}

// gatherPlanGaps searches for many plans at once.
func (t *Tracker) gatherPlanGaps(ctx context.Context, f *file) error {
	byName := map[string][]Gap{}
	for _, gap := range f.gaps {
		byName[gap.Receiver.Name] = append(byName[gap.Receiver.Name], gap)
	}
	shared := byName[everyPlan().Name]
	found := map[Version]match{}
	for _, s := range planSelections(f.gaps) {
		if err := t.each(ctx, f, s, func(_ Receiver, m match) { found[m.Version] = m }); err != nil {
			return err
		}
	}
	for _, m := range found {
		for _, gap := range slices.Concat(byName[ofPlan(m.plan).Name], shared) {
			f.sheet.addInGap(ofPlan(m.plan), m, gap)
		}
	}
	// A due Task is pending for as long as it is ready.
	for _, e := range f.sheet.byVersion {
		e.unhandled = f.declared.Outcome.IsChecked() && f.sheet.now.Sub(e.Written) >= f.declared.Outcome.Within
	}
	return nil
}

func planSelections(gaps []Gap) (selections []selection) {
	var own []Gap
	for _, gap := range gaps {
		if gap.Receiver == everyPlan() {
			selections = append(selections, selecting(dueTasks, gap.reach()))
		} else {
			own = append(own, gap)
		}
	}
	if len(own) > plansPerSearch*mostPlanSearches {
		return append(selections, selecting(dueTasks, reachOf(own)))
	}
	for batch := range slices.Chunk(own, plansPerSearch) {
		plans := make([]string, len(batch))
		for i, gap := range batch {
			plans[i] = gap.Receiver.Name
		}
		selections = append(selections, selecting(dueTasks, reachOf(batch)).with("based-on", plans))
	}
	return selections
}

// reachOf needs at least one gap.
func reachOf(gaps []Gap) Span {
	span := gaps[0].reach()
	for _, gap := range gaps {
		span = span.join(gap.reach())
	}
	return span
}

// gatherUnhandled adds what is unhandled, of what last changed in a span.
func (t *Tracker) gatherUnhandled(ctx context.Context, f *file, span Span) error {
	if !f.declared.Outcome.IsChecked() {
		return nil
	}
	return t.each(ctx, f, overdue(f.declared, span, f.sheet.now), func(receiver Receiver, m match) {
		f.sheet.about(receiver, m).unhandled = true
	})
}

// gatherResent adds what has been resent, and has not changed since, although its gap has closed.
func (t *Tracker) gatherResent(ctx context.Context, f *file) error {
	var versions []Version
	for _, mark := range f.marks {
		if mark.Resent {
			versions = append(versions, mark.Version)
		}
	}
	matches, err := t.unchanged(ctx, f.declared.Criteria, versions)
	for _, m := range matches {
		if receiver, ok := f.receiverOf(m); ok {
			f.sheet.about(receiver, m)
		}
	}
	return err
}

// applyMarks comes after all gathering.
func (f *file) applyMarks() {
	for _, mark := range f.marks {
		if f.forPlans {
			f.sheet.addMark(mark.Receiver, mark)
		} else {
			f.sheet.addMark(ofDeclared(f.declared), mark)
		}
	}
}

func (f *file) fail(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", f.declared.Name, err)
}
