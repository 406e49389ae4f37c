package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

func (a *app) stopCommand() *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:     "stop NAME",
		Short:   "The emergency stop: switch a Subscription off",
		Long:    "Sets every copy of a Subscription off, and reads it back. No pause holds it back, and no pass undoes it.",
		Example: `  operator stop cr-events --reason "patients get each message twice"`,
		Args:    cobra.ExactArgs(1),
		RunE: a.configured(func(ctx context.Context, names []string) error {
			if err := a.openDatabase(); err != nil {
				return err
			}
			set, _, errSet := a.soundManifests(manifests.NoSecrets)
			client, err := a.client(writable)
			if err := cmp.Or(errSet, err); err != nil {
				return err
			}
			req, err := a.request(ctx, client, set, names...)
			if err != nil {
				return err
			}
			req.Stop, req.Pauses, req.Reason = true, nil, cmp.Or(reason, req.Reason)
			run := a.reconciler(client).RunOnce(ctx, req)
			return a.finish(run, func(p *page) {
				p.table("", subscriptionRows(run.Subscriptions))
				if verdict(run) == nil && run.Subscriptions[0].Status == subscriptions.Off {
					p.line("What is in the queue still arrives, and what is on its way may. To undo: operator reconcile %s --reactivate", names[0])
				}
			})
		}),
	}
	cmd.Flags().StringVar(&reason, "reason", "", "Why, for the audit trail.")
	return cmd
}
