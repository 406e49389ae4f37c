package admin

import (
	_ "embed"
	"fmt"
	"html/template"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
)

//go:embed page.html
var pageHTML string

func parsePage() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"ago": status.Ago, "time": report.Time, "count": report.Count,
		"view": status.DescribeView, "coverage": status.DescribeCoverage, "queue": status.DescribeQueue,
		"otherQueues": otherQueues, "charts": charts,
		"first": func(n int, problems []report.Problem) []report.Problem { return problems[:min(n, len(problems))] },
		"queueBox": func(s status.Status, name string) map[string]any {
			main, poison := findQueue(s, name), findQueue(s, name+input.PoisonSuffix)
			bad := main != nil && s.Troubled(main.Subject()) || poison != nil && s.Troubled(poison.Subject())
			return map[string]any{"Name": name, "Main": main, "Poison": poison, "Bad": bad}
		},
	}).Parse(pageHTML))
}

func findQueue(s status.Status, name string) *report.Queue {
	if i := slices.IndexFunc(s.Queues, func(q report.Queue) bool { return q.Name == name }); i >= 0 {
		return &s.Queues[i]
	}
	return nil
}

// otherQueues names the main queues that no Subscription delivers to.
func otherQueues(s status.Status) (names []string) {
	for _, q := range s.Queues {
		if !q.Poison &&
			!slices.ContainsFunc(s.Subscriptions, func(sub report.Subscription) bool { return sub.Queue == q.Name }) {
			names = append(names, q.Name)
		}
	}
	return names
}

// A chart's bars stand in a box of this height, each this wide.
const chartHeight, barPitch = 40, 5

type chart struct {
	Title, Peak string
	Bars        []bar
}

type bar struct {
	X, Y, Height float64
	Label        string
	report.Point
}

func charts(s status.Status) []chart {
	draw := func(title, job string, value func(report.Point) float64) chart {
		i := slices.IndexFunc(s.Jobs, func(j status.Job) bool { return j.Name == job })
		points := slices.DeleteFunc(
			slices.Clone(s.History),
			func(p report.Point) bool { return i < 0 || p.Job != s.Jobs[i].Key },
		)
		peak := 0.001
		for _, p := range points {
			peak = max(peak, value(p))
		}
		rounded := func(seconds float64) time.Duration { return report.Seconds(seconds).Round(time.Millisecond) }
		c := chart{Title: title, Peak: rounded(peak).String()}
		for i, p := range points {
			height := max(1, value(p)/peak*chartHeight)
			c.Bars = append(
				c.Bars,
				bar{
					float64(i * barPitch),
					chartHeight - height,
					height,
					fmt.Sprintf("%s: %s", report.Time(p.Started), rounded(value(p))),
					p,
				},
			)
		}
		return c
	}
	return slices.DeleteFunc([]chart{
		draw("Subscription passes", report.JobReconcile, func(p report.Point) float64 { return p.Seconds }),
		draw("Sweeps", report.JobSweep, func(p report.Point) float64 { return p.Seconds }),
		draw("Lag at each sweep", report.JobSweep, func(p report.Point) float64 { return p.LagSeconds }),
	}, func(c chart) bool { return len(c.Bars) == 0 })
}
