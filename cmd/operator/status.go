package main

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/fatih/color"
	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status [Type/id]",
		Short: "Say whether patients are getting their messages, and what to type if not",
		Long: "Asks the server, the queues and the database, and works with any of them down. " +
			"Exit 1 means that there is a problem, or that evidence is missing.\n" +
			"Given a Patient, a CarePlan or any other resource, it says how the messages of that one stand.",
		Example: "  operator status\n  operator status Patient/123\n  operator status CarePlan/123\n" +
			"  operator status CommunicationRequest/123",
		Args: cobra.MaximumNArgs(1),
		RunE: a.configured(func(ctx context.Context, args []string) error {
			if len(args) == 1 {
				return a.explain(ctx, args[0])
			}
			return a.status(ctx)
		}),
	}
}

func (a *app) status(ctx context.Context) error {
	set, errSet := a.lastGood(ctx, a.ownSecrets)
	client, errClient := a.client(report.ReadOnly)
	if err := cmp.Or(errSet, errClient); err != nil {
		return err
	}
	runner := a.runnerWith(client.Once()) // Someone is waiting, and a failure is an answer too.
	if err := a.addQueues(runner); err != nil {
		return err
	}
	s := runner.Status(ctx, set)
	s.History = nil
	errPrint := a.print(s, func(p *page) {
		p.health(s)
		p.section("Subscriptions", subscriptionRows(s.Subscriptions))
		p.section("Deliveries", deliveryRows(s))
		if s.Coverage != nil {
			coverage := status.DescribeCoverage(*s.Coverage) + status.IfOld(s.Coverage.Evidence)
			p.section("Due events", [][]string{{coverage}})
		}
		p.section("Queues", queueRows(s.Queues))
		p.section("Views", viewRows(s.Views))
		if a.db != nil {
			p.section("Last success", jobRows(s.Jobs))
		}
		p.section("Recent changes", auditRows(s.Changes))
	})
	if s.Verdict == status.Unchecked {
		return cmp.Or(errPrint, errFound)
	}
	return cmp.Or(errPrint, verdict(report.Run{Problems: s.Problems}))
}

func (p *page) health(s status.Status) {
	switch s.Verdict {
	case status.OK:
		p.painted(color.FgGreen, "OK: %s.", s.Headline())
	case status.Unchecked:
		p.painted(color.FgYellow, "NOT CHECKED: %s.", s.Headline())
	case status.Troubled:
		p.painted(color.FgRed, "NOT OK: %s.", s.Headline())
	}
	const perKind = 4 // One screen has room for a few of each.
	for _, group := range s.Groups {
		p.problems(group.First(perKind))
		if more := group.Beyond(perKind); more > 0 {
			p.line("  and %d more that are %s: --output json lists them", more, group.Kind)
		}
		for _, command := range group.Bulk {
			p.line("    for many at once: %s", command)
		}
	}
	for _, what := range slices.Concat(s.Lacking, s.Unchecked) {
		p.line("? not checked: %s", what)
	}
}

func (p *page) section(title string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	p.line("")
	p.painted(color.Bold, "%s", title)
	p.table("  ", rows)
}

// deliveryRows has one line for all that have no outcome.
func deliveryRows(s status.Status) [][]string {
	rows := [][]string{{"heartbeat", status.DescribeHeartbeat(s.Heartbeat)}}
	var undeclared []string
	for _, outcome := range s.Outcomes {
		if outcome.IsDeclared() {
			rows = append(rows, []string{outcome.Name, outcome.String() + status.IfOld(outcome.Evidence)})
		} else {
			undeclared = append(undeclared, outcome.Name)
		}
	}
	if len(undeclared) > 0 {
		rows = append(rows, []string{"outcome unchecked", strings.Join(undeclared, ", ")})
	}
	return rows
}

func viewRows(views []report.View) (rows [][]string) {
	for _, v := range views {
		rows = append(rows, []string{v.Name, v.Resource, status.DescribeView(v)})
	}
	return rows
}

func jobRows(jobs []status.Job) (rows [][]string) {
	for four := range slices.Chunk(jobs, 4) {
		var row []string
		for _, job := range four {
			row = append(row, job.Name, status.Ago(job.LastSuccess)+"  ")
		}
		rows = append(rows, row)
	}
	return rows
}

func auditRows(records []report.Audit) (rows [][]string) {
	const shown = 4
	for _, record := range records[:min(len(records), shown)] {
		what := heading(record.Change)
		if record.Error != "" {
			what += ", failed"
		}
		rows = append(rows, []string{status.Ago(record.Time), what, record.Actor + ": " + record.Reason})
	}
	return rows
}
