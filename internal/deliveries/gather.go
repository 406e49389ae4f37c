package deliveries

import (
	"cmp"
	"context"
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
	if err := t.gatherResent(ctx, f, func(mark Mark) bool { return f.gapOfResend(mark) != nil }); err != nil {
		return err
	}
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

// gatherResent adds some of what has been resent and has not changed since, whether or not its gap has closed.
func (t *Tracker) gatherResent(ctx context.Context, f *file, isWanted func(Mark) bool) error {
	var versions []Version
	for _, mark := range f.marks {
		if mark.Resent && isWanted(mark) {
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
