package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/jobs"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

func (a *app) reconcileCommand() *cobra.Command {
	var command jobs.Command
	cmd := &cobra.Command{
		Use:     "reconcile [NAME...]",
		Short:   "Repair the Subscriptions now, and wait until they are active",
		Example: "  operator reconcile\n  operator reconcile cr-events --reactivate",
		RunE: a.configured(func(ctx context.Context, names []string) error {
			command.Only = names
			return a.reconcile(ctx, command)
		}),
	}
	flags := cmd.Flags()
	flags.BoolVar(&command.Reconcile.Adopt, "adopt", false, "Take over an untagged Subscription with the same "+
		"endpoint and type, or let the embedded defaults overwrite one that they did not make.")
	flags.BoolVar(&command.Reconcile.Force, "force", false,
		"Create a Subscription beside such a one. Events that match both are delivered twice.")
	flags.BoolVar(&command.Reconcile.Reactivate, "reactivate", false, "Revive a Subscription that is off or in error.")
	cmd.MarkFlagsMutuallyExclusive("adopt", "force")
	return cmd
}

func (a *app) reconcile(ctx context.Context, command jobs.Command) error {
	runner, set, err := a.connect(ctx, report.Writable, a.ownSecrets)
	if err != nil {
		return err
	}
	order := a.order(set, command)
	if err := runner.CheckNames(order); err != nil { // A wrong name is a mistake in the command, and not a run.
		return err
	}
	if set.Trial && !set.Deployed().Chosen {
		a.note("The Deployment runs on the embedded defaults, so it will not put back what these manifests change.")
	}
	run := runner.RunNow(ctx, report.JobReconcile, order)
	return a.finish(run, func(p *page) { p.table("", subscriptionRows(run.Subscriptions)) })
}
