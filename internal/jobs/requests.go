package jobs

import (
	"context"
	"slices"

	"github.com/fhiroperator/fhir-operator/internal/queues"
	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/reconcile"
)

// Request says which Subscriptions an order is about, and what to do with them. It fails for a name that none has.
func (r *Runner) Request(ctx context.Context, order Order) (reconcile.Request, error) {
	set := order.Manifests
	if set.Intake != "" && r.isFireArrow(ctx) {
		set = set.WithIntake()
	}
	req := reconcile.Request{
		All: set.Subscriptions, DryRun: order.DryRun, Reason: order.Reason, Trial: set.Trial, Unsure: set.IsGuess(),
	}
	if !order.DryRun { // A dry run shows what a pause is holding back.
		req.Pauses = r.Pauses.InForce()
	}
	var names []string
	if c := order.Command; c != nil {
		names = c.Only
		req.Command, req.Reactivate = true, c.Reactivate
		req.Adopt, req.Force = c.Adopt, c.Force
	}
	var err error
	req.Declared, err = set.Select(r.Settings.Owner, names...)
	return req, err
}

// isFireArrow, which alone can feed the operator's own queue, is false if the server does not say. The applications'
// Subscriptions are then still repaired.
func (r *Runner) isFireArrow(ctx context.Context) bool {
	capabilities, _ := r.FHIR.Urgent().Once().Capabilities(ctx)
	return capabilities.HasDueEvents()
}

// WatchRequest holds the live Subscriptions against a set, and what is deployed besides.
func (r *Runner) WatchRequest(set manifests.Set) reconcile.WatchRequest {
	req := reconcile.WatchRequest{Declared: slices.Concat(set.WithIntake().Subscriptions, set.Elsewhere)}
	isPart := r.Settings.Owner != "" || set.Refused != nil
	switch {
	case set.Origin == manifests.FromDefaults:
		req.Reach = reconcile.OnlyDefaults
	case isPart && set.Deployed == nil:
		req.Reach = reconcile.OnlyAPart
	}
	return req
}

// Topology is the queues that a set calls for.
func (r *Runner) Topology(set manifests.Set) queues.Topology {
	t := queues.Topology{Mains: slices.Clone(set.Queues), StallAfter: r.Settings.StallAfter}
	if set.Intake != "" {
		t.Mains = append(t.Mains, set.Intake)
	}
	return t
}
