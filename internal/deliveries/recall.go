package deliveries

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// trace follows the scope's Subscriptions up to now. With an error it still returns the tracings that it has.
func (t *Tracker) trace(ctx context.Context, scope Scope) (tracings []Tracing, err error) {
	if !scope.Trial {
		tracings, err = t.traceDeclared(ctx, scope)
	}
	if scope.Plan == "" {
		return tracings, err
	}
	covers, errCovers := t.Renewer.Covers(ctx, []string{scope.Plan})
	if errCovers != nil {
		return tracings, errors.Join(err, errCovers)
	}
	ofPlan, errPlan := t.tracePlans(ctx, covers)
	return append(tracings, ofPlan...), errors.Join(err, errPlan)
}

// ErrNoLedger says that no gap, resend or dismissal is known.
var ErrNoLedger = errors.New("without a database no gap is recorded")

// recall returns the open gaps as they stand now, and the marks on what was written in them, in a span, or in the last
// seven days.
func (t *Tracker) recall(ctx context.Context, scope Scope, access report.Access, span Span) (known, error) {
	if t.Ledger == nil {
		return known{}, ErrNoLedger
	}
	if err := t.reachLedger(ctx); err != nil {
		return known{}, err
	}
	tracings, untraced := t.trace(ctx, scope)
	if access == report.Writable {
		if err := t.Ledger.SaveTracings(ctx, tracings); err != nil {
			return known{}, err
		}
		tracings = nil
	}
	gaps, err := t.Ledger.OpenGaps(ctx)
	if err != nil {
		return known{}, err
	}
	for _, tracing := range tracings {
		gaps = tracing.overlay(gaps)
	}
	slices.SortStableFunc(gaps, func(a, b Gap) int { return a.Since.Compare(b.Since) })
	marksSince := cmp.Or(span.Since, lookedAt(t.now()).Since)
	if len(gaps) > 0 {
		marksSince = earliest(marksSince, gaps[0].reach().Since)
	}
	marks, err := t.Ledger.Marks(ctx, marksSince)
	return known{gaps, marks, untraced}, err
}

// Scope says whose messages a run or a question is about.
type Scope struct {
	Declared []subscriptions.Declared
	// Plans takes in the due events of every plan, or of Plan alone if that is set.
	Plans bool
	Plan  string
	// All, if set, is every declaration of every owner.
	All []subscriptions.Declared
	// Trial says that these may not be the declarations in force, so that no gap is measured against them.
	Trial bool
}

// hasLetGo reports whether a receiver is known to be one that nothing declares any more.
func (s Scope) hasLetGo(r Receiver) bool {
	_, isOfPlan := r.plan()
	isIt := func(d subscriptions.Declared) bool { return !d.Absent && r.is(ofDeclared(d)) }
	return s.All != nil && !isOfPlan && !slices.ContainsFunc(s.All, isIt)
}

// known is what the ledger has, with what the server's record adds to that.
type known struct {
	gaps  []Gap
	marks []Mark
	// untraced says why some gaps may be missing.
	untraced error
}

// files deals what is known out to the scope's receivers. Gaps get their receiver's present name.
func (t *Tracker) files(scope Scope, k known, now time.Time) []*file {
	var files []*file
	for _, d := range wanting(scope.Declared) {
		files = append(files, &file{declared: d})
	}
	if scope.Plans {
		files = append(files, &file{declared: t.dueEvents(), forPlans: true, plan: scope.Plan})
	}
	for _, f := range files {
		f.sheet = newSheet(now)
		for _, gap := range k.gaps {
			if !f.concerns(gap.Receiver) {
				continue
			}
			if !f.forPlans {
				gap.Receiver = ofDeclared(f.declared)
			}
			f.gaps = append(f.gaps, gap)
		}
		f.marks = slices.DeleteFunc(slices.Clone(k.marks), func(m Mark) bool { return !f.concerns(m.Receiver) })
	}
	return files
}
