package main

import (
	"cmp"
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/jobs"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

func (a *app) sweepCommand() *cobra.Command {
	var command jobs.Command
	cmd := &cobra.Command{
		Use:     "sweep",
		Short:   "Bring every view up to date, loading it first if it is new, and prove it by count",
		Example: "  operator sweep\n  operator sweep --since 2d",
		Args:    cobra.NoArgs,
		RunE: a.configured(func(ctx context.Context, _ []string) error {
			runner, set, err := a.connectViews(ctx)
			if err != nil {
				return err
			}
			run := runner.SweepNow(ctx, a.order(set, command))
			return a.finish(run, func(p *page) { p.tallies(run) })
		}),
	}
	flags := cmd.Flags()
	flags.Var(momentFlag{&command.Sweep.Since}, "since",
		"Read the changes from this time again: 2027-01-02T03:00:00Z, 2027-01-02, or 2h for two hours ago.")
	flags.BoolVar(&command.Sweep.Rebuild, "rebuild", false,
		"Go back to a view's older definition now, although a replica had the newer one lately.")
	flags.BoolVar(&command.Sweep.Adopt, "adopt", false,
		"Let these manifests replace views of the same names that others made.")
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
