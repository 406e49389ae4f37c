package duevents

import (
	"cmp"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

const statusCommand = "operator status SUBJECT"

// problem puts a verdict into words. There is none for a plan that is covered.
func (v verdict) problem(plan *plan, queue string) (problem report.Problem, found bool) {
	subject, basis := plan.subject(), v.basis
	uncovered := func(format string, args ...any) report.Problem {
		return report.Uncovered.About(subject, format, args...)
	}
	switch v.state {
	case covered:
		return report.Problem{}, false
	case expiring:
		problem = report.Expiring.About(subject, "its due events end at %s", report.Time(basis.end))
	case doubled:
		const detail = "it has %d Subscriptions, so each reminder is sent that often"
		problem = report.Doubled.About(subject, detail, len(v.working))
	case neverActive:
		problem = uncovered("%s has never become active", basis.ref()).WithNext(statusCommand)
	case misrouted:
		problem = uncovered("%s does not deliver to %s: check renew.queue", basis.ref(), queue).WithNext(statusCommand)
	case stopped:
		const detail = "%s is %s: to restart the reminders, set its status to requested on the server"
		problem = uncovered(detail, basis.ref(), basis.status).WithNext(statusCommand)
	case stoppedAndEnded:
		const detail = "%s was switched off before its end, so only a person may restart the reminders"
		problem = uncovered(detail, basis.ref()).WithNext(forceCommand)
	case overdue:
		const detail = "its Subscription is past its end, and may or may not still deliver"
		problem = uncovered(detail).WithNext("operator renew SUBJECT")
	case lapsed:
		problem = uncovered("%s expired at %s", basis.ref(), report.Time(basis.end))
	case unseen:
		problem = uncovered("it has the scheduling tag, but no Subscription can be seen: it may have expired")
	case unsubscribed:
		problem = uncovered("it has no due-event Subscription")
	}
	return problem, true
}

// count adds a plan to the coverage.
func (v verdict) count(coverage *report.Coverage) {
	coverage.Active++
	var end time.Time
	switch v.state {
	case covered:
		coverage.Covered++
		end = v.basis.end
	case expiring:
		coverage.Expiring++
		end = v.basis.end
	case doubled:
		coverage.Doubled++
		end = v.basis.end
	default:
		coverage.Uncovered++
	}
	if !end.IsZero() && (coverage.NearestExpiry.IsZero() || end.Before(coverage.NearestExpiry)) {
		coverage.NearestExpiry = end
	}
}

func (p *pass) reportCoverage() {
	planner := p.planner()
	p.run.Coverage = new(report.Coverage)
	clamped := 0
	for _, plan := range p.survey.plans {
		v := planner.judge(plan)
		v.count(p.run.Coverage)
		p.reportPlan(plan, v)
		if planner.calls[plan.id].grantedLess {
			clamped++
		}
	}
	if clamped > 0 {
		const detail = "for %s the server granted less than renew.window: they are renewed in time, " +
			"and lowering renew.window to what it grants ends this report"
		problem := report.Clamped.About(report.DueEvents(), detail, report.Count(clamped, "plan"))
		p.run.Flag(problem.WithNext("operator renew --dry-run"))
	}
	p.reportListings()
}

// reportPlan prefers the pass's own note, which says more than the verdict. That no longer matters if the plan was
// covered after all by someone else, unless it says that a renewal did not hold.
func (p *pass) reportPlan(plan *plan, v verdict) {
	problem, found := v.problem(plan, p.renewer.Queue)
	note, noted := p.notes[plan.id]
	switch {
	case noted && (found || note.Kind == report.NotHeld):
		p.run.Flag(note)
	case len(plan.subs) == 0 && p.survey.subscriptionsDoubt != nil:
		const detail = "no Subscription was listed for it, but the listing is not whole"
		p.run.Flag(report.Uncovered.About(plan.subject(), detail).WithNext("operator doctor"))
	case found:
		p.run.Flag(problem)
	}
}

func (p *pass) reportListings() {
	for _, id := range p.survey.damaged {
		const detail = "the server cannot load it, so its due events are not renewed: " +
			"write it again, or mend it on the server"
		subject := report.OfResource("CarePlan/" + cmp.Or(id, "?"))
		p.run.Flag(report.Unreadable.About(subject, detail).WithNext("operator renew"))
	}
	if doubt := p.survey.doubt(); doubt != nil {
		const detail = "%v, so only what was listed is renewed, and nothing is subscribed or deleted"
		p.run.Flag(report.Incomplete.About(report.DueEvents(), detail, doubt))
	}
}

func (p *pass) reportUntraceable() {
	untraceable := p.survey.untraceable
	if len(untraceable) == 0 {
		return
	}
	const detail = "nothing is subscribed while %s on %s cannot be traced to a plan"
	count := report.Count(len(untraceable), "Task Subscription")
	p.run.Flag(report.Untraceable.About(report.OfResource(untraceable[0]), detail, count, p.renewer.Queue))
}

func (p *pass) reportUnsupported() {
	active := len(p.survey.plans)
	p.run.Coverage = &report.Coverage{Active: active, Uncovered: active, Unsupported: true}
	if active > 0 {
		const detail = "the server lacks $subscribe-due-events and $renew-due-events, so %s cannot be renewed"
		p.run.Flag(report.Unsupported.About(report.DueEvents(), detail, report.Count(active, "active plan")))
	}
}
