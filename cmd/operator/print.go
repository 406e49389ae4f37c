package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/fatih/color"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
)

// page is text for people. Every line is made safe for a terminal, whatever went into it.
type page struct{ bytes.Buffer }

func (p *page) line(format string, args ...any) {
	p.WriteString(report.Line(fmt.Sprintf(format, args...)) + "\n")
}

func (p *page) painted(paint color.Attribute, format string, args ...any) {
	p.WriteString(color.New(paint).Sprint(report.Line(fmt.Sprintf(format, args...))) + "\n")
}

func (p *page) table(indent string, rows [][]string) {
	var aligned bytes.Buffer
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = report.Line(row[i])
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush() // It writes to memory.
	for line := range strings.Lines(aligned.String()) {
		p.line("%s%s", indent, strings.TrimRight(line, " \n"))
	}
}

func (p *page) problems(problems []report.Problem) {
	for _, problem := range problems {
		detail := problem.Detail + status.IfOld(problem.Evidence)
		p.painted(color.FgRed, "! %s (%s): %s", problem.Subject, problem.Kind, detail)
		p.line("    next: %s", problem.Next)
	}
}

// others lists the live Subscriptions that nothing declares.
func (p *page) others(others *report.Others) {
	for _, line := range others.Lines() {
		p.line("? not declared: %s", line)
	}
}

func symbol(action report.Action) (string, color.Attribute) {
	switch action {
	case report.Create, report.Subscribe, report.Load:
		return "+", color.FgGreen
	case report.Delete, report.Stop:
		return "-", color.FgRed
	default:
		return "~", color.FgYellow
	}
}

func (p *page) changes(changes []report.Change) {
	for _, change := range changes {
		mark, paint := symbol(change.Action)
		p.painted(paint, "%s %s", mark, heading(change))
		for _, detail := range details(change) {
			p.line("    %s", detail)
		}
	}
}

func heading(change report.Change) string {
	text := string(change.Action) + " " + change.Subject.String()
	if change.Resource != "" && change.Resource != change.Subject.Name {
		text += " (" + change.Resource + ")"
	}
	return text
}

// details describes a change by field, and its criteria by parameter.
func details(change report.Change) (lines []string) {
	transition := func(f report.Field) string {
		switch change.Action {
		case report.Delete:
			return f.Name + ": " + f.Before
		case report.Create:
			return f.Name + ": " + f.After
		}
		return f.Name + ": " + cmp.Or(f.Before, "(none)") + " -> " + cmp.Or(f.After, "(none)")
	}
	for _, field := range change.Fields {
		if len(field.Parameters) == 0 {
			lines = append(lines, transition(field))
			continue
		}
		lines = append(lines, field.Name+":")
		for _, parameter := range field.Parameters {
			lines = append(lines, "  "+transition(parameter))
		}
	}
	if m := change.Matches; m != nil {
		count := func(n *int) string {
			if n == nil {
				return "unknown"
			}
			return strconv.Itoa(*n)
		}
		matches := report.Field{Name: "resources that match", Before: count(m.Before), After: count(m.After)}
		lines = append(lines, transition(matches))
	}
	return append(lines, change.Notes...)
}

// print writes a result to stdout: as JSON, or as the text that describe makes of it.
func (a *app) print(result any, describe func(*page)) error {
	for _, prepare := range a.beforePrinting {
		prepare()
	}
	if a.output == "json" {
		encoder := json.NewEncoder(a.stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(result)
	}
	var p page
	describe(&p)
	_, err := p.WriteTo(a.stdout)
	return err
}

// note tells the person something that is not part of the result.
func (a *app) note(format string, args ...any) {
	fmt.Fprintln(a.stderr, report.Line(fmt.Sprintf(format, args...)))
}

// finish prints a run's changes, then what summarize adds, then its problems, and returns its verdict.
func (a *app) finish(run report.Run, summarize func(*page)) error {
	err := a.print(run, func(p *page) {
		p.changes(run.Changes)
		summarize(p)
		p.problems(run.Problems)
	})
	return cmp.Or(err, verdict(run))
}

// verdict turns a run into an exit code.
func verdict(run report.Run) error {
	failsTheJob := func(p report.Problem) bool { return p.Kind.Severity() == report.FailsTheJob }
	switch {
	case run.Error != "":
		return errors.New(run.Error)
	case slices.ContainsFunc(run.Problems, failsTheJob):
		return errors.New("some of the declared criteria are refused")
	case len(run.Problems) > 0 || run.DryRun && len(run.Changes) > 0:
		return errFound
	}
	return nil
}

func subscriptionRows(subs []report.Subscription) (rows [][]string) {
	for _, s := range subs {
		row := []string{s.Name, s.Status, "", "-> " + cmp.Or(s.Queue, s.Endpoint)}
		if s.ID != "" && s.Name != "Subscription/"+s.ID {
			row[2] = "Subscription/" + s.ID
		}
		if s.SecretsUnchecked {
			row[3] += " (its secrets are not checked)"
		}
		row[3] += status.IfOld(s.Evidence)
		rows = append(rows, row)
	}
	return rows
}

func foundIf(found bool) error {
	if found {
		return errFound
	}
	return nil
}
