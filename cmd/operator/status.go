package main

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/fatih/color"
	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "status [CarePlan/id]",
		Short:   "Say whether patients are getting their messages, and what to type if not",
		Long:    "Asks the server, the queues and the database, and works with any of them down. Exit 1 means that there is a problem.",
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

// statusSource lists the jobs that these settings call for, with how long each may go without a success.
func (a *app) statusSource(recorded func(context.Context) (map[string]report.Job, error)) status.Source {
	passes := max(3*a.cfg.Interval, time.Minute)
	nextVerify := a.cfg.Verify.Schedule.Next(time.Now())
	limits := map[string]time.Duration{
		report.JobReconcile: passes + 2*a.cfg.ActivationDeadline,
		report.JobRenew:     3 * hourly,
		report.JobCriteria:  passes + a.cfg.FHIR.Timeout,
	}
	src := status.Source{Recorded: recorded, Pauses: a.pauses.InForce, MaxLag: passes}
	if a.db != nil {
		limits[report.JobSweep], limits[report.JobVerify] = passes, 2*a.cfg.Verify.Schedule.Next(
			nextVerify,
		).Sub(
			nextVerify,
		)+time.Hour
		src.Records = struct {
			postgres.Mirror
			postgres.Control
			postgres.Jobs
		}{postgres.Mirror{DB: a.db}, postgres.Control{DB: a.db}, postgres.Jobs{DB: a.db}}
	}
	if a.cfg.HasQueues() {
		limits[report.JobQueues] = passes
	}
	for _, name := range report.Jobs() {
		if limits[name] > 0 {
			src.Jobs = append(src.Jobs, status.Job{Name: name, Key: a.jobKey(name), Limit: limits[name]})
		}
	}
	return src
}

func (a *app) status(ctx context.Context) error {
	set, errSet := a.lastGood(ctx, a.ownSecrets)
	client, errClient := a.client(readOnly)
	account, err := a.account()
	if err := cmp.Or(errSet, errClient, err); err != nil {
		return err
	}
	client = client.Once() // Someone is waiting, and a failure is an answer too.
	renewer := a.renewer(client)
	looks := []func() report.Run{
		func() report.Run {
			req, err := a.request(ctx, client, set)
			if req.DryRun, req.Pauses = true, nil; err != nil {
				return report.Start(report.JobReconcile, true).Finish(err)
			}
			return a.reconciler(client).RunOnce(ctx, req)
		},
		func() report.Run { return renewer.RunOnce(ctx, duevents.Request{DryRun: true}) },
		func() report.Run { return a.watch(client).RunOnce(ctx, a.watchRequest(set)) },
	}
	if account != nil {
		looks = append(looks, func() report.Run { return account.RunOnce(ctx, a.topology(set), true) })
	}
	fresh := make([]report.Run, len(looks))
	var looking sync.WaitGroup
	for i, look := range looks {
		looking.Go(func() { fresh[i] = look() })
	}
	errPauses := a.pauses.Refresh(ctx)
	looking.Wait()
	s := a.statusSource(func(ctx context.Context) (map[string]report.Job, error) {
		if a.db == nil || errPauses != nil {
			return nil, errPauses
		}
		jobs, err := postgres.Jobs{DB: a.db}.Jobs(ctx)
		if a.cfg.Owner == "" && len(set.Owners) > 0 {
			jobs[report.JobReconcile] = status.OfAllOwners(jobs, report.JobReconcile, set.Owners)
		}
		return jobs, err
	}).Read(ctx, fresh, set.Problems()...)
	s.History = nil
	return cmp.Or(a.print(s, func(p *page) { p.status(s, a.db != nil) }), verdict(report.Run{Problems: s.Problems}))
}

func (p *page) status(s status.Status, hasRecords bool) {
	if s.Healthy {
		p.painted(color.FgGreen, "OK: no problems found.")
	} else {
		p.painted(color.FgRed, "NOT OK: %s.", report.Count(len(s.Problems), "problem"))
	}
	// One screen has room for a few of each kind.
	const perKind = 4
	seen := map[report.Kind]int{}
	shown := slices.DeleteFunc(slices.Clone(s.Problems), func(problem report.Problem) bool {
		seen[problem.Kind]++
		return seen[problem.Kind] > perKind
	})
	if p.problems(shown); len(shown) < len(s.Problems) {
		p.line("  and %d more like these: --output json lists them all", len(s.Problems)-len(shown))
	}
	section := func(title string, rows [][]string) {
		if len(rows) > 0 {
			p.line("")
			p.painted(color.Bold, "%s", title)
			p.table("  ", rows)
		}
	}
	section("Subscriptions", subscriptionRows(s.Subscriptions))
	if s.Coverage != nil {
		section("Due events", [][]string{{status.DescribeCoverage(*s.Coverage)}})
	}
	section("Queues", queueRows(s.Queues))
	var views, jobs, changes [][]string
	for _, v := range s.Views {
		views = append(views, []string{v.Name, v.Resource, status.DescribeView(v)})
	}
	for three := range slices.Chunk(s.Jobs, 3) {
		var row []string
		for _, job := range three {
			row = append(row, job.Name, status.Ago(job.LastSuccess)+"  ")
		}
		jobs = append(jobs, row)
	}
	for _, record := range s.Changes[:min(len(s.Changes), 4)] {
		changes = append(
			changes,
			[]string{
				status.Ago(record.Time),
				heading(record.Change) + map[bool]string{true: ", failed"}[record.Error != ""],
				record.Actor + ": " + record.Reason,
			},
		)
	}
	section("Views", views)
	if hasRecords {
		section("Last success", jobs)
	}
	section("Recent changes", changes)
}

func (a *app) explainPlan(ctx context.Context, plan string) error {
	id, err := idOf("CarePlan", plan)
	if err != nil {
		return err
	}
	client, _, err := a.connectPlans(ctx, readOnly)
	if err != nil {
		return err
	}
	e, err := a.renewer(client).Explain(ctx, id)
	if err != nil {
		return err
	}
	return cmp.Or(a.print(e, func(p *page) {
		rows := [][]string{
			{e.Plan, e.Status, map[bool]string{true: "has", false: "lacks"}[e.Tagged] + " the scheduling tag"},
		}
		for _, sub := range e.Subscriptions {
			rows = append(rows, []string{sub.Resource, sub.Status, "ends " + cmp.Or(sub.Time, "never")})
		}
		if task := e.NextTask; task != nil {
			rows = append(
				rows,
				[]string{task.Resource, task.Status, "the next Task, due " + cmp.Or(task.Time, "at no set time")},
			)
		}
		if p.table("", rows); e.NextTask == nil {
			p.line("No Task is waiting.")
		}
		p.problems(e.Problems)
	}), verdict(report.Run{Problems: e.Problems}))
}
