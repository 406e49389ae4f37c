package duevents

import (
	"context"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// dedupe deletes all of a plan's working Subscriptions but the one that ends last.
func (p *pass) dedupe(ctx context.Context) error {
	var deleted []report.Change
	for _, plan := range p.plans {
		subs := plan.delivering(p.Now())
		if len(subs) < 2 ||
			slices.ContainsFunc(subs, func(s subscription) bool { return s.live().Activating(p.clock, p.Deadline) }) {
			continue
		}
		for _, s := range subs[1:] {
			change := report.Change{
				Action:   report.Delete,
				Subject:  report.OfResource(plan.ref()),
				Resource: s.ref(),
				Notes:    []string{"it duplicates " + subs[0].ref()},
			}
			if !p.DryRun {
				if err := p.FHIR.DeleteSubscription(
					ctx,
					s.id,
					s.version,
					fhir.Intent{Reason: p.Reason, Change: change},
				); err != nil {
					p.note(
						plan,
						report.Doubled,
						"a duplicate was not deleted: "+err.Error(),
						"operator renew --dedupe "+plan.ref(),
					)
					continue
				}
			}
			deleted = append(deleted, change)
		}
	}
	if p.run.Changes = append(p.run.Changes, deleted...); p.DryRun || len(deleted) == 0 {
		return nil
	}
	return p.readSubscriptions(ctx, p.survey, time.Time{})
}
