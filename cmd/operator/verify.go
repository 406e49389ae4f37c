package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/jobs"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

func (a *app) verifyCommand() *cobra.Command {
	var command jobs.Command
	var dryRun bool
	cmd := &cobra.Command{
		Use:     "verify",
		Short:   "Compare every view with the server in full, and repair it",
		Example: "  operator verify --dry-run\n  operator verify --rebind --fhir-url https://new.example.org/fhir",
		Args:    cobra.NoArgs,
		RunE: a.configured(func(ctx context.Context, _ []string) error {
			runner, set, err := a.connectViews(ctx)
			if err != nil {
				return err
			}
			order := a.order(set, command)
			order.DryRun = dryRun
			run := runner.RunNow(ctx, report.JobVerify, order)
			return a.finish(run, func(p *page) {
				p.tallies(run)
				if run.DryRun && len(run.Changes) > 0 {
					p.line("This was a dry run: nothing was repaired.")
				}
			})
		}),
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "Only count what differs.")
	cmd.Flags().BoolVar(&command.Verify.AllowMassRemoval, "yes", false,
		"Allow removing more than a tenth of a large view, also by swapping in its rebuild.")
	cmd.Flags().BoolVar(&command.Verify.Rebind, "rebind", false,
		"Bind the database to this FHIR server first, and make every view equal to it.")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "rebind")
	return cmd
}
