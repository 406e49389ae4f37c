package main

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

func (a *app) sweepCommand() *cobra.Command {
	var req mirror.SweepRequest
	var adopt bool
	cmd := &cobra.Command{
		Use:     "sweep",
		Short:   "Bring every view up to date, loading it first if it is new, and prove it by count",
		Example: "  operator sweep\n  operator sweep --since 2d",
		Args:    cobra.NoArgs,
		RunE: a.configured(func(ctx context.Context, _ []string) error {
			m, set, err := a.connectViews(ctx)
			if err != nil {
				return err
			}
			req.Declared = views(set)
			req.Declared.Adopt = adopt
			run := a.force(ctx, set, report.JobSweep, true, func() report.Run { return m.Sweep(ctx, req) })
			return a.finish(run, func(p *page) { p.tallies(run) })
		}),
	}
	cmd.Flags().Var(
		momentFlag{&req.Since},
		"since",
		"Read the changes from this time again: 2027-01-02T03:00:00Z, 2027-01-02, or 2h for two hours ago.",
	)
	cmd.Flags().BoolVar(
		&req.Rebuild,
		"rebuild",
		false,
		"Go back to a view's older definition now, although a replica had the newer one lately.",
	)
	cmd.Flags().BoolVar(&adopt, "adopt", false, "Let these manifests replace views of the same names that others made.")
	return cmd
}

func (p *page) tallies(run report.Run) {
	if len(run.Tallies) == 0 {
		return
	}
	rows := [][]string{{"VIEW", "READ", "APPLIED", "TOMBSTONED", "REPAIRED", "FAILED"}}
	if run.Job == report.JobSweep {
		rows[0] = append(rows[0], "COUNT")
	}
	for _, t := range run.Tallies {
		row := []string{t.View}
		for _, n := range []int{t.Read, t.Applied, t.Tombstoned, t.Repaired, t.Failed} {
			row = append(row, strconv.Itoa(n))
		}
		if run.Job == report.JobSweep {
			row = append(row, cmp.Or(string(t.Count), "not checked"))
		}
		rows = append(rows, row)
	}
	p.table("", rows)
}

// momentFlag takes a time with its zone, a day in UTC, or how long ago.
type momentFlag struct{ at *time.Time }

func (momentFlag) Type() string   { return "time" }
func (momentFlag) String() string { return "" }

func (f momentFlag) Set(text string) (err error) {
	if ago, err := input.Duration(text); err == nil {
		*f.at = time.Now().Add(-ago)
		return nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", time.DateOnly} {
		if *f.at, err = time.Parse(layout, text); err == nil {
			return nil
		}
	}
	return errors.New("write a time with its zone (2027-01-02T03:00:00Z), a day (2027-01-02), or how long ago (2h)")
}
