package deliveries

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/parallel"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// overdue selects what has been pending for too long, of what last changed in a span.
func overdue(d subscriptions.Declared, span Span, now time.Time) selection {
	deadline := now.Add(-d.Outcome.Within)
	if span.Until.IsZero() || span.Until.After(deadline) {
		span.Until = deadline
	}
	return selection{d.PendingCriteria(), span}
}

func lookedAt(now time.Time) Span { return Span{Since: now.Add(-LookBack)} }

// dueEvents stands for the Subscriptions of all plans.
func (t *Tracker) dueEvents() subscriptions.Declared {
	return subscriptions.Declared{
		Name: report.DueEvents().Name, Criteria: dueTasks, Channel: subscriptions.QueueChannel(t.DueQueue),
		Outcome: subscriptions.Outcome{Within: t.DueWithin},
	}
}

// countOverdue is one search. It takes no account of dismissals.
func (t *Tracker) countOverdue(ctx context.Context, d subscriptions.Declared, now time.Time) (report.Outcome, error) {
	outcome := report.Outcome{Name: d.Name, WithinSeconds: d.Outcome.Within.Seconds()}
	if !d.Outcome.IsChecked() {
		outcome.Unchecked = "it has no handled_within"
		return outcome, nil
	}
	count, err := t.count(ctx, overdue(d, lookedAt(now), now))
	if err != nil {
		outcome.Unchecked = err.Error()
	}
	if err != nil && fhir.Status(err) != http.StatusForbidden {
		return outcome, fmt.Errorf("count what is pending: %w", err)
	}
	outcome.Overdue = count
	return outcome, nil
}

// Overdue says, for each declaration that has an outcome, how many resources would be unhandled if it were in force.
func (t *Tracker) Overdue(ctx context.Context, declared []subscriptions.Declared) []report.Outcome {
	var checked []subscriptions.Declared
	for _, d := range append(wanting(declared), t.dueEvents()) {
		if d.Outcome.IsChecked() {
			checked = append(checked, d)
		}
	}
	outcomes := make([]report.Outcome, len(checked))
	_ = parallel.Each(t.FHIR.Concurrency, checked, func(i int, d subscriptions.Declared) (err error) {
		outcomes[i], err = t.countOverdue(ctx, d, t.now())
		return err // The outcome holds it too.
	})
	return outcomes
}

// wanting returns the declarations whose messages an application waits for.
func wanting(declared []subscriptions.Declared) (wanted []subscriptions.Declared) {
	for _, d := range declared {
		if !d.Absent && d.Owner != subscriptions.IntakeOwner {
			wanted = append(wanted, d)
		}
	}
	return wanted
}
