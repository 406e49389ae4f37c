package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/intake"
	"github.com/fhiroperator/fhir-operator/internal/queues"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
	"github.com/fhiroperator/fhir-operator/manifests"
)

const maxRedrive = 10_000

func (a *app) queuesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "queues",
		Short:   "Show the depth and age of every queue",
		Example: "  operator queues\n  operator queues peek cr-events-poison\n  operator queues redrive cr-events --limit 10 --yes",
		Args:    cobra.NoArgs,
		RunE: a.withQueues(func(ctx context.Context, account *queues.Account, set manifests.Set, _ string) error {
			run := account.RunOnce(ctx, a.topology(set), true)
			for _, q := range run.Queues {
				run.Flag(q.Problems()...)
			}
			run.Changes = run.Changes[:0]
			return a.finish(run, func(p *page) { p.table("", queueRows(run.Queues)) })
		}),
	}
	ensure := &cobra.Command{
		Use:   "ensure",
		Short: "Create the queues that are missing",
		Args:  cobra.NoArgs,
		RunE: a.withQueues(func(ctx context.Context, account *queues.Account, set manifests.Set, _ string) error {
			run := a.force(
				ctx,
				set,
				report.JobQueues,
				true,
				func() report.Run { return account.RunOnce(ctx, a.topology(set), false) },
			)
			return a.finish(run, func(p *page) { p.table("", queueRows(run.Queues)) })
		}),
	}
	peek := &cobra.Command{
		Use:   "peek NAME",
		Short: "List the ids in a queue's first 32 messages, without touching them",
		Args:  cobra.ExactArgs(1),
		RunE: a.withQueues(func(ctx context.Context, account *queues.Account, _ manifests.Set, name string) error {
			messages, err := peekIDs(ctx, account, name)
			if err != nil {
				return err
			}
			return a.print(map[string]any{"queue": name, "messages": messages}, func(p *page) { p.messages(messages) })
		}),
	}
	cmd.AddCommand(ensure, peek, a.redriveCommand())
	return cmd
}

func (a *app) redriveCommand() *cobra.Command {
	var limit int
	var yes bool
	cmd := &cobra.Command{
		Use:   "redrive NAME",
		Short: "Move messages from a poison queue back to its main queue",
		Args:  cobra.ExactArgs(1),
		RunE: a.withQueues(func(ctx context.Context, account *queues.Account, set manifests.Set, name string) error {
			if limit < 1 || limit > maxRedrive {
				return fmt.Errorf("--limit must be from 1 to %d", maxRedrive)
			}
			main := strings.TrimSuffix(name, input.PoisonSuffix)
			poison := main + input.PoisonSuffix
			if yes {
				if err := mayWrite(set); err != nil {
					return err
				}
				moved, err := account.Redrive(ctx, main, limit)
				return errors.Join(
					err,
					a.print(
						map[string]any{"from": poison, "to": main, "moved": append([]string{}, moved...)},
						func(p *page) {
							p.line("Moved %s from %s to %s.", report.Count(len(moved), "message"), poison, main)
						},
					),
				)
			}
			state, errInspect := account.Inspect(ctx, poison)
			messages, err := peekIDs(ctx, account, poison)
			if err := cmp.Or(errInspect, err); err != nil {
				return err
			}
			messages, count := messages[:min(limit, len(messages))], min(limit, state.Depth)
			return a.print(
				map[string]any{"from": poison, "to": main, "wouldMove": count, "messages": messages},
				func(p *page) {
					p.messages(messages)
					p.line(
						"Would move %d of %s from %s to %s, where they are acted on however old they are. Add --yes to do it.",
						count,
						report.Count(state.Depth, "message"),
						poison,
						main,
					)
				},
			)
		}),
	}
	cmd.Flags().IntVar(&limit, "limit", 100, "The most messages to move.")
	cmd.Flags().BoolVar(&yes, "yes", false, "Carry it out. Without this, it only previews.")
	return cmd
}

// withQueues makes a command that needs the storage account. Its argument, if any, must name a declared queue.
func (a *app) withQueues(
	run func(ctx context.Context, account *queues.Account, set manifests.Set, name string) error,
) func(*cobra.Command, []string) error {
	return a.configured(func(ctx context.Context, args []string) error {
		if !a.cfg.HasQueues() {
			return errors.New("no storage account is set: set queues.connection_string or queues.url")
		}
		set, errSet := a.declared(ctx, manifests.NoSecrets)
		account, err := a.account()
		if err := cmp.Or(errSet, err); err != nil {
			return err
		}
		t, name := a.topology(set), strings.Join(args, "")
		if len(args) > 0 && !slices.Contains(t.Mains, strings.TrimSuffix(name, input.PoisonSuffix)) {
			return fmt.Errorf("no queue is named %q: the main queues are %s", name, strings.Join(t.Mains, ", "))
		}
		return run(ctx, account, set, name)
	})
}

// peeked is a message without its body.
type peeked struct {
	queues.Message
	Resource string `json:"resource,omitempty"`
}

func peekIDs(ctx context.Context, account *queues.Account, name string) ([]peeked, error) {
	messages, err := account.Peek(ctx, name)
	result := make([]peeked, len(messages))
	for i, m := range messages {
		result[i].Message = m
		if hint, _ := intake.DecodeMessage(m.Text); hint.ID != "" {
			result[i].Resource = hint.Type + "/" + hint.ID
		}
	}
	return result, err
}

func (p *page) messages(messages []peeked) {
	rows := [][]string{{"MESSAGE", "RESOURCE", "INSERTED", "TRIES"}}
	for _, m := range messages {
		rows = append(rows, []string{m.ID, cmp.Or(m.Resource, "-"), report.Time(m.Inserted), strconv.Itoa(m.Tries)})
	}
	p.table("", rows)
}

// queueRows puts each poison queue beside its main queue.
func queueRows(states []report.Queue) (rows [][]string) {
	for _, q := range states {
		if last := len(rows) - 1; q.Poison && last >= 0 && rows[last][0]+input.PoisonSuffix == q.Name {
			rows[last] = append(rows[last], "poison: "+status.DescribeQueue(q))
		} else {
			rows = append(rows, []string{q.Name, status.DescribeQueue(q)})
		}
	}
	return rows
}
