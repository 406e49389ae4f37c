package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
	"github.com/fhiroperator/fhir-operator/manifests"
)

func (a *app) renewCommand() *cobra.Command {
	var req duevents.Request
	var yes bool
	cmd := &cobra.Command{
		Use:     "renew [CarePlan/id...]",
		Short:   "Renew due events now, and report their coverage",
		Example: "  operator renew --dry-run\n  operator renew --subscribe CarePlan/123\n  operator renew --dedupe --yes",
		RunE: a.configured(func(ctx context.Context, plans []string) error {
			for _, plan := range plans {
				id, err := idOf("CarePlan", plan)
				if err != nil {
					return err
				}
				req.Plans = append(req.Plans, id)
			}
			if req.Force && (!req.Subscribe || len(plans) == 0) {
				return errors.New("--force needs --subscribe, and the plans by name")
			}
			req.DryRun, req.Reason = req.DryRun || req.Dedupe && !yes, a.command
			return a.renew(ctx, req)
		}),
	}
	cmd.Flags().BoolVar(&req.DryRun, "dry-run", false, "Only say what is due.")
	cmd.Flags().BoolVar(
		&req.Subscribe,
		"subscribe",
		false,
		"Subscribe active plans that have no Subscription, or an expired one. This starts messages to patients, and needs the database.",
	)
	cmd.Flags().BoolVar(
		&req.Force,
		"force",
		false,
		"Subscribe the named plans although they may have a Subscription that cannot be seen.",
	)
	cmd.Flags().BoolVar(
		&req.Dedupe,
		"dedupe",
		false,
		"Delete all of a plan's Subscriptions but the one that ends last.",
	)
	cmd.Flags().BoolVar(&yes, "yes", false, "Carry out --dedupe, which otherwise only previews.")
	return cmd
}

// connectPlans is how a command about due events starts. It needs no manifests, so a bad folder is no obstacle, but
// without one it takes its settings from the Deployment.
func (a *app) connectPlans(ctx context.Context, readOnly bool) (*fhir.Client, manifests.Set, error) {
	if a.cfg.Manifests == "" && a.cfg.Database.URL != nil {
		return a.connect(ctx, readOnly, manifests.NoSecrets)
	}
	if err := a.openDatabase(); err != nil {
		return nil, manifests.Set{}, err
	}
	client, err := a.client(readOnly)
	return client, manifests.Set{}, err
}

func (a *app) renew(ctx context.Context, req duevents.Request) error {
	if req.Subscribe && !req.DryRun {
		if err := a.needDatabase(); err != nil {
			return fmt.Errorf("--subscribe must make sure that no plan is subscribed twice, so %w", err)
		}
	}
	client, set, err := a.connectPlans(ctx, req.DryRun)
	if err != nil {
		return err
	}
	runOnce := func() report.Run { return a.renewer(client).RunOnce(ctx, req) }
	var run report.Run
	if req.DryRun {
		run = runOnce()
	} else {
		run = a.force(ctx, set, report.JobRenew, len(req.Plans) == 0, runOnce)
	}
	if run.Coverage != nil && run.Coverage.Unsupported {
		run.Problems, run.Error = []report.Problem{}, "the server lacks $subscribe-due-events and $renew-due-events, so it is not Fire Arrow, or scheduling is off"
	}
	return cmp.Or(a.print(run, func(p *page) {
		// A thousand renewals are routine, and one line says it.
		others := slices.DeleteFunc(
			slices.Clone(run.Changes),
			func(c report.Change) bool { return c.Action == report.Renew },
		)
		p.changes(others)
		if run.Coverage != nil && !run.Coverage.Unsupported {
			verb := map[bool]string{true: "Would renew", false: "Renewed"}[run.DryRun]
			p.line("%s %s.", verb, report.Count(len(run.Changes)-len(others), "plan"))
			p.line("%s.", status.DescribeCoverage(*run.Coverage))
		}
		p.problems(run.Problems)
		if run.DryRun && len(others) > 0 {
			p.line("This was a preview.%s", map[bool]string{true: " Add --yes to carry it out."}[req.Dedupe])
		}
	}), verdict(run))
}
