package reconcile

import (
	"cmp"
	"context"
	"errors"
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

// Missed lists the resources that last changed during a gap and still match, as Type/id. With ids, only those.
func Missed(
	ctx context.Context,
	client *fhir.Client,
	d subscriptions.Declared,
	gap report.Gap,
	ids []string,
	progress func(int),
) ([]string, error) {
	c, err := subscriptions.ParseCriteria(d.Criteria)
	if err != nil {
		return nil, err
	}
	if len(c.Searches()) == 0 {
		return nil, fmt.Errorf("the criteria %s name no type to search", d.Criteria)
	}
	var refs []string
	for _, search := range c.Searches() {
		search.Params.Add("_lastUpdated", "ge"+fhir.Instant(gap.Since))
		if !gap.Until.IsZero() {
			search.Params.Add("_lastUpdated", "le"+fhir.Instant(gap.Until))
		}
		if len(ids) > 0 {
			search.Params.Add("_id", strings.Join(ids, ","))
		}
		search.Params.Set("_elements", "id")
		search.Params.Set("_sort", "_lastUpdated")
		listing, err := fhir.List(ctx, client, fhir.Query{Type: search.Type, Params: search.Params},
			func(e fhir.Entry) (string, error) { return search.Type + "/" + e.ID, nil }, progress)
		if err := cmp.Or(err, listing.Doubt()); err != nil {
			return nil, err
		}
		refs = append(refs, listing.Items...)
	}
	return refs, nil
}

// Working returns a declaration's Subscription if it has one copy, active and as declared, and otherwise the zero value.
func (r *Reconciler) Working(ctx context.Context, d subscriptions.Declared) (subscriptions.Live, error) {
	observed, err := r.observe(ctx, []subscriptions.Declared{d}, nil)
	if err != nil || observed[0].Doubt != nil || len(observed[0].Copies) != 1 ||
		!subscriptions.Make(d, observed[0], subscriptions.Options{}).State.Delivering {
		return subscriptions.Live{}, err
	}
	return observed[0].Copies[0], nil
}

// Resend has the server deliver resources again, to this Subscription only. It passes over any that no longer match,
// or that have changed since the gap and so have been delivered. It returns those that it sent.
func (r *Reconciler) Resend(
	ctx context.Context,
	d subscriptions.Declared,
	gap report.Gap,
	refs []string,
	reason string,
) (sent []string, err error) {
	for batch := range slices.Chunk(refs, resendBatch) {
		// HAPI accepts a trigger for a Subscription that is off, and sends nothing.
		live, err := r.Working(ctx, d)
		if err != nil {
			return sent, err
		}
		if live.ID == "" {
			return sent, errors.New(
				"the Subscription is not one active copy as declared: first run operator reconcile " + d.Name,
			)
		}
		ids := make([]string, len(batch))
		for i, ref := range batch {
			_, ids[i], _ = strings.Cut(ref, "/")
		}
		matching, err := Missed(ctx, r.FHIR, d, gap, ids, nil)
		if err != nil {
			return sent, err
		}
		// Resources of two types may share an id.
		batch = slices.DeleteFunc(matching, func(ref string) bool { return !slices.Contains(batch, ref) })
		if len(batch) == 0 {
			continue
		}
		parameters := make([]models.ParametersParameter, len(batch))
		for i := range batch {
			parameters[i] = models.ParametersParameter{Name: "resourceId", ValueUri: &batch[i]}
		}
		target := live.Ref()
		intent := fhir.Intent{
			Reason: reason,
			Change: report.Change{
				Action:   report.Resend,
				Subject:  report.OfSubscription(d.Name),
				Resource: target,
				Notes:    batch,
			},
		}
		if err := r.FHIR.Call(ctx, target, fhir.OpTrigger, parameters, intent); err != nil {
			return sent, fmt.Errorf("%s may or may not have been sent: %w", strings.Join(batch, " "), err)
		}
		sent = append(sent, batch...)
	}
	return sent, nil
}
