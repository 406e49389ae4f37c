package jobs

import (
	"context"
	"slices"

	"github.com/fhiroperator/fhir-operator/internal/queues"
	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/reconcile"
)

// ReconcileRequest says which Subscriptions an order is about, and what to do with them. It fails for a name that none
// has.
func (r *Runner) ReconcileRequest(ctx context.Context, order Order) (reconcile.Request, error) {
	set := order.Manifests
	if set.Intake != "" && r.isFireArrow(ctx) {
		set = set.WithIntake()
	}
	flags := order.Command.Reconcile
	req := reconcile.Request{
		All: set.Subscriptions, DryRun: order.DryRun, Reason: order.Reason, Trial: set.Trial, Unsure: set.IsGuess(),
		Command: order.By == Person, Adopt: flags.Adopt, Force: flags.Force, Reactivate: flags.Reactivate,
	}
	if !order.DryRun { // A dry run shows what a pause is holding back.
		req.Pauses = r.Pauses.InForce()
	}
	var err error
	req.Declared, err = set.Select(r.Settings.Owner, order.Command.Only...)
	return req, err
}

// CheckNames fails for a Subscription that an order names and nothing declares. It asks nothing of the server.
func (r *Runner) CheckNames(order Order) error {
	_, err := order.Manifests.WithIntake().Select(r.Settings.Owner, order.Command.Only...)
	return err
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
	case isPart && set.Deployed() == nil:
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
