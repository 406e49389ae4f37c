package deliveries

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/parallel"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// EveryPlanName is what a command calls the due events of all plans.
const EveryPlanName = "CarePlan"

// finding is what a run has found in one file.
type finding struct {
	outcome  report.Outcome
	problems []report.Problem
	// settled are the ids of the gaps that leave nothing to deal with.
	settled []int64
}

// RunOnce reports what is missed and what is unhandled, and closes the gaps that leave nothing to deal with. A dry run
// writes nothing to the ledger.
func (t *Tracker) RunOnce(ctx context.Context, scope Scope, dryRun bool) report.Run {
	run := report.Start(report.JobDeliveries, dryRun)
	k, err := t.recall(ctx, scope, report.AccessFor(dryRun), Span{})
	if err != nil && !errors.Is(err, ErrNoLedger) { // Without the dismissals, nothing can be said to be unhandled.
		return run.Finish(err)
	}
	files := t.files(scope, k, t.now())
	findings := make([]finding, len(files))
	errFiles := parallel.Each(t.FHIR.Concurrency, files, func(i int, f *file) (err error) {
		findings[i], err = t.check(ctx, f)
		findings[i].outcome.IsWhole = err == nil
		return f.fail(err)
	})
	var settled []int64
	for _, found := range findings {
		run.Outcomes = append(run.Outcomes, found.outcome)
		run.Flag(found.problems...)
		settled = append(settled, found.settled...)
	}
	for _, gap := range k.gaps { // For a week, declaring it again brings back what it has missed.
		if scope.hasLetGo(gap.Receiver) && !gap.lasts() && !lookedAt(t.now()).holds(gap.Until) {
			settled = append(settled, gap.ID)
		}
	}
	var errClose error
	if len(settled) > 0 && !dryRun && !scope.Trial {
		errClose = t.Ledger.CloseGaps(ctx, settled)
	}
	return run.Finish(errors.Join(k.untraced, errFiles, errClose))
}

// check lists what is unhandled only if some of that may have been dismissed, or be no plan's.
func (t *Tracker) check(ctx context.Context, f *file) (found finding, err error) {
	now := f.sheet.now
	found.outcome, err = t.countOverdue(ctx, f.declared, now)
	mustList := f.forPlans || slices.ContainsFunc(f.marks, func(m Mark) bool { return m.Dismissed })
	if found.outcome.Overdue > 0 && mustList {
		if err := t.gatherUnhandled(ctx, f, lookedAt(now)); err != nil {
			return found, err
		}
		f.applyMarks()
		found.outcome.Overdue = f.countUnhandled()
	}
	switch errGaps := t.gatherGaps(ctx, f); {
	case errGaps == nil:
		f.applyMarks()
		found.problems = f.missed()
		found.settled = f.settled()
	case errors.Is(errGaps, errAnyType) || fhir.Rejected(errGaps):
		found.problems = []report.Problem{f.unlisted(errGaps)}
	default:
		err = errors.Join(err, errGaps)
	}
	if found.outcome.Overdue > 0 {
		const detail = "%s: a message was lost, or the application has not handled it"
		found.problems = append(found.problems, f.problem(report.Unhandled, detail, found.outcome))
	}
	return found, err
}

func (f *file) countUnhandled() (count int) {
	for _, e := range f.sheet.byVersion {
		if e.unhandled && !e.mark.Dismissed && lookedAt(f.sheet.now).holds(e.Written) {
			count++
		}
	}
	return count
}

// problem is about the whole file.
func (f *file) problem(kind report.Kind, format string, args ...any) report.Problem {
	if f.forPlans {
		return kind.About(report.DueEvents(), format, args...).WithNext("operator missed " + EveryPlanName)
	}
	return kind.About(report.OfSubscription(f.declared.Name), format, args...)
}

func (f *file) unlisted(err error) report.Problem {
	return f.problem(report.Missed, "%s, and what matched then cannot be listed: %v", f.gaps[len(f.gaps)-1], err)
}

// openInGaps returns the evidence of the items that keep a gap open.
func (f *file) openInGaps() []*evidence {
	return slices.DeleteFunc(f.sheet.inOrder(), func(e *evidence) bool {
		verdict, _, isItem := e.verdict()
		return !isItem || verdict == Resent || len(e.openGaps()) == 0
	})
}

// missed has one problem for each receiver with such items.
func (f *file) missed() (problems []report.Problem) {
	byName := map[string][]*evidence{}
	for _, e := range f.openInGaps() {
		byName[e.receiver.Name] = append(byName[e.receiver.Name], e)
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		open := byName[name]
		problems = append(problems, report.Missed.About(open[0].receiver.subject(), "%s", describeLoss(open)))
	}
	return problems
}

// describeLoss counts the verdicts, and names the latest few causes.
func describeLoss(open []*evidence) string {
	const shown = 2
	verdicts := map[Verdict]int{}
	var causes []string
	for _, e := range slices.Backward(open) {
		verdict, _, _ := e.verdict()
		verdicts[verdict]++
		for _, gap := range e.openGaps() {
			if len(causes) < shown && !slices.Contains(causes, gap.String()) {
				causes = append(causes, gap.String())
			}
		}
	}
	return fmt.Sprintf("%d lost, %d maybe: %s", verdicts[Lost], verdicts[Maybe], strings.Join(causes, "; "))
}

// settled returns the ids of the stored gaps that have ended, and have no open item.
func (f *file) settled() (ids []int64) {
	isOpen := map[int64]bool{}
	for _, e := range f.openInGaps() {
		for _, gap := range e.openGaps() {
			isOpen[gap.ID] = true
		}
	}
	for _, gap := range f.gaps {
		isWhollySeen := f.plan == "" || gap.Receiver != everyPlan()
		if gap.ID != 0 && !isOpen[gap.ID] && isWhollySeen && !gap.lasts() && f.sheet.now.After(gap.reach().Until) {
			ids = append(ids, gap.ID)
		}
	}
	return ids
}
