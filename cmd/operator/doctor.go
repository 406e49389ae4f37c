package main

import (
	"context"
	"errors"
	"slices"

	"github.com/fatih/color"
	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
	"github.com/fhiroperator/fhir-operator/manifests"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "doctor",
		Short:   "Check what the operator assumes of the server, the database and the queues",
		Long:    "Only reads. Exit 1: a check failed. Exit 2: the FHIR server could not be asked.",
		Example: "  operator doctor",
		Args:    cobra.NoArgs,
		RunE:    a.configured(a.doctor),
	}
}

func (a *app) doctor(ctx context.Context, _ []string) error {
	runner, set, err := a.connect(ctx, report.ReadOnly, manifests.NoSecrets)
	if err != nil {
		return err
	}
	declared, err := set.Select(a.cfg.Owner)
	if err != nil {
		return err
	}
	if err := a.addQueues(runner); err != nil {
		return err
	}
	doctor := status.Doctor{
		FHIR: runner.FHIR, Renewer: runner.Renewer, Declared: declared, Types: set.Types(),
		Watch: runner.Criteria, Known: runner.WatchRequest(set), Queues: runner.Account, Topology: runner.Topology(set),
		Overdue: func(ctx context.Context) []report.Outcome { return runner.Overdue(ctx, set) },
		NoHeartbeat: func(ctx context.Context) string {
			_, why := runner.HeartbeatRequest(ctx, set)
			return why
		},
	}
	if a.db != nil {
		doctor.Database = a.db
	}
	checks, reached := doctor.Run(ctx)
	err = a.print(map[string]any{"checks": checks}, func(p *page) { p.checks(checks) })
	switch {
	case !reached:
		return errors.New("the FHIR server could not be asked")
	case slices.ContainsFunc(checks, func(c status.Check) bool { return c.Result == status.Fail }):
		return errFound
	}
	return err
}

func (p *page) checks(checks []status.Check) {
	paints := map[status.Result]color.Attribute{
		status.Pass: color.Reset, status.Warn: color.FgYellow, status.Fail: color.FgRed, status.Skip: color.Faint,
	}
	for _, check := range checks {
		p.painted(paints[check.Result], "%-4s  %s: %s", check.Result, check.Name, check.Detail)
		if check.Fix != "" {
			p.line("      fix: %s", check.Fix)
		}
	}
}
