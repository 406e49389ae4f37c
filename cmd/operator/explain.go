package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/fatih/color"

	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/deliveries"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// explain is status for one resource.
func (a *app) explain(ctx context.Context, text string) error {
	ref, err := projection.ParseRef(text)
	if err != nil {
		return fmt.Errorf("%q is not Type/id, such as Patient/123, CarePlan/123 or CommunicationRequest/123", text)
	}
	if ref.Type == "CarePlan" {
		return a.explainPlan(ctx, ref.ID)
	}
	runner, set, err := a.connectLastGood(ctx, report.ReadOnly)
	if err != nil {
		return err
	}
	scope, err := runner.Scope(set)
	if err != nil {
		return err
	}
	if ref.Type == "Patient" {
		chart, err := runner.Tracker.Chart(ctx, scope, ref.ID)
		return cmp.Or(a.print(chart, func(p *page) { p.chart(chart, err) }), err, foundIf(chart.IsTroubled()))
	}
	journey, err := runner.Tracker.Follow(ctx, scope, ref.Type, ref.ID)
	return cmp.Or(a.print(journey, func(p *page) { p.journey(journey) }), err, foundIf(journey.IsTroubled()))
}

func (a *app) explainPlan(ctx context.Context, id string) error {
	runner, _, err := a.connectPlans(ctx, report.ReadOnly)
	if err != nil {
		return err
	}
	explanations, err := runner.Renewer.Explain(ctx, id)
	if err != nil {
		return err
	}
	e := explanations[0]
	return cmp.Or(a.print(e, func(p *page) { p.explanation(e) }), verdict(report.Run{Problems: e.Problems}))
}

func (p *page) explanation(e duevents.Explanation) {
	tag := "lacks the scheduling tag"
	if e.Tagged {
		tag = "has the scheduling tag"
	}
	rows := [][]string{{e.Plan, e.Status, tag}}
	for _, sub := range e.Subscriptions {
		rows = append(rows, []string{sub.Resource, sub.Status, "ends " + cmp.Or(sub.Time, "never")})
	}
	if task := e.NextTask; task != nil {
		due := "the next Task, due " + cmp.Or(task.Time, "at no set time")
		rows = append(rows, []string{task.Resource, task.Status, due})
	}
	p.table("", rows)
	if e.NextTask == nil {
		p.line("No Task is waiting.")
	}
	p.problems(e.Problems)
}

// chart says that there is nothing only if it is whole.
func (p *page) chart(c deliveries.Chart, errChart error) {
	if errChart != nil && len(c.Plans)+len(c.Requests)+len(c.Items) == 0 {
		return
	}
	p.painted(color.Bold, "%s has %s", c.Patient, report.Count(len(c.Plans), "plan"))
	for _, e := range c.Plans {
		p.explanation(e)
	}
	var requests [][]string
	for _, r := range c.Requests {
		requests = append(requests, []string{r.Resource, r.Status, report.Time(r.Written)})
	}
	p.section("Requests of the last seven days", requests)
	p.section("Missed or unhandled", itemRows(c.Items))
	p.line("")
	switch {
	case errChart != nil:
		p.line("This is not complete.")
	case c.Unchecked != "":
		p.line("Not checked: %s.", c.Unchecked)
	case len(c.Items) == 0:
		p.line("%s in the last seven days. Nothing of theirs is in an open gap, or unhandled.",
			report.Count(len(c.Requests), "request"))
	}
	p.nextForItems(c.Items)
}

func (p *page) journey(j deliveries.Journey) {
	for _, leg := range j.Legs {
		when := "at an unknown time"
		if !leg.Written.IsZero() {
			when = report.Time(leg.Written)
		}
		p.line("%s version %s, %s: %s", j.Resource, leg.Version, when, cmp.Or(leg.Status, "no status"))
		var rows [][]string
		for _, route := range leg.Routes {
			rows = append(rows, routeRow(route))
		}
		p.table("  ", rows)
		if len(rows) == 0 {
			p.line("  It matched no declared Subscription.")
		}
	}
	for _, item := range j.Items {
		p.painted(color.FgRed, "! %s (%s): %s", item.Receiver.Name, item.Verdict, item.Why)
	}
	p.nextForItems(j.Items)
}

func routeRow(route deliveries.Route) []string {
	matched := "may have matched"
	if route.Certain {
		matched = "matched"
	}
	switch {
	case route.Gap != nil:
		return []string{route.Name, matched, "in a gap: " + route.Gap.String()}
	case route.Watched:
		return []string{route.Name, matched, "working: it had no gap then"}
	}
	return []string{route.Name, matched, "not known whether it was working then"}
}

func (p *page) nextForItems(items []deliveries.Item) {
	var names []string
	for _, item := range items {
		if item.IsOpen() && !slices.Contains(names, item.Receiver.Name) {
			names = append(names, item.Receiver.Name)
			p.line("    next: operator missed %s", item.Receiver.Name)
		}
	}
}
