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
	"github.com/fhiroperator/fhir-operator/internal/jobs"
	"github.com/fhiroperator/fhir-operator/internal/queues"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
	"github.com/fhiroperator/fhir-operator/manifests"
)

// queuesAction is a command that needs the storage account. Its argument, if any, names a declared queue.
type queuesAction func(ctx context.Context, runner *jobs.Runner, set manifests.Set, name string) error

func (a *app) queuesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "queues",
		Short: "Show the depth and age of every queue",
		Example: `  operator queues
  operator queues peek cr-events-poison
  operator queues redrive cr-events --limit 10 --yes`,
		Args: cobra.NoArgs,
		RunE: a.withQueues(a.showQueues),
	}
	ensure := &cobra.Command{
		Use:   "ensure",
		Short: "Create the queues that are missing",
		Args:  cobra.NoArgs,
		RunE:  a.withQueues(a.ensureQueues),
	}
	peek := &cobra.Command{
		Use:   "peek NAME",
		Short: "List the ids in a queue's first 32 messages, without touching them",
		Args:  cobra.ExactArgs(1),
		RunE:  a.withQueues(a.peekQueue),
	}
	cmd.AddCommand(ensure, peek, a.redriveCommand())
	return cmd
}

func (a *app) withQueues(run queuesAction) func(*cobra.Command, []string) error {
	return a.configured(func(ctx context.Context, args []string) error {
		if !a.cfg.HasQueues() {
			return errors.New("no storage account is set: set queues.connection_string or queues.url")
		}
		set, err := a.declared(ctx, manifests.NoSecrets)
		if err != nil {
			return err
		}
		runner := a.baseRunner()
		if err := a.addQueues(runner); err != nil {
			return err
		}
		if len(args) == 0 {
			return run(ctx, runner, set, "")
		}
		mains := runner.Topology(set).Mains
		if !slices.Contains(mains, strings.TrimSuffix(args[0], input.PoisonSuffix)) {
			return fmt.Errorf("no queue is named %q: the main queues are %s", args[0], strings.Join(mains, ", "))
		}
		return run(ctx, runner, set, args[0])
	})
}

func (a *app) showQueues(ctx context.Context, runner *jobs.Runner, set manifests.Set, _ string) error {
	order := a.order(set, jobs.Command{})
	order.DryRun = true
	run := runner.RunNow(ctx, report.JobQueues, order)
	run.Changes = run.Changes[:0] // A missing queue is shown as a problem.
	for _, q := range run.Queues {
		run.Flag(q.Problems()...)
	}
	return a.finish(run, func(p *page) { p.table("", queueRows(run.Queues)) })
}

func (a *app) ensureQueues(ctx context.Context, runner *jobs.Runner, set manifests.Set, _ string) error {
	run := runner.RunNow(ctx, report.JobQueues, a.order(set, jobs.Command{}))
	return a.finish(run, func(p *page) { p.table("", queueRows(run.Queues)) })
}

func (a *app) peekQueue(ctx context.Context, runner *jobs.Runner, _ manifests.Set, name string) error {
	messages, err := peekIDs(ctx, runner.Account, name)
	if err != nil {
		return err
	}
	return a.print(map[string]any{"queue": name, "messages": messages}, func(p *page) { p.messages(messages) })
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
			rows = append(rows, []string{q.Name, status.DescribeQueue(q) + status.IfOld(q.Evidence)})
		}
	}
	return rows
}
