package subscriptions

import (
	"slices"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Stop works out the emergency stop: every copy is set off, each as soon as the server has done activating it.
func Stop(d Declared, observed Observed, options Options) Diff {
	p := newPlanner(d, observed, options)
	if p.observed.Doubt != nil {
		p.flag(report.Incomplete, "a copy may be unseen, and so not stopped: %v", p.observed.Doubt)
	} else if len(p.observed.Copies) == 0 {
		p.advise("operator pause SUBJECT --reason WHY", report.Missing,
			"no Subscription has the tag, so there is none to stop, and the next pass will create one")
	}
	for _, l := range p.observed.Copies {
		if l.Status != Off && !p.activating(l) {
			e := edit{json: l.JSON}
			e.status(l.Status, Off)
			p.write(report.Stop, l, e)
		}
	}
	p.diff.Waiting = len(p.diff.Steps) == 0 && slices.ContainsFunc(p.observed.Copies, p.activating)
	return p.diff
}

// Release works out letting a Subscription go: it loses what says that the operator keeps it, and nothing else.
func Release(d Declared, observed Observed, options Options) Diff {
	p := newPlanner(d, observed, options)
	for _, l := range p.observed.Copies {
		if l.Labelled || l.Mark != Unmarked {
			e := edit{json: l.JSON}
			e.mark(Unmarked)
			if l.Labelled {
				e.change(report.Field{Name: "reason", After: released}, "reason", released)
			}
			p.write(report.Release, l, e)
		}
	}
	p.diff.Waiting = slices.ContainsFunc(p.observed.Copies, p.activating)
	return p.diff
}

const released = "Made by fhir-operator, which no longer keeps it"
