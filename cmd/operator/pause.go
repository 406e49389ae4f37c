package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

func (a *app) pauseCommand() *cobra.Command {
	var reason, length string
	cmd := &cobra.Command{
		Use:   "pause NAME",
		Short: "Keep the operator's hands off a job or one Subscription",
		Long: "NAME is a Subscription, or one of the jobs: " + strings.Join(report.Jobs(), ", ") +
			".\nDeliveries go on: to end them, use operator stop.",
		Example: `  operator pause cr-events --reason "trying other criteria by hand" --for 2h`,
		Args:    cobra.ExactArgs(1),
		RunE: a.configured(func(ctx context.Context, args []string) error {
			if strings.TrimSpace(reason) == "" {
				return errors.New("give --reason: whoever finds the pause needs to know why")
			}
			duration, err := pauseLength(length)
			if err != nil {
				return err
			}
			return a.pause(ctx, args[0], reason, duration)
		}),
	}
	cmd.Flags().StringVar(&reason, "reason", "", "Why. It is required.")
	cmd.Flags().StringVar(&length, "for", "", "How long, such as 2h. Without it, until operator resume.")
	return cmd
}

// pauseLength is zero for a pause that lasts until it is resumed.
func pauseLength(text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	duration, err := input.Duration(text)
	if err != nil || duration < time.Second {
		return 0, fmt.Errorf("--for %q: write at least a second, such as 30m, 2h or 1d", text)
	}
	return duration, nil
}

// declaration finds a Subscription by name, whoever owns it.
func (a *app) declaration(ctx context.Context, name string) (subscriptions.Declared, error) {
	set, err := a.lastGood(ctx, manifests.NoSecrets)
	if err != nil {
		return subscriptions.Declared{}, err
	}
	found, err := set.WithIntake().Select("", name)
	if err != nil {
		return subscriptions.Declared{}, fmt.Errorf("%w; and the jobs are %s", err, strings.Join(report.Jobs(), ", "))
	}
	return found[0], nil
}

func (a *app) pause(ctx context.Context, name, reason string, duration time.Duration) error {
	pause := report.Pause{Name: name, Actor: a.actor(), Reason: reason}
	if !report.IsOnlyAJob(name) {
		d, err := a.declaration(ctx, name)
		if err != nil && !slices.Contains(report.Jobs(), name) {
			return err
		}
		pause.Tag = d.Tag.String()
	}
	if err := a.needDatabase(); err != nil {
		return err
	}
	if err := (postgres.Control{DB: a.db}).Pause(ctx, pause, duration); err != nil {
		return err
	}
	if err := a.pauses.Refresh(ctx); err != nil {
		return err
	}
	pause = a.pauses.InForce()[pause.Key()]
	a.log.Info("paused", zap.Any("pause", pause))
	return a.print(pause, func(p *page) {
		p.line("%s is %s", name, pause.Problem().Detail)
		p.line("Deliveries go on, and a run that has begun goes to its end. " +
			"To end a Subscription's deliveries: operator stop NAME")
	})
}

func (a *app) resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "resume NAME",
		Short:   "End a pause",
		Example: "  operator resume cr-events",
		Args:    cobra.ExactArgs(1),
		RunE:    a.configured(func(ctx context.Context, args []string) error { return a.resume(ctx, args[0]) }),
	}
}

func (a *app) resume(ctx context.Context, name string) error {
	if err := a.needDatabase(); err != nil {
		return err
	}
	if err := a.pauses.Refresh(ctx); err != nil {
		return err
	}
	pause, found := a.pauseNamed(ctx, name)
	outcome := "was not paused"
	if found {
		if err := (postgres.Control{DB: a.db}).Resume(ctx, pause, a.actor()); err != nil {
			return err
		}
		outcome = "is resumed"
	}
	a.baseRunner().ReadPauses(ctx) // This machine's copy of the pauses must lose it too.
	return a.print(map[string]any{"name": name, "resumed": found}, func(p *page) { p.line("%s %s.", name, outcome) })
}

// pauseNamed finds the pause on the Subscription that has a name now, or else one that was made under that name.
func (a *app) pauseNamed(ctx context.Context, name string) (report.Pause, bool) {
	pauses := a.pauses.InForce()
	if !report.IsOnlyAJob(name) {
		if d, err := a.declaration(ctx, name); err == nil {
			if pause, paused := d.Pause(pauses); paused {
				return pause, true
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(pauses)) {
		if pauses[key].Name == name {
			return pauses[key], true
		}
	}
	return report.Pause{}, false
}
