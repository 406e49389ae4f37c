package reconcile

import (
	"context"
	"fmt"
	"slices"
	"strings"

	models "github.com/samply/golang-fhir-models/fhir-models/fhir"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// resendBatch is small, so that little time passes between reading a resource's status and sending it.
const resendBatch = 50

// Resend has the server deliver what was missed, to this Subscription only. It passes over any that no longer match,
// or that have changed since the gap and so have been delivered. It returns those that it sent.
func (r *Reconciler) Resend(
	ctx context.Context,
	d subscriptions.Declared,
	missed Missed,
	reason string,
) ([]string, error) {
	var sent []string
	for batch := range slices.Chunk(missed.Resources, resendBatch) {
		// HAPI accepts a trigger for a Subscription that is off, and sends nothing.
		live, ok, err := r.working(ctx, d)
		if err != nil {
			return sent, err
		}
		if !ok {
			const message = "the Subscription is not one active copy as declared: first run operator reconcile %s"
			return sent, fmt.Errorf(message, d.Name)
		}
		refs, err := r.stillMatching(ctx, d, *missed.Gap, batch)
		if err != nil {
			return sent, err
		}
		if err := r.trigger(ctx, d, live, refs, reason); err != nil {
			return sent, fmt.Errorf("%s may or may not have been sent: %w", strings.Join(refs, " "), err)
		}
		sent = append(sent, refs...)
	}
	return sent, nil
}

func (r *Reconciler) stillMatching(
	ctx context.Context,
	d subscriptions.Declared,
	gap report.Gap,
	refs []string,
) ([]string, error) {
	ids := make([]string, len(refs))
	for i, ref := range refs {
		_, ids[i], _ = strings.Cut(ref, "/")
	}
	found, err := r.matching(ctx, d, gap, ids, nil)
	// Resources of two types may share an id.
	return slices.DeleteFunc(found, func(ref string) bool { return !slices.Contains(refs, ref) }), err
}

func (r *Reconciler) trigger(
	ctx context.Context,
	d subscriptions.Declared,
	live subscriptions.Live,
	refs []string,
	reason string,
) error {
	if len(refs) == 0 {
		return nil
	}
	parameters := make([]models.ParametersParameter, len(refs))
	for i := range refs {
		parameters[i] = models.ParametersParameter{Name: "resourceId", ValueUri: &refs[i]}
	}
	change := report.Change{
		Action: report.Resend, Subject: report.OfSubscription(d.Name), Resource: live.Ref(), Notes: refs,
	}
	return r.FHIR.Call(ctx, live.Ref(), fhir.OpTrigger, parameters, fhir.Intent{Reason: reason, Change: change})
}
