package subscriptions

import (
	"slices"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// MakeStop plans the emergency stop: every copy is set off, each as soon as the server has done activating it.
func MakeStop(d Declared, observed Observed, options Options) Plan {
	p := newPlanner(d, observed, options)
	if p.Doubt != nil {
		p.flag(report.Incomplete, "a copy may be unseen, and so not stopped: %v", p.Doubt)
	} else if len(p.Copies) == 0 {
		p.advise("operator pause SUBJECT --reason WHY", report.Missing,
			"no Subscription has the tag, so there is none to stop, and the next pass will create one")
	}
	for _, l := range p.Copies {
		if l.Status != Off && !p.activating(l) {
			e := edit{json: l.JSON}
			e.status(l.Status, Off)
			p.write(report.Stop, l, e)
		}
	}
	p.Waiting = len(p.Steps) == 0 && slices.ContainsFunc(p.Copies, p.activating)
	return p.Plan
}

// MakeRelease plans letting a Subscription go: it loses what says that the operator keeps it, and nothing else.
func MakeRelease(d Declared, observed Observed, options Options) Plan {
	p := newPlanner(d, observed, options)
	for _, l := range p.Copies {
		if l.Labelled || l.Mark != Unmarked {
			e := edit{json: l.JSON}
			e.mark(Unmarked)
			if l.Labelled {
				e.change(report.Field{Name: "reason", After: released}, "reason", released)
			}
			p.write(report.Release, l, e)
		}
	}
	p.Waiting = slices.ContainsFunc(p.Copies, p.activating)
	return p.Plan
}

const released = "Made by fhir-operator, which no longer keeps it"
