package admin

import (
	"cmp"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
)

// timeline draws recent problems from a time until now.
type timeline struct {
	From time.Time
	Rows []timelineRow
}

type timelineRow struct {
	report.Spell
	Lasted string
	// X and Width are in percent.
	X, Width float64
}

// newTimeline starts with the earliest spell, but no more than a day ago. It leaves the briefest visible.
func newTimeline(s status.Status) timeline {
	const shortestSpan, leastWidth = 10 * time.Minute, 1
	span := shortestSpan
	for _, spell := range s.Timeline {
		span = min(max(span, s.Time.Sub(spell.Since)), status.TimelineSpan)
	}
	t := timeline{From: s.Time.Add(-span)}
	place := func(at time.Time) float64 { return max(0, 100*at.Sub(t.From).Seconds()/span.Seconds()) }
	for _, spell := range s.Timeline {
		until := cmp.Or(spell.Until, s.Time)
		x := min(place(spell.Since), 100-leastWidth)
		t.Rows = append(t.Rows, timelineRow{
			Spell: spell, Lasted: report.Span(until.Sub(spell.Since)), X: x, Width: max(leastWidth, place(until)-x),
		})
	}
	return t
}
