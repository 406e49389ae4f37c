package main

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

func (a *app) diffCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "diff",
		Short: "Print what a pass would change",
		Long: `Prints what a pass would change. It only reads. With a database, it compares the views too.
Secrets that are not on this machine are not compared, and it says so.
Exit 0: nothing differs. 1: there are changes or problems. 2: it failed, or new criteria are refused.`,
		Example:     "  operator diff\n  operator diff --manifests deploy/declarations --output markdown",
		Annotations: map[string]string{moreOutputs: "markdown"},
		Args:        cobra.NoArgs,
		RunE:        a.reviewing(a.diff),
	}
}

func (a *app) diff(ctx context.Context, _ []string) error {
	unchecked := a.dropAbsentDatabase()
	runner, set, err := a.connect(ctx, report.ReadOnly, a.presentSecrets)
	if err != nil {
		return err
	}
	if err := set.CheckKustomization(a.cfg.Manifests); err != nil {
		return err
	}
	unchecked = append(unchecked, a.dropAbsentQueues()...)
	if err := a.addQueues(runner); err != nil {
		return err
	}
	run := runner.Diff(ctx, set)
	run.Unchecked = append(run.Unchecked, unchecked...)
	errPrint := a.print(run, func(p *page) {
		if a.output == "markdown" {
			p.markdown(run, summarizeDiff(run))
			return
		}
		p.changes(run.Changes)
		p.problems(run.Problems)
		p.others(run.Others)
		for _, line := range remarks(run) {
			p.line("? %s", line)
		}
		p.line("%s.", summarizeDiff(run))
	})
	return cmp.Or(errPrint, verdict(run))
}

// remarks say what was not checked, and what would be reported as unhandled. That is about the live data, so it is no
// change or problem.
func remarks(run report.Run) (lines []string) {
	for _, what := range run.Unchecked {
		lines = append(lines, "not checked: "+what)
	}
	for _, outcome := range run.Outcomes {
		if outcome.Overdue > 0 || outcome.Unchecked != "" {
			lines = append(lines, "overdue now for "+outcome.Name+": "+outcome.String())
		}
	}
	return lines
}

func summarizeDiff(run report.Run) string {
	switch {
	case run.Error != "":
		return "The diff is not complete"
	case len(run.Changes)+len(run.Problems) > 0:
		return report.Count(len(run.Changes), "change") + ", " + report.Count(len(run.Problems), "problem")
	}
	summary := "No changes: " + report.Count(len(run.Subscriptions), "Subscription") + " as declared"
	if slices.ContainsFunc(run.Subscriptions, func(s report.Subscription) bool { return s.SecretsUnchecked }) {
		summary += ", with what ${keep} stands for not checked"
	}
	return summary
}

// markdown puts all outside text in a fenced block. Each line there starts with a mark, so none can close the fence.
func (p *page) markdown(run report.Run, summary string) {
	p.line("### fhir-operator: %s", strings.ToLower(summary[:1])+summary[1:])
	if len(run.Changes)+len(run.Problems)+len(run.Others.Lines())+len(remarks(run)) == 0 && run.Error == "" {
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
	for _, line := range remarks(run) {
		p.line("# %s", line)
	}
	if run.Error != "" {
		p.line("- ERROR %s", run.Error)
	}
	p.line("```")
}
