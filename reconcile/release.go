package reconcile

import (
	"context"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// LetGo takes away all that says that the operator has managed a Subscription: in the ledger, and on the server.
func (r *Reconciler) LetGo(ctx context.Context, id, reason string) (report.Run, error) {
	wasRecorded, err := r.forget(ctx, id)
	if err != nil {
		return report.Run{}, err
	}
	run := r.RunOnce(ctx, Request{ID: id, Goal: Release, Reason: reason})
	if wasRecorded && len(run.Changes) == 0 { // No write has left an audit record.
		change := report.Change{Action: report.Release, Subject: report.OfResource("Subscription/" + id)}
		r.FHIR.Audit(reason, change, nil)
		run.Changes = append(run.Changes, change)
	}
	return run, nil
}

func (r *Reconciler) forget(ctx context.Context, id string) (wasRecorded bool, err error) {
	if r.Ledger == nil {
		return false, nil
	}
	return r.Ledger.Release(ctx, id)
}
