package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/reconcile"
)

// missedResult is what missed prints.
type missedResult struct {
	Name string `json:"name"`
	// Gap is nil when none is recorded.
	Gap         *report.Gap  `json:"gap"`
	EarlierGaps []report.Gap `json:"earlierGaps,omitempty"`
	// WorkingSince is set when a span with no end runs on past the Subscription's last repair.
	WorkingSince time.Time `json:"workingSince,omitzero"`
	Resources    []string  `json:"resources"`
	Resent       []string  `json:"resent,omitempty"`
}

func (a *app) missedCommand() *cobra.Command {
	var gap report.Gap
	var resend, yes bool
	cmd := &cobra.Command{
		Use:   "missed NAME [ID...]",
		Short: "List what matched a Subscription while it was not delivering",
		Long: `Lists the resources that last changed in the Subscription's latest gap, and that still match it.
Nothing is ever resent by itself. Exit 1: there are some, and they were not resent.`,
		Example: "  operator missed cr-events\n  operator missed cr-events --since 2h\n  operator missed cr-events 1042 1043 --resend --yes",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.configured(func(ctx context.Context, args []string) error {
			result, err := a.missed(ctx, args[0], args[1:], gap, resend && yes)
			if result == nil {
				return err
			}
			printErr := a.print(result, func(p *page) { p.missed(result, resend, yes) })
			if err = cmp.Or(err, printErr); err == nil && len(result.Resources) > 0 && (!resend || !yes) {
				return errFound
			}
			return err
		}),
	}
	cmd.Flags().Var(
		momentFlag{&gap.Since},
		"since",
		"The start of the gap, in place of the recorded one: 2027-01-02T03:00:00Z, or 2h for two hours ago.",
	)
	cmd.Flags().Var(momentFlag{&gap.Until}, "until", "The end of the gap.")
	cmd.Flags().BoolVar(&resend, "resend", false, "Have the server deliver them again, to this Subscription only.")
	cmd.Flags().BoolVar(&yes, "yes", false, "Carry out --resend, which otherwise only previews.")
	return cmd
}

func (a *app) missed(
	ctx context.Context,
	name string,
	chosen []string,
	gap report.Gap,
	send bool,
) (*missedResult, error) {
	set, err := a.lastGood(ctx, a.ownSecrets)
	if err == nil && send {
		err = mayWrite(set)
	}
	if err != nil {
		return nil, err
	}
	client, err := a.client(!send)
	if err != nil {
		return nil, err
	}
	req, err := a.request(ctx, client, set, name)
	if err != nil {
		return nil, err
	}
	result := &missedResult{Name: name, Gap: &gap, Resources: []string{}}
	working, err := a.reconciler(client).Working(ctx, req.Declared[0])
	if err != nil {
		return nil, err
	}
	if gap.Since.IsZero() {
		if a.db == nil {
			return nil, errors.New("without a database no gap is recorded: give --since")
		}
		recorded, err := postgres.Sightings{DB: a.db}.Gaps(ctx, req.Declared[0], 6)
		if err != nil {
			return nil, fmt.Errorf("%w: --since works without it", err)
		}
		if len(recorded) == 0 {
			result.Gap = nil
			return result, nil
		}
		// A gap that no pass has closed yet ended when the Subscription was last written.
		gap.Since, gap.Until, result.EarlierGaps = recorded[0].Since, cmp.Or(
			gap.Until,
			recorded[0].Until,
			working.Updated,
		), recorded[1:]
	}
	if gap.Until.IsZero() && working.Updated.After(gap.Since) {
		result.WorkingSince = working.Updated
	}
	if !gap.Until.IsZero() && gap.Until.Before(gap.Since) {
		return nil, errors.New("--until is before the start of the gap")
	}
	progress := a.progress()
	found, err := reconcile.Missed(ctx, client, req.Declared[0], gap, nil, func(n int) { progress("listing", n, -1) })
	if err == nil {
		found, err = choose(found, chosen)
	}
	if result.Resources = append(result.Resources, found...); err != nil {
		return nil, err
	}
	if send {
		a.readPauses(ctx)
		if pause, paused := req.Declared[0].Pause(a.pauses.InForce()); paused {
			return nil, fmt.Errorf("%s is %s: first run %s", name, pause.Problem().Detail, pause.Problem().Next)
		}
		result.Resent, err = a.reconciler(client).Resend(ctx, req.Declared[0], gap, found, a.command+" --resend")
	}
	return result, err
}

// choose narrows a list of Type/id to those named, each by its id or in full. With none named, it keeps all.
func choose(refs, names []string) ([]string, error) {
	is := func(ref, name string) bool { return ref == name || strings.HasSuffix(ref, "/"+name) }
	for _, name := range names {
		if !slices.ContainsFunc(refs, func(ref string) bool { return is(ref, name) }) {
			return nil, fmt.Errorf("%s did not last change in the gap, or no longer matches", name)
		}
	}
	return slices.DeleteFunc(refs, func(ref string) bool {
		return len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return is(ref, name) })
	}), nil
}

func (p *page) missed(r *missedResult, resend, yes bool) {
	if r.Gap == nil {
		p.line("No gap is recorded for %s. For another time, give --since.", r.Name)
		return
	}
	span := func(gap report.Gap) string {
		if gap.Until.IsZero() {
			return "--since " + fhir.Instant(gap.Since)
		}
		return "--since " + fhir.Instant(gap.Since) + " --until " + fhir.Instant(gap.Until)
	}
	for _, ref := range r.Resources {
		p.line("%s", ref)
	}
	p.line("%s changed in the gap and still match: %s", report.Count(len(r.Resources), "resource"), span(*r.Gap))
	for _, gap := range r.EarlierGaps {
		p.line("An earlier gap: %s", span(gap))
	}
	switch {
	case resend && yes:
		p.line("Resent %d. They arrive in some seconds. Running this again would send them again.", len(r.Resent))
	case len(r.Resources) > 0:
		p.line(
			"Some may already have arrived, early in the gap or by Projo's fast path, and their patients would get them twice.",
		)
		if !r.WorkingSince.IsZero() {
			p.line(
				"Those that changed after it was last repaired HAVE arrived. To leave them out, add --until %s",
				fhir.Instant(r.WorkingSince),
			)
		}
		p.line(
			"To send them, or the ids that you add, repeat this command with %s.",
			map[bool]string{true: "--yes", false: "--resend --yes"}[resend],
		)
	}
}
