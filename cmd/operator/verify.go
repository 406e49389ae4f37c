package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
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
				run = a.force(ctx, set, report.JobVerify, true, func() report.Run { return a.loadAndVerify(ctx, m, req, rebind) })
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
	cmd.Flags().BoolVar(&req.Yes, "yes", false, "Allow removing more than a tenth of a large view, also by swapping in its rebuild.")
	cmd.Flags().BoolVar(&rebind, "rebind", false, "Bind the database to this FHIR server first, and make every view equal to it.")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "rebind")
	return cmd
}

// loadAndVerify sweeps first if a view is not loaded yet, since there would be nothing to compare.
func (a *app) loadAndVerify(ctx context.Context, m *mirror.Mirror, req mirror.VerifyRequest, rebind bool) report.Run {
	var err error
	if rebind {
		err = postgres.Catalog{DB: a.db}.Rebind(ctx, a.cfg.FHIR.URL)
	}
	if err == nil {
		_, err = m.Registry.Sync(ctx, req.Declared)
	}
	var views []report.View
	if err == nil {
		views, err = m.Store.Views(ctx)
	}
	if err != nil {
		return report.Start(report.JobVerify, false).Finish(err)
	}
	if _, paused := a.pauses.InForce()[report.JobSweep]; !paused && slices.ContainsFunc(views, func(v report.View) bool { return !v.Loaded }) {
		if swept := m.Sweep(ctx, mirror.SweepRequest{Declared: req.Declared}); swept.Error != "" {
			return swept
		}
	}
	return m.Verify(ctx, req)
}
