package duevents

import (
	"context"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// dedupe deletes all of a plan's working Subscriptions but the one that ends last.
func (p *pass) dedupe(ctx context.Context) error {
	planner := p.planner()
	changesBefore := len(p.run.Changes)
	for _, plan := range p.survey.plans {
		v := planner.judge(plan)
		for _, duplicate := range v.duplicates {
			p.deleteDuplicate(ctx, plan, duplicate, v.basis)
		}
	}
	if p.request.DryRun || len(p.run.Changes) == changesBefore {
		return nil
	}
	return p.survey.listSubscriptions(ctx)
}

func (p *pass) deleteDuplicate(ctx context.Context, plan *plan, duplicate, kept subscription) {
	change := report.Change{
		Action: report.Delete, Subject: plan.subject(), Resource: duplicate.ref(),
		Notes: []string{"it duplicates " + kept.ref()},
	}
	if !p.request.DryRun {
		err := p.renewer.FHIR.DeleteSubscription(ctx, duplicate.id, duplicate.version, p.intent(change))
		if err != nil {
			p.notes[plan.id] = report.Doubled.About(plan.subject(), "a duplicate was not deleted: %v", err)
			return
		}
	}
	p.run.Changes = append(p.run.Changes, change)
}
