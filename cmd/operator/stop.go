package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/jobs"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/reconcile"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

func (a *app) stopCommand() *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:   "stop NAME | Subscription/ID",
		Short: "The emergency stop: switch a Subscription off",
		Long: `Sets every copy of a declared Subscription off, or any one Subscription by its id, and reads it back.
No pause holds it back, and no pass undoes it.`,
		Example: `  operator stop cr-events --reason "patients get each message twice"
  operator stop Subscription/1042 --reason "its criteria break every delivery"`,
		Args: cobra.ExactArgs(1),
		RunE: a.configured(func(ctx context.Context, args []string) error {
			return a.stop(ctx, args[0], cmp.Or(reason, a.command))
		}),
	}
	cmd.Flags().StringVar(&reason, "reason", "", "Why, for the audit trail.")
	return cmd
}

func (a *app) stop(ctx context.Context, subject, reason string) error {
	runner, err := a.openRunner(report.Writable)
	if err != nil {
		return err
	}
	req, err := a.stopRequest(ctx, runner, subject)
	if err != nil {
		return err
	}
	req.Goal = reconcile.Stop
	req.Pauses = nil
	req.Reason = reason
	undo := "operator reconcile " + subject + " --reactivate"
	if req.ID != "" {
		undo = "operator reconcile NAME --reactivate, " +
			"or if nothing declares it, set its status to requested on the server"
	}
	run := runner.Reconciler.RunOnce(ctx, req)
	runner.AskService(ctx, report.JobReconcile, run)
	return a.finish(run, func(p *page) {
		p.table("", subscriptionRows(run.Subscriptions))
		if verdict(run) == nil && run.Subscriptions[0].Status == subscriptions.Off {
			p.line("What is in the queue still arrives, and what is on its way may. To undo: %s", undo)
		}
	})
}

// stopRequest needs no manifests for a Subscription that is given by its id.
func (a *app) stopRequest(ctx context.Context, runner *jobs.Runner, subject string) (reconcile.Request, error) {
	if strings.Contains(subject, "/") {
		id, err := idOf("Subscription", subject)
		return reconcile.Request{ID: id}, err
	}
	set, err := a.lastGood(ctx, manifests.NoSecrets)
	if err != nil {
		return reconcile.Request{}, err
	}
	req, err := runner.ReconcileRequest(ctx, a.order(set, jobs.Command{Only: []string{subject}}))
	if err != nil {
		return req, fmt.Errorf("%w; to stop any other, run operator stop Subscription/ID", err)
	}
	return req, nil
}
