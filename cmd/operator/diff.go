package main

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

func (a *app) diffCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "diff",
		Short: "Print what a pass would change",
		Long: `Prints what a pass would change. It only reads, and needs no database.
Exit 0: nothing differs. 1: there are changes or problems. 2: it failed, or new criteria are refused.`,
		Example: "  operator diff\n  operator diff --manifests deploy/declarations --output markdown",
		Args:    cobra.NoArgs,
		RunE:    a.configured(a.diff),
	}
}

func (a *app) diff(ctx context.Context, _ []string) error {
	client, set, err := a.connect(ctx, readOnly, a.ownSecrets)
	if err != nil {
		return err
	}
	account, err := a.account()
	if err != nil {
		return err
	}
	req, err := a.request(ctx, client, set)
	if err != nil {
		return err
	}
	req.DryRun, req.Pauses = true, nil
	run := a.reconciler(client).RunOnce(ctx, req)
	if run.Error == "" {
		others := a.diffOthers(ctx, client, set)
		run.Others, run.Problems, run.Error = others.Others, append(run.Problems, others.Problems...), others.Error
	}
	if account != nil {
		topology := account.RunOnce(ctx, a.topology(set), true)
		run.Changes, run.Error = append(run.Changes, topology.Changes...), cmp.Or(run.Error, topology.Error)
	}
	summary := report.Count(len(run.Changes), "change") + ", " + report.Count(len(run.Problems), "problem")
	switch {
	case run.Error != "":
		summary = "The diff is not complete"
	case len(run.Changes)+len(run.Problems) == 0:
		summary = "No changes: " + report.Count(len(run.Subscriptions), "Subscription") + " as declared"
		if slices.ContainsFunc(run.Subscriptions, func(s report.Subscription) bool { return s.SecretsUnchecked }) {
			summary += ", with what ${keep} stands for not checked"
		}
	}
	return cmp.Or(a.print(run, func(p *page) {
		if a.output == "markdown" {
			p.markdown(run, summary)
			return
		}
		p.changes(run.Changes)
		p.problems(run.Problems)
		p.others(run.Others)
		p.line("%s.", summary)
	}), verdict(run))
}

// diffOthers says what these manifests would leave undeclared. It tries no search, for which CI's role may be too narrow.
func (a *app) diffOthers(ctx context.Context, client *fhir.Client, set manifests.Set) report.Run {
	set.Elsewhere = slices.DeleteFunc(set.Elsewhere, func(d subscriptions.Declared) bool {
		return d.Owner != subscriptions.IntakeOwner && (a.cfg.Owner == "" || d.Owner == a.cfg.Owner)
	})
	req := a.watchRequest(set)
	req.TableOnly = true
	return a.watch(client).RunOnce(ctx, req)
}

// markdown puts all outside text in a fenced block. Each line there starts with a mark, so none can close the fence.
func (p *page) markdown(run report.Run, summary string) {
	p.line("### fhir-operator: %s", strings.ToLower(summary[:1])+summary[1:])
	if len(run.Changes)+len(run.Problems)+len(run.Others.Lines()) == 0 && run.Error == "" {
		return
	}
	p.line("")
	p.line("```diff")
	for _, change := range run.Changes {
		mark, _ := symbol(change.Action)
		p.line("%s %s", strings.Replace(mark, "~", "!", 1), heading(change))
		for _, detail := range details(change) {
			p.line("#     %s", detail)
		}
	}
	for _, problem := range run.Problems {
		p.line("- PROBLEM %s (%s): %s", problem.Subject, problem.Kind, problem.Detail)
		p.line("#     next: %s", problem.Next)
	}
	for _, line := range run.Others.Lines() {
		p.line("# not declared: %s", line)
	}
	if run.Error != "" {
		p.line("- ERROR %s", run.Error)
	}
	p.line("```")
}
