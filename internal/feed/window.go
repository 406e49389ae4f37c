package feed

import (
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// Tick is the finest step of time that a search can name.
const Tick = time.Millisecond

// Beginning is before any resource was written.
func Beginning() time.Time { return time.Unix(0, 0) }

// Window is the times from From up to, and not including, To. Both are whole ticks.
type Window struct{ From, To time.Time }

// Contains reports whether a time is in the window.
func (w Window) Contains(t time.Time) bool { return !t.Before(w.From) && t.Before(w.To) }

// Width is how long the window is.
func (w Window) Width() time.Duration { return w.To.Sub(w.From) }

func (w Window) halves() []Window {
	middle := w.From.Add(w.Width() / 2).Truncate(Tick)
	return []Window{{w.From, middle}, {middle, w.To}}
}

func (w Window) bounds() []string {
	return []string{"ge" + fhir.Instant(w.From), "lt" + fhir.Instant(w.To)}
}
