package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/jobs"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/reconcile"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// resending is how far the flags of missed go.
type resending int

const (
	listOnly resending = iota
	previewResend
	resendNow
)

func (a *app) missedCommand() *cobra.Command {
	var gap report.Gap
	var resend, yes bool
	cmd := &cobra.Command{
		Use:   "missed NAME [ID...]",
		Short: "List what matched a Subscription while it was not delivering",
		Long: `Lists the resources that last changed in the Subscription's latest gap, and that still match it.
Nothing is ever resent by itself. Exit 1: there are some, and they were not resent.`,
		Example: `  operator missed cr-events
  operator missed cr-events --since 2h
  operator missed cr-events 1042 1043 --resend --yes`,
		Args: cobra.MinimumNArgs(1),
		RunE: a.configured(func(ctx context.Context, args []string) error {
			mode := listOnly
			switch {
			case resend && yes:
				mode = resendNow
			case resend:
				mode = previewResend
			}
			return a.missed(ctx, args[0], reconcile.MissedRequest{Gap: gap, Only: args[1:]}, mode)
		}),
	}
	flags := cmd.Flags()
	flags.Var(momentFlag{&gap.Since}, "since",
		"The start of the gap, in place of the recorded one: 2027-01-02T03:00:00Z, or 2h for two hours ago.")
	flags.Var(momentFlag{&gap.Until}, "until", "The end of the gap.")
	flags.BoolVar(&resend, "resend", false, "Have the server deliver them again, to this Subscription only.")
	flags.BoolVar(&yes, "yes", false, "Carry out --resend, which otherwise only previews.")
	return cmd
}

func (a *app) missed(ctx context.Context, name string, req reconcile.MissedRequest, mode resending) error {
	runner, declared, err := a.connectMissed(ctx, name, mode)
	if err != nil {
		return err
	}
	progress := a.progress()
	req.Declared = declared
	req.Progress = func(n int) { progress("listing", n, -1) }
	missed, err := runner.Reconciler.FindMissed(ctx, req)
	if err != nil {
		return err
	}
	var errResend error
	if mode == resendNow && missed.Gap != nil {
		if pause, paused := declared.Pause(runner.ReadPauses(ctx)); paused {
			return fmt.Errorf("%s is %s: first run %s", name, pause.Problem().Detail, pause.Problem().Next)
		}
		missed.Resent, errResend = runner.Reconciler.Resend(ctx, declared, missed, a.command+" --resend")
	}
	errPrint := a.print(missed, func(p *page) { p.missed(missed, mode) })
	if err := cmp.Or(errResend, errPrint); err != nil || len(missed.Resources) == 0 || mode == resendNow {
		return err
	}
	return errFound
}

func (a *app) connectMissed(
	ctx context.Context,
	name string,
	mode resending,
) (*jobs.Runner, subscriptions.Declared, error) {
	set, err := a.lastGood(ctx, a.ownSecrets)
	if err == nil && mode == resendNow {
		err = jobs.MayWrite(set)
	}
	if err != nil {
		return nil, subscriptions.Declared{}, err
	}
	runner, err := a.runner(accessFor(mode != resendNow))
	if err != nil {
		return nil, subscriptions.Declared{}, err
	}
	req, err := runner.ReconcileRequest(ctx, a.order(set, jobs.Command{Only: []string{name}}))
	if err != nil {
		return nil, subscriptions.Declared{}, err
	}
	return runner, req.Declared[0], nil
}

func (p *page) missed(m reconcile.Missed, mode resending) {
	if m.Gap == nil {
		p.line("No gap is recorded for %s. For another time, give --since.", m.Name)
		return
	}
	for _, ref := range m.Resources {
		p.line("%s", ref)
	}
	p.line("%s changed in the gap and still match: %s", report.Count(len(m.Resources), "resource"), asFlags(*m.Gap))
	for _, gap := range m.EarlierGaps {
		p.line("An earlier gap: %s", asFlags(gap))
	}
	if mode == resendNow {
		p.line("Resent %d. They arrive in some seconds. Running this again would send them again.", len(m.Resent))
		return
	}
	if len(m.Resources) == 0 {
		return
	}
	p.line("Some may already have arrived, early in the gap or by Projo's fast path, " +
		"and their patients would get them twice.")
	if !m.WorkingSince.IsZero() {
		p.line("Those that changed after it was last repaired HAVE arrived. To leave them out, add --until %s",
			fhir.Instant(m.WorkingSince))
	}
	lacking := "--resend --yes"
	if mode == previewResend {
		lacking = "--yes"
	}
	p.line("To send them, or the ids that you add, repeat this command with %s.", lacking)
}

func asFlags(gap report.Gap) string {
	if gap.Until.IsZero() {
		return "--since " + fhir.Instant(gap.Since)
	}
	return "--since " + fhir.Instant(gap.Since) + " --until " + fhir.Instant(gap.Until)
}
