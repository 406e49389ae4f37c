package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/fatih/color"
	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status [CarePlan/id]",
		Short: "Say whether patients are getting their messages, and what to type if not",
		Long: "Asks the server, the queues and the database, and works with any of them down. " +
			"Exit 1 means that there is a problem.",
		Example: "  operator status\n  operator status CarePlan/123",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.configured(func(ctx context.Context, args []string) error {
			if len(args) == 1 {
				return a.explainPlan(ctx, args[0])
			}
			return a.status(ctx)
		}),
	}
}

func (a *app) status(ctx context.Context) error {
	set, errSet := a.lastGood(ctx, a.ownSecrets)
	client, errClient := a.client(readOnly)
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
		if s.Coverage != nil {
			p.section("Due events", [][]string{{status.DescribeCoverage(*s.Coverage)}})
		}
		p.section("Queues", queueRows(s.Queues))
		p.section("Views", viewRows(s.Views))
		if a.db != nil {
			p.section("Last success", jobRows(s.Jobs))
		}
		p.section("Recent changes", auditRows(s.Changes))
	})
	return cmp.Or(errPrint, verdict(report.Run{Problems: s.Problems}))
}

func (p *page) health(s status.Status) {
	if s.Healthy {
		p.painted(color.FgGreen, "OK: no problems found.")
		return
	}
	p.painted(color.FgRed, "NOT OK: %s.", report.Count(len(s.Problems), "problem"))
	// One screen has room for a few of each kind.
	const perKind = 4
	seen := map[report.Kind]int{}
	shown := slices.DeleteFunc(slices.Clone(s.Problems), func(problem report.Problem) bool {
		seen[problem.Kind]++
		return seen[problem.Kind] > perKind
	})
	p.problems(shown)
	if len(shown) < len(s.Problems) {
		p.line("  and %d more like these: --output json lists them all", len(s.Problems)-len(shown))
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

func viewRows(views []report.View) (rows [][]string) {
	for _, v := range views {
		rows = append(rows, []string{v.Name, v.Resource, status.DescribeView(v)})
	}
	return rows
}

func jobRows(jobs []status.Job) (rows [][]string) {
	for three := range slices.Chunk(jobs, 3) {
		var row []string
		for _, job := range three {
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

func (a *app) explainPlan(ctx context.Context, plan string) error {
	id, err := idOf("CarePlan", plan)
	if err != nil {
		return err
	}
	runner, _, err := a.connectPlans(ctx, readOnly)
	if err != nil {
		return err
	}
	e, err := runner.Renewer.Explain(ctx, id)
	if err != nil {
		return err
	}
	return cmp.Or(a.print(e, func(p *page) { p.explanation(e) }), verdict(report.Run{Problems: e.Problems}))
}

func (p *page) explanation(e duevents.Explanation) {
	tag := "lacks the scheduling tag"
	if e.Tagged {
		tag = "has the scheduling tag"
	}
	rows := [][]string{{e.Plan, e.Status, tag}}
	for _, sub := range e.Subscriptions {
		rows = append(rows, []string{sub.Resource, sub.Status, "ends " + cmp.Or(sub.Time, "never")})
	}
	if task := e.NextTask; task != nil {
		due := "the next Task, due " + cmp.Or(task.Time, "at no set time")
		rows = append(rows, []string{task.Resource, task.Status, due})
	}
	p.table("", rows)
	if e.NextTask == nil {
		p.line("No Task is waiting.")
	}
	p.problems(e.Problems)
}
