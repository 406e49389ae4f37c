package deliveries

import (
	"context"
	"slices"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Dismiss takes a person's word that the answer's items need nothing more. With no item or span named, it also
// closes the gaps that cannot be listed.
func (t *Tracker) Dismiss(ctx context.Context, q Question, reason string) (Answer, error) {
	a, err := t.answer(ctx, q, report.Writable)
	if len(a.unlistable) > 0 && len(q.Only) == 0 && q.Span == (Span{}) && !q.Trial {
		err = t.Ledger.CloseGaps(ctx, a.unlistable)
		t.FHIR.Audit(reason, change(report.Dismiss, a.Gaps[0].Receiver, nil), err)
		a.Notes = append(a.Notes, "Closed "+report.Count(len(a.unlistable), "gap")+" that cannot be listed.")
		return a, err
	}
	if err != nil {
		return a, err
	}
	for _, group := range byReceiver(a.Items) {
		to := group[0].Receiver
		for versions := range slices.Chunk(versionsOf(group), dismissBatch) {
			if err := t.Ledger.Dismiss(ctx, to, versions); err != nil {
				return a, err
			}
			t.FHIR.Audit(reason, change(report.Dismiss, to, versions), nil)
			a.mark(to, versions, Mark{Dismissed: true})
			a.Dismissed = append(a.Dismissed, resourcesOf(versions)...)
		}
	}
	return a, t.closeSettled(ctx, q, a)
}

// dismissBatch bounds an audit record.
const dismissBatch = 500
