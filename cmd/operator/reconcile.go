package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

func (a *app) reconcileCommand() *cobra.Command {
	var adopt, force, reactivate bool
	cmd := &cobra.Command{
		Use:     "reconcile [NAME...]",
		Short:   "Repair the Subscriptions now, and wait until they are active",
		Example: "  operator reconcile\n  operator reconcile cr-events --reactivate",
		RunE: a.configured(func(ctx context.Context, names []string) error {
			client, set, err := a.connect(ctx, writable, a.ownSecrets)
			if err != nil {
				return err
			}
			req, err := a.request(ctx, client, set, names...)
			if err != nil {
				return err
			}
			if set.Trial && !set.Deployed.Chosen {
				a.note(
					"The Deployment runs on the embedded defaults, so it will not put back what these manifests change.",
				)
			}
			run := a.force(ctx, set, report.JobReconcile, len(names) == 0, func() report.Run {
				req.Adopt, req.Force, req.Reactivate = adopt, force, reactivate
				req.Command, req.Pauses = true, a.pauses.InForce()
				return a.reconciler(client).RunOnce(ctx, req)
			})
			return a.finish(run, func(p *page) { p.table("", subscriptionRows(run.Subscriptions)) })
		}),
	}
	cmd.Flags().BoolVar(
		&adopt,
		"adopt",
		false,
		"Take over an untagged Subscription with the same endpoint and type, or let the embedded defaults overwrite one that they did not make.",
	)
	cmd.Flags().BoolVar(
		&force,
		"force",
		false,
		"Create a Subscription beside such a one. Events that match both are delivered twice.",
	)
	cmd.Flags().BoolVar(&reactivate, "reactivate", false, "Revive a Subscription that is off or in error.")
	cmd.MarkFlagsMutuallyExclusive("adopt", "force")
	return cmd
}
