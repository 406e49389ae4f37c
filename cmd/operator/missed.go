package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fatih/color"
	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/deliveries"
	"github.com/fhiroperator/fhir-operator/internal/jobs"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/manifests"
)

// missedFlags are those of operator missed.
type missedFlags struct {
	span                        deliveries.Span
	resend, yes, again, dismiss bool
	reason                      string
}

func (f missedFlags) writes() bool { return f.dismiss || f.resend && f.yes }

func (f missedFlags) check(args []string) error {
	switch {
	case (f.resend || f.dismiss) && len(args) == 0:
		return errors.New("--resend and --dismiss need a name: a Subscription, CarePlan/id, or CarePlan for all plans")
	case f.dismiss && strings.TrimSpace(f.reason) == "":
		return errors.New("give --reason: the audit trail needs to say why these need nothing more")
	case f.again && !f.resend:
		return errors.New("--again needs --resend")
	}
	return nil
}

func (a *app) missedCommand() *cobra.Command {
	var f missedFlags
	cmd := &cobra.Command{
		Use:   "missed [NAME | CarePlan/id | CarePlan] [ID...]",
		Short: "Say who has missed a message, and send it again",
		Long: `Lists what last changed in an open gap, and what is unhandled: for one Subscription,
for the due Tasks of one plan or of all plans, or for everything. Each is lost, maybe or resent.
Nothing is ever resent by itself. Exit 1: some are neither resent nor dismissed.`,
		Example: `  operator missed
  operator missed cr-events --resend --yes
  operator missed cr-events 1042 1043 --resend --yes
  operator missed cr-events --dismiss --reason "the sidecar's log shows that they were sent"
  operator missed CarePlan/123`,
		RunE: a.configured(func(ctx context.Context, args []string) error {
			if err := f.check(args); err != nil {
				return err
			}
			return a.missed(ctx, args, f)
		}),
	}
	flags := cmd.Flags()
	flags.Var(momentFlag{&f.span.Since}, "since",
		"List all that changed since then, gap or not: 2027-01-02T03:00:00Z, or 2h for two hours ago.")
	flags.Var(momentFlag{&f.span.Until}, "until", "Leave out what changed later.")
	flags.BoolVar(&f.resend, "resend", false,
		"Have the server deliver the lost ones, and any maybe that is named, to this Subscription only.")
	flags.BoolVar(&f.yes, "yes", false, "Carry out --resend, which otherwise only previews.")
	flags.BoolVar(&f.again, "again", false, "Let --resend repeat what it has sent in the last hour, or what is named.")
	flags.BoolVar(&f.dismiss, "dismiss", false, "Say that those listed need nothing more.")
	flags.StringVar(&f.reason, "reason", "", "Why, for the audit trail. --dismiss needs it.")
	cmd.MarkFlagsMutuallyExclusive("resend", "dismiss")
	return cmd
}

func (a *app) missed(ctx context.Context, args []string, f missedFlags) error {
	runner, set, err := a.connectLastGood(ctx, report.AccessFor(!f.writes()))
	if err != nil {
		return err
	}
	q := deliveries.Question{Span: f.span, Only: args[min(1, len(args)):]}
	names := args[:min(1, len(args))]
	q.Scope, err = missedScope(runner, set, names)
	if err != nil {
		return err
	}
	if f.writes() {
		if err := cmp.Or(jobs.MayWrite(set), a.needDatabase()); err != nil {
			return err
		}
	}
	var answer deliveries.Answer
	switch {
	case f.dismiss:
		answer, err = runner.Tracker.Dismiss(ctx, q, f.reason)
	case f.resend:
		answer, err = a.resend(ctx, runner, q, f)
	default:
		answer, err = runner.Tracker.Ask(ctx, q)
	}
	answer.Name = strings.Join(names, "")
	errPrint := a.print(answer, func(p *page) { p.missed(answer, f, err) })
	return cmp.Or(err, errPrint, foundIf(!f.dismiss && slices.ContainsFunc(answer.Items, deliveries.Item.IsOpen)))
}

