package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/manifests"
)

func (a *app) validateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "validate",
		Short: "Lint the manifests and the settings, offline",
		Long: "Needs no server and no channel secrets. Exit 1: a manifest has mistakes. " +
			"Exit 2: a file cannot be read, or a setting is wrong.",
		Example: "  operator validate --manifests deploy/declarations --config deploy/operator.yaml",
		Args:    cobra.NoArgs,
		RunE:    a.configured(a.validate),
	}
}

func (a *app) validate(ctx context.Context, _ []string) error {
	set, err := a.source(manifests.NoSecrets).Load(ctx)
	mistakes, found := errors.AsType[input.Errors](err)
	if err != nil && !found {
		return err
	}
	mistakes = append(mistakes, set.Flaws...)
	found = len(mistakes) > 0
	if set.Origin == manifests.FromDefaults {
		a.note("No folder was given, so these are the embedded defaults.")
	}
	if err := a.cfg.CheckRun(); err != nil {
		a.note("To run, more is needed: %v", err)
	}
	err = a.print(map[string]any{"valid": !found, "mistakes": append(input.Errors{}, mistakes...)}, func(p *page) {
		for _, mistake := range mistakes {
			p.line("%v", mistake)
		}
		if !found {
			subscriptions := report.Count(len(set.Subscriptions), "Subscription")
			queues := report.Count(len(set.Queues), "queue")
			p.line("Valid: %s, %s, %s.", subscriptions, queues, report.Count(len(set.Views), "view"))
		}
	})
	if found {
		return errFound
	}
	return err
}
