package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

func (a *app) verifyCommand() *cobra.Command {
	var req mirror.VerifyRequest
	var rebind bool
	cmd := &cobra.Command{
		Use:     "verify",
		Short:   "Compare every view with the server in full, and repair it",
		Example: "  operator verify --dry-run\n  operator verify --rebind --fhir-url https://new.example.org/fhir",
		Args:    cobra.NoArgs,
		RunE: a.configured(func(ctx context.Context, _ []string) error {
			m, set, err := a.connectViews(ctx)
			if err != nil {
				return err
			}
			req.Declared = views(set)
			var run report.Run
			if req.DryRun {
				run = m.Verify(ctx, req)
			} else {
				run = a.force(ctx, set, report.JobVerify, true, func() report.Run {
					_, paused := a.pauses.InForce()[report.JobSweep]
					return m.PrepareAndVerify(ctx, mirror.Preparation{Rebind: rebind, Load: !paused}, req)
				})
			}
			return a.finish(run, func(p *page) {
				p.tallies(run)
				if run.DryRun && len(run.Changes) > 0 {
					p.line("This was a dry run: nothing was repaired.")
				}
			})
		}),
	}
	cmd.Flags().BoolVar(&req.DryRun, "dry-run", false, "Only count what differs.")
	cmd.Flags().BoolVar(
		&req.Yes,
		"yes",
		false,
		"Allow removing more than a tenth of a large view, also by swapping in its rebuild.",
	)
	cmd.Flags().BoolVar(
		&rebind,
		"rebind",
		false,
		"Bind the database to this FHIR server first, and make every view equal to it.",
	)
	cmd.MarkFlagsMutuallyExclusive("dry-run", "rebind")
	return cmd
}
