package duevents

import (
	"cmp"
	"fmt"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// assess returns what is wrong with a plan's due events, if anything, and when they end.
func (r *Renewer) assess(plan *plan, now, clock time.Time) (problem report.Problem, end time.Time) {
	describe := func(kind report.Kind, next, format string, args ...any) report.Problem {
		return report.Problem{
			Kind:    kind,
			Subject: report.OfResource(plan.ref()),
			Detail:  fmt.Sprintf(format, args...),
			Next:    next + " " + plan.ref(),
		}
	}
	subs := plan.delivering(now)
	obstacle, obstructed := plan.obstacle(now)
	switch {
	case len(subs) > 1:
		return describe(
			report.Doubled,
			"operator renew --dedupe",
			"it has %d Subscriptions, so each reminder is sent that often",
			len(subs),
		), subs[0].end
	case len(subs) == 1 && subs[0].status == subscriptions.Requested && !subs[0].live().Activating(clock, r.Deadline):
		return describe(report.Uncovered, "operator status", "%s has never become active", subs[0].ref()), time.Time{}
	case len(subs) == 1 && !subs[0].end.IsZero() && subs[0].end.Sub(now) < min(r.Window/4, 3*24*time.Hour):
		return describe(
			report.Expiring,
			"operator renew",
			"its due events end at %s",
			report.Time(subs[0].end),
		), subs[0].end
	case len(subs) == 1:
		return report.Problem{}, subs[0].end
	case obstructed && obstacle.elsewhere:
		return describe(
			report.Uncovered,
			"operator status",
			"%s does not deliver to %s: check renew.queue",
			obstacle.ref(),
			r.Queue,
		), time.Time{}
	case obstructed && obstacle.expired(now):
		return describe(
			report.Uncovered,
			"operator renew --subscribe --force",
			"%s was switched off before its end, so only a person may restart the reminders",
			obstacle.ref(),
		), time.Time{}
	case obstructed:
		return describe(
			report.Uncovered,
			"operator status",
			"%s is %s: to restart the reminders, set its status to requested on the server",
			obstacle.ref(),
			obstacle.status,
		), time.Time{}
	case !plan.bare(now):
		return describe(
			report.Uncovered,
			"operator renew",
			"its Subscription is past its end, and may or may not still deliver",
		), time.Time{}
	case len(plan.subs) > 0:
		return describe(
			report.Uncovered,
			"operator renew --subscribe",
			"%s expired at %s",
			plan.subs[0].ref(),
			report.Time(plan.subs[0].end),
		), time.Time{}
	case plan.tagged:
		return describe(
			report.Uncovered,
			"operator renew --subscribe",
			"it has the scheduling tag, but no Subscription can be seen: it may have expired",
		), time.Time{}
	}
	return describe(report.Uncovered, "operator renew --subscribe", "it has no due-event Subscription"), time.Time{}
}

func (p *pass) reportCoverage() {
	now, coverage, clamped := p.Now(), &report.Coverage{Active: len(p.plans)}, 0
	for _, plan := range p.plans {
		problem, end := p.assess(plan, now, p.clock)
		if len(plan.subs) == 0 && p.subscriptionsDoubt != nil {
			problem.Detail, problem.Next = "no Subscription was listed for it, but the listing is not whole", "operator doctor"
		}
		switch problem.Kind {
		case report.Doubled:
			coverage.Doubled++
		case report.Expiring:
			coverage.Expiring++
		case report.Uncovered:
			coverage.Uncovered++
		default:
			coverage.Covered++
		}
		// A note says more than the assessment, unless the plan was covered after all by someone else.
		if note := p.notes[plan.id]; problem.Kind != "" || note.Kind == report.NotHeld {
			p.run.Problems = append(p.run.Problems, cmp.Or(note, problem))
		}
		if !end.IsZero() && (coverage.NearestExpiry.IsZero() || end.Before(coverage.NearestExpiry)) {
			coverage.NearestExpiry = end
		}
		if !p.calls[plan.id].retry.IsZero() {
			clamped++
		}
	}
	if clamped > 0 {
		p.flag(
			report.Clamped,
			report.OfArea("due events"),
			fmt.Sprintf("for %s the server granted less than renew.window: they are renewed in time, "+
				"and lowering renew.window to what it grants ends this report", report.Count(clamped, "plan")),
			"operator renew --dry-run",
		)
	}
	p.run.Coverage = coverage
	p.reportListings()
}

func (p *pass) reportListings() {
	for _, id := range p.damaged {
		p.flag(
			report.Unreadable,
			report.OfResource("CarePlan/"+cmp.Or(id, "?")),
			"the server cannot load it, so its due events are not renewed: write it again, or mend it on the server",
			"operator renew",
		)
	}
	if doubt := p.doubt(); doubt != nil {
		p.flag(
			report.Incomplete,
			report.OfArea("due events"),
			doubt.Error()+", so only what was listed is renewed, and nothing is subscribed or deleted",
			"operator doctor",
		)
	}
}

func (p *pass) reportUnsupported() {
	p.run.Coverage = &report.Coverage{Active: len(p.plans), Uncovered: len(p.plans), Unsupported: true}
	if len(p.plans) > 0 {
		p.flag(
			report.Unsupported,
			report.OfArea("due events"),
			"the server lacks $subscribe-due-events and $renew-due-events, so "+
				report.Count(len(p.plans), "active plan")+" cannot be renewed",
			"operator doctor",
		)
	}
}
