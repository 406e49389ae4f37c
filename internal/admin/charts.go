package admin

import (
	"fmt"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
)

// A chart's bars stand in a box of this height, each this wide.
const chartHeight, barPitch = 40, 5

type chart struct {
	Title, Peak string
	Bars        []bar
}

type bar struct {
	X, Y, Height float64
	Label        string
	Run          report.Point
}

// charts leaves out those of jobs that have not run.
func charts(s status.Status) []chart {
	took := func(p report.Point) float64 { return p.Seconds }
	lag := func(p report.Point) float64 { return p.LagSeconds }
	sweeps := runsOf(s, report.JobSweep)
	all := []chart{
		draw("Subscription passes", runsOf(s, report.JobReconcile), took),
		draw("Sweeps", sweeps, took),
		draw("Lag at each sweep", sweeps, lag),
	}
	return slices.DeleteFunc(all, func(c chart) bool { return len(c.Bars) == 0 })
}

func runsOf(s status.Status, job string) []report.Point {
	i := slices.IndexFunc(s.Jobs, func(j status.Job) bool { return j.Name == job })
	if i < 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.History), func(p report.Point) bool { return p.Job != s.Jobs[i].Key })
}

// draw scales the bars to the highest, and leaves the lowest visible.
func draw(title string, runs []report.Point, seconds func(report.Point) float64) chart {
	peak := 0.001
	for _, run := range runs {
		peak = max(peak, seconds(run))
	}
	c := chart{Title: title, Peak: rounded(peak).String()}
	for i, run := range runs {
		height := max(1, seconds(run)/peak*chartHeight)
		c.Bars = append(c.Bars, bar{
			X:      float64(i * barPitch),
			Y:      chartHeight - height,
			Height: height,
			Label:  fmt.Sprintf("%s, %s", rounded(seconds(run)), status.Ago(run.Started)),
			Run:    run,
		})
	}
	return c
}

func rounded(seconds float64) time.Duration { return report.Seconds(seconds).Round(time.Millisecond) }
