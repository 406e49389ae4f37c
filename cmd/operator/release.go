package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

func (a *app) releaseCommand() *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:   "release Subscription/ID",
		Short: "Let go of a Subscription that the operator used to manage",
		Long: "It goes on delivering, and is no longer reported as abandoned. " +
			"To delete it instead, declare it absent.",
		Example: `  operator release Subscription/1042 --reason "the sidecar keeps it itself again"`,
		Args:    cobra.ExactArgs(1),
		RunE: a.configured(func(ctx context.Context, args []string) error {
			if strings.TrimSpace(reason) == "" {
				return errors.New("give --reason: the audit trail needs to say why")
			}
			id, err := idOf("Subscription", args[0])
			if err != nil {
				return err
			}
			return a.release(ctx, id, reason)
		}),
	}
	cmd.Flags().StringVar(&reason, "reason", "", "Why. It is required.")
	return cmd
}

func (a *app) release(ctx context.Context, id, reason string) error {
	runner, err := a.openRunner(report.Writable)
	if err != nil {
		return err
	}
	run, err := runner.Reconciler.LetGo(ctx, id, reason)
	if err != nil {
		return err
	}
	return a.finish(run, func(p *page) {
		if verdict(run) == nil && len(run.Changes) == 0 {
			p.line("Nothing says that the operator has managed Subscription/%s.", id)
		}
	})
}