// missedScope is given one name, or none.
func missedScope(runner *jobs.Runner, set manifests.Set, names []string) (deliveries.Scope, error) {
	scope, err := runner.Scope(set, names...)
	switch {
	case err == nil || len(names) == 0:
		return scope, err
	case names[0] == deliveries.EveryPlanName:
		return deliveries.Scope{Plans: true}, nil
	case strings.Contains(names[0], "/"):
		plan, err := idOf("CarePlan", names[0])
		return deliveries.Scope{Plans: true, Plan: plan}, err
	}
	return scope, err
}

func (a *app) resend(
	ctx context.Context,
	runner *jobs.Runner,
	q deliveries.Question,
	f missedFlags,
) (deliveries.Answer, error) {
	if err := cmp.Or(a.needDatabase(), a.addQueues(runner)); err != nil {
		return deliveries.Answer{}, err
	}
	for _, d := range q.Declared {
		if pause, paused := d.Pause(runner.ReadPauses(ctx)); paused && f.yes {
			problem := pause.Problem()
			return deliveries.Answer{}, fmt.Errorf("%s is %s: first run %s", d.Name, problem.Detail, problem.Next)
		}
	}
	progress := a.progress()
	return runner.Tracker.Resend(ctx, q, deliveries.Resending{
		Pace: deliveries.TriggerPace, Progress: func(done, total int) { progress("resending", done, total) },
		Again: f.again, Preview: !f.yes, Obstacle: runner.Obstacle, Waiting: runner.Waiting,
		Reason: cmp.Or(f.reason, a.command+" --resend"),
	})
}

// missed says that there is nothing only of an answer that is whole.
func (p *page) missed(a deliveries.Answer, f missedFlags, errAnswer error) {
	p.gaps(a.Gaps)
	p.table("", itemRows(a.Items))
	lost := a.Count(deliveries.Lost)
	maybe := a.Count(deliveries.Maybe)
	switch {
	case f.dismiss && errAnswer == nil:
		p.line("Dismissed %d.", len(a.Dismissed))
	case len(a.Items) > 0:
		p.line("%d lost, %d maybe, %d resent.", lost, maybe, a.Count(deliveries.Resent))
	case errAnswer == nil:
		p.line("Nothing is missed or unhandled.")
	}
	for _, note := range a.Notes {
		p.line("%s", note)
	}
	name := cmp.Or(a.Name, "NAME")
	switch {
	case f.dismiss:
		return
	case f.writes() && errAnswer == nil && len(a.Resent) == 0:
		p.line("Resent 0.")
	case f.writes() && len(a.Resent) > 0:
		p.line("Resent %d. The server delivers within some seconds.", len(a.Resent))
	case errAnswer != nil:
	case f.resend:
		p.line("Would resend %d: %s", len(a.ToResend), strings.Join(a.ToResend, " "))
		p.line("This was a preview. Add --yes to carry it out.")
	case lost > 0:
		p.line("To send the lost ones: operator missed %s --resend --yes", name)
	}
	if maybe > 0 {
		p.line("A maybe may have arrived, and its patient would get it twice. Ask the application, and then:")
		p.line("    operator missed %s ID --resend --yes", name)
		p.line("    operator missed %s --dismiss --reason WHY", name)
	}
}

// gaps shows the latest few.
func (p *page) gaps(gaps []deliveries.Gap) {
	const shown = 20
	for i, gap := range gaps {
		if i >= len(gaps)-shown || gap.Stop != nil {
			p.line("Gap of %s: %s", gap.Receiver.Name, gap)
		}
		if gap.Stop != nil {
			p.painted(color.FgYellow, "  %s stopped it on purpose: %s", gap.Stop.Actor, gap.Stop.Reason)
		}
	}
	if len(gaps) > shown {
		p.line("%d gaps are open in all: --output json lists them", len(gaps))
	}
}

func itemRows(items []deliveries.Item) (rows [][]string) {
	for _, item := range items {
		rows = append(rows, []string{
			item.Resource, cmp.Or(item.Patient, "-"), report.Time(item.Written), string(item.Verdict),
			item.Receiver.Name + ": " + item.Why,
		})
	}
	return rows
}
