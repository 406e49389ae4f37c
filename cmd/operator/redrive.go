package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/jobs"
	"github.com/fhiroperator/fhir-operator/internal/queues"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/manifests"
)

const maxRedrive = 10_000

// redrive is a move of up to limit messages from a poison queue to its main queue.
type redrive struct {
	account      *queues.Account
	main, poison string
	limit        int
}

func (a *app) redriveCommand() *cobra.Command {
	var limit int
	var yes bool
	cmd := &cobra.Command{
		Use:   "redrive NAME",
		Short: "Move messages from a poison queue back to its main queue",
		Args:  cobra.ExactArgs(1),
		RunE: a.withQueues(func(ctx context.Context, runner *jobs.Runner, set manifests.Set, name string) error {
			if limit < 1 || limit > maxRedrive {
				return fmt.Errorf("--limit must be from 1 to %d", maxRedrive)
			}
			main := strings.TrimSuffix(name, input.PoisonSuffix)
			r := redrive{account: runner.Account, main: main, poison: main + input.PoisonSuffix, limit: limit}
			if !yes {
				return a.previewRedrive(ctx, r)
			}
			if err := jobs.MayWrite(set); err != nil {
				return err
			}
			return a.redrive(ctx, r)
		}),
	}
	cmd.Flags().IntVar(&limit, "limit", 100, "The most messages to move.")
	cmd.Flags().BoolVar(&yes, "yes", false, "Carry it out. Without this, it only previews.")
	return cmd
}

func (a *app) redrive(ctx context.Context, r redrive) error {
	moved, err := r.account.Redrive(ctx, r.main, r.limit)
	result := map[string]any{"from": r.poison, "to": r.main, "moved": append([]string{}, moved...)}
	return errors.Join(err, a.print(result, func(p *page) {
		p.line("Moved %s from %s to %s.", report.Count(len(moved), "message"), r.poison, r.main)
	}))
}

func (a *app) previewRedrive(ctx context.Context, r redrive) error {
	state, errInspect := r.account.Inspect(ctx, r.poison)
	messages, errPeek := peekIDs(ctx, r.account, r.poison)
	if err := cmp.Or(errInspect, errPeek); err != nil {
		return err
	}
	messages = messages[:min(r.limit, len(messages))]
	count := min(r.limit, state.Depth)
	result := map[string]any{"from": r.poison, "to": r.main, "wouldMove": count, "messages": messages}
	return a.print(result, func(p *page) {
		p.messages(messages)
		p.line("Would move %d of %s from %s to %s, where they are acted on however old they are. Add --yes to do it.",
			count, report.Count(state.Depth, "message"), r.poison, r.main)
	})
}
