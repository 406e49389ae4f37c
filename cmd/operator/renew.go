package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/jobs"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
	"github.com/fhiroperator/fhir-operator/manifests"
)

func (a *app) renewCommand() *cobra.Command {
	var command jobs.Command
	var dryRun, yes bool
	cmd := &cobra.Command{
		Use:   "renew [CarePlan/id...]",
		Short: "Renew due events now, and report their coverage",
		Example: `  operator renew --dry-run
  operator renew --subscribe CarePlan/123
  operator renew --dedupe --yes`,
		RunE: a.configured(func(ctx context.Context, plans []string) error {
			for _, plan := range plans {
				id, err := idOf("CarePlan", plan)
				if err != nil {
					return err
				}
				command.Only = append(command.Only, id)
			}
			if command.Renew.Force && (!command.Renew.Subscribe || len(plans) == 0) {
				return errors.New("--force needs --subscribe, and the plans by name")
			}
			order := a.order(manifests.Set{}, command)
			order.DryRun = dryRun || command.Renew.Dedupe && !yes
			return a.renew(ctx, order)
		}),
	}
	flags := cmd.Flags()
	flags.BoolVar(&dryRun, "dry-run", false, "Only say what is due.")
	flags.BoolVar(&command.Renew.Subscribe, "subscribe", false, "Subscribe active plans that have no Subscription, "+
		"or an expired one. This starts messages to patients, and needs the database.")
	flags.BoolVar(&command.Renew.Force, "force", false,
		"Subscribe the named plans although they may have a Subscription that cannot be seen.")
	flags.BoolVar(&command.Renew.Dedupe, "dedupe", false,
		"Delete all of a plan's Subscriptions but the one that ends last.")
	flags.BoolVar(&yes, "yes", false, "Carry out --dedupe, which otherwise only previews.")
	return cmd
}

func (a *app) renew(ctx context.Context, order jobs.Order) error {
	if order.Command.Renew.Subscribe && !order.DryRun {
		if err := a.needDatabase(); err != nil {
			return fmt.Errorf("--subscribe must make sure that no plan is subscribed twice, so %w", err)
		}
	}
	runner, set, err := a.connectPlans(ctx, report.AccessFor(order.DryRun))
	if err != nil {
		return err
	}
	order.Manifests = set
	run := failIfUnsupported(runner.RunNow(ctx, report.JobRenew, order))
	return cmp.Or(a.print(run, func(p *page) { p.renewal(run, order.Command) }), verdict(run))
}

// failIfUnsupported tells a person who asked for a renewal that none is possible. To the service, which may well run
// beside a plain HAPI, that is a problem only while there are active plans.
func failIfUnsupported(run report.Run) report.Run {
	if run.Coverage != nil && run.Coverage.Unsupported {
		run.Problems = []report.Problem{}
		run.Error = "the server lacks $subscribe-due-events and $renew-due-events, " +
			"so it is not Fire Arrow, or scheduling is off"
	}
	return run
}

func (p *page) renewal(run report.Run, command jobs.Command) {
	// A thousand renewals are routine, and one line says it.
	isRenewal := func(c report.Change) bool { return c.Action == report.Renew }
	others := slices.DeleteFunc(slices.Clone(run.Changes), isRenewal)
	p.changes(others)
	if run.Coverage != nil && !run.Coverage.Unsupported {
		verb := "Renewed"
		if run.DryRun {
			verb = "Would renew"
		}
		p.line("%s %s.", verb, report.Count(len(run.Changes)-len(others), "plan"))
		p.line("%s.", status.DescribeCoverage(*run.Coverage))
	}
	p.problems(run.Problems)
	switch {
	case !run.DryRun || len(others) == 0:
	case command.Renew.Dedupe:
		p.line("This was a preview. Add --yes to carry it out.")
	default:
		p.line("This was a preview.")
	}
}
