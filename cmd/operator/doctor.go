package main

import (
	"context"
	"errors"
	"slices"

	"github.com/fatih/color"
	"github.com/spf13/cobra"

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
	client, set, err := a.connect(ctx, readOnly, manifests.NoSecrets)
	if err != nil {
		return err
	}
	doctor := status.Doctor{
		FHIR: client, Renewer: a.renewer(client), Watch: a.watch(client), Known: a.watchRequest(set),
		Types: set.Types(), Topology: a.topology(set),
	}
	if doctor.Declared, err = set.Select(a.cfg.Owner); err != nil {
		return err
	}
	if doctor.Queues, err = a.account(); err != nil {
		return err
	}
	if a.db != nil {
		doctor.Database = a.db
	}
	checks, reached := doctor.Run(ctx)
	err = a.print(map[string]any{"checks": checks}, func(p *page) {
		paints := map[string]color.Attribute{
			status.Pass: color.Reset,
			status.Warn: color.FgYellow,
			status.Fail: color.FgRed,
			status.Skip: color.Faint,
		}
		for _, check := range checks {
			if p.painted(
				paints[check.Result],
				"%-4s  %s: %s",
				check.Result,
				check.Name,
				check.Detail,
			); check.Fix != "" {
				p.line("      fix: %s", check.Fix)
			}
		}
	})
	switch {
	case !reached:
		return errors.New("the FHIR server could not be asked")
	case slices.ContainsFunc(checks, func(c status.Check) bool { return c.Result == status.Fail }):
		return errFound
	}
	return err
}
