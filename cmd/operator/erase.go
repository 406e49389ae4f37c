package main

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

func (a *app) eraseCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "erase Type/id...",
		Short: "Remove a resource, or everything about a Patient, from every view for good",
		Long: `No later notification, sweep, verify or rebuild brings it back, ` +
			`unless the server has moved it to another Patient.
It cannot be undone, and it does not touch the FHIR server.`,
		Example: "  operator erase Patient/123\n  operator erase Patient/123 --yes --output json >receipt.json",
		Args:    cobra.MinimumNArgs(1),
		RunE:    a.configured(func(ctx context.Context, args []string) error { return a.erase(ctx, args, yes) }),
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "Carry it out. Without this, it only counts.")
	return cmd
}

func (a *app) erase(ctx context.Context, args []string, yes bool) error {
	subjects := make([]projection.Ref, len(args))
	for i, arg := range args {
		subject, err := projection.ParseRef(arg)
		if err != nil {
			return err
		}
		subjects[i] = subject
	}
	if err := a.needDatabase(); err != nil {
		return err
	}
	receipt, err := postgres.Projection{DB: a.db}.Erase(ctx, subjects, a.actor(), yes)
	if err != nil {
		return err
	}
	receipt.NotCleared = append(receipt.NotCleared,
		"the FHIR server and its history",
		"the queues, above all the poison queues, whose messages hold whole resources",
		"the database's backups, write-ahead log, and dead rows until they are vacuumed",
		"copies that others have made of the views",
		"logs, and the operator's records of its own work (operator.audit, claims, differences, gaps, jobs, marks, "+
			"problems and tracks), which hold ids and no content")
	return a.print(receipt, func(p *page) { p.receipt(receipt) })
}

func (p *page) receipt(receipt projection.Receipt) {
	if receipt.Confirmed {
		p.line("Erasure %d by %s at %s: %v", receipt.ID, receipt.Actor, report.Time(receipt.Time), receipt.Subjects)
	}
	rows := [][]string{{"TABLE", "RESOURCES", "ROWS"}}
	for _, t := range receipt.Tables {
		rows = append(rows, []string{t.Table, strconv.Itoa(t.Resources), strconv.Itoa(t.Rows)})
	}
	p.table("", rows)
	for _, t := range receipt.Tables {
		if t.Shared > 0 {
			p.line("In %s, %d of them refer to another Patient too. "+
				"Each comes back once the server drops its reference to the erased one.", t.Table, t.Shared)
		}
	}
	p.line("Not cleared:")
	for _, place := range receipt.NotCleared {
		p.line("  - %s", place)
	}
	if receipt.Confirmed {
		p.line("Read back: nothing is left in these tables.")
	} else {
		p.line("This was a preview. Add --yes to erase, which cannot be undone.")
	}
}
