package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/manifests"
)

func (a *app) pauseCommand() *cobra.Command {
	var reason, length string
	cmd := &cobra.Command{
		Use:     "pause NAME",
		Short:   "Keep the operator's hands off a job or one Subscription",
		Long:    "NAME is a Subscription, or one of the jobs: " + strings.Join(report.Jobs(), ", ") + ".\nDeliveries go on: to end them, use operator stop.",
		Example: `  operator pause cr-events --reason "trying other criteria by hand" --for 2h`,
		Args:    cobra.ExactArgs(1),
		RunE: a.configured(func(ctx context.Context, args []string) (err error) {
			if strings.TrimSpace(reason) == "" {
				return errors.New("give --reason: whoever finds the pause needs to know why")
			}
			var duration time.Duration
			if length != "" {
				if duration, err = input.Duration(length); err != nil || duration < time.Second {
					return fmt.Errorf("--for %q: write at least a second, such as 30m, 2h or 1d", length)
				}
			}
			return a.pause(ctx, args[0], reason, duration)
		}),
	}
	cmd.Flags().StringVar(&reason, "reason", "", "Why. It is required.")
	cmd.Flags().StringVar(&length, "for", "", "How long, such as 2h. Without it, until operator resume.")
	return cmd
}

func (a *app) pause(ctx context.Context, name, reason string, duration time.Duration) error {
	if !slices.Contains(report.Jobs(), name) {
		set, _, err := a.soundManifests(manifests.NoSecrets)
		if err != nil {
			return err
		}
		if a.cfg.Queues.Intake != "" {
			set = set.WithIntake(a.cfg.Queues.Intake)
		}
		if _, err := set.Select("", name); err != nil {
			return fmt.Errorf("%w; and the jobs are %s", err, strings.Join(report.Jobs(), ", "))
		}
	}
	if err := a.needDatabase(); err != nil {
		return err
	}
	if err := (postgres.Control{DB: a.db}).Pause(ctx, name, a.actor(), reason, duration); err != nil {
		return err
	}
	if err := a.pauses.Refresh(ctx); err != nil {
		return err
	}
	pause := a.pauses.InForce()[name]
	a.log.Info("paused", zap.Any("pause", pause))
	return a.print(pause, func(p *page) {
		p.line("%s is %s", name, pause.Problem().Detail)
		p.line("Deliveries go on, and a run that has begun goes to its end. To end a Subscription's deliveries: operator stop NAME")
	})
}

func (a *app) resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "resume NAME",
		Short:   "End a pause",
		Example: "  operator resume cr-events",
		Args:    cobra.ExactArgs(1),
		RunE: a.configured(func(ctx context.Context, args []string) error {
			if err := a.needDatabase(); err != nil {
				return err
			}
			resumed, err := postgres.Control{DB: a.db}.Resume(ctx, args[0])
			if err != nil {
				return err
			}
			a.readPauses(ctx)
			return a.print(map[string]any{"name": args[0], "resumed": resumed}, func(p *page) {
				p.line("%s %s.", args[0], map[bool]string{true: "is resumed", false: "was not paused"}[resumed])
			})
		}),
	}
}
