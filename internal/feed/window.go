package feed

import (
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// Tick is the finest step of time that a search can name.
const Tick = time.Millisecond

// Beginning is before any resource was written.
func Beginning() time.Time { return time.Unix(0, 0) }

// End is after any resource will be written.
func End() time.Time { return time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC) }

// Onward is a window from a time to well beyond any that a clock which was fast may have given.
func Onward(from time.Time) Window { return Window{from, from.AddDate(100, 0, 0)} }

// Window is the times from From up to, and not including, To. Both are whole ticks.
type Window struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// Contains reports whether a time is in the window.
func (w Window) Contains(t time.Time) bool { return !t.Before(w.From) && t.Before(w.To) }

// Width is how long the window is.
func (w Window) Width() time.Duration { return w.To.Sub(w.From) }

// Without returns, in order, the parts of the window that none of the others covers.
func (w Window) Without(others []Window) (gaps []Window) {
	byStart := func(a, b Window) int { return a.From.Compare(b.From) }
	for _, other := range slices.SortedFunc(slices.Values(others), byStart) {
		if other.From.After(w.From) && other.From.Before(w.To) {
			gaps = append(gaps, Window{w.From, other.From})
		}
		if other.From.Before(w.To) && other.To.After(w.From) {
			w.From = other.To
		}
	}
	if w.Width() > 0 {
		gaps = append(gaps, w)
	}
	return gaps
}

func (w Window) halves() []Window {
	middle := w.From.Add(w.Width() / 2).Truncate(Tick)
	return []Window{{w.From, middle}, {middle, w.To}}
}

func (w Window) bounds() []string {
	return []string{"ge" + fhir.Instant(w.From), "lt" + fhir.Instant(w.To)}
}
