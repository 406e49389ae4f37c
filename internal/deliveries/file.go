package deliveries

import (
	"fmt"

	"github.com/fhiroperator/fhir-operator/subscriptions"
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

// gapOfResend returns the gap in which a version was resent, or nil.
func (f *file) gapOfResend(mark Mark) *Gap {
	if mark.Confirmed.IsZero() {
		return nil
	}
	for i, gap := range f.gaps {
		isItsOwn := !f.forPlans || gap.Receiver.Covers(mark.Receiver.Name)
		if isItsOwn && gap.reach().holds(mark.Confirmed) && (gap.lasts() || mark.Confirmed.Before(gap.Until)) {
			return &f.gaps[i]
		}
	}
	return nil
}

// applyMarks comes after all gathering.
func (f *file) applyMarks() {
	for _, mark := range f.marks {
		receiver := mark.Receiver
		if !f.forPlans {
			receiver = ofDeclared(f.declared)
		}
		if e := f.sheet.addMark(receiver, mark); e != nil {
			e.resentIn = f.gapOfResend(mark)
		}
	}
}

func (f *file) fail(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", f.declared.Name, err)
}
