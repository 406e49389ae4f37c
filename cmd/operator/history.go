package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/deliveries"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
)

func (a *app) historyCommand() *cobra.Command {
	since := time.Now().Add(-deliveries.LookBack)
	cmd := &cobra.Command{
		Use:   "history [NAME]",
		Short: "Print problems, gaps, pauses and writes in order, for a post-mortem",
		Long: "NAME is a Subscription, a view, a queue, a job, CarePlan/id or Subscription/id. " +
			"Renewals are shown only for one plan.",
		Example: "  operator history\n  operator history cr-events --since 2h",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.configured(func(ctx context.Context, args []string) error {
			return a.history(ctx, strings.Join(args, ""), since)
		}),
	}
	cmd.Flags().Var(momentFlag{&since}, "since",
		"Where to start: 2027-01-02T03:00:00Z, or 2h for two hours ago. Without it, seven days ago.")
	return cmd
}

// archive joins the stores that a history reads.
type archive struct {
	postgres.Control
	postgres.Deliveries
	jobRecords
}

func (a *app) history(ctx context.Context, name string, since time.Time) error {
	if err := a.needDatabase(); err != nil {
		return err
	}
	topic := status.Topic{Name: name}
	if name != "" && !strings.Contains(name, "/") {
		if d, err := a.declaration(ctx, name); err == nil { // It may be a view's, or one that is no longer declared.
			topic.Declared = &d
		}
	}
	stores := archive{postgres.Control{DB: a.db}, postgres.Deliveries{DB: a.db}, jobRecords{DB: a.db}}
	events, err := status.History(ctx, stores, topic, since)
	if err != nil {
		return err
	}
	return a.print(map[string]any{"since": since.UTC(), "events": events}, func(p *page) {
		p.table("", eventRows(events))
		if len(events) == 0 {
			p.line("Nothing is recorded %ssince %s.", about(name), report.Time(since))
		}
	})
}

func about(name string) string {
	if name == "" {
		return ""
	}
	return "about " + name + " "
}

func eventRows(events []status.Event) (rows [][]string) {
	for _, e := range events {
		detail := e.Detail
		if e.Actor != "" {
			detail = e.Actor + ": " + detail
		}
		if e.Error != "" {
			detail += " (failed: " + e.Error + ")"
		}
		rows = append(rows, []string{report.Time(e.Time), string(e.Type), e.Subject, e.What + " " + e.Step, detail})
	}
	return rows
}
