package heartbeat

import (
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

const (
	// silentAfter is how many beats in a row must be lost.
	silentAfter = 2
	// clockSlack allows for a queue that gives its times in whole seconds.
	clockSlack = 2 * time.Second
)

// beat is one that was sent. Its times are the server's.
type beat struct {
	sent time.Time
	// arrived is zero while it is on its way.
	arrived time.Time
	// mayBeEarly says that its Subscription had only just been written. HAPI starts to match a little after it says
	// active, so the loss of such a beat shows nothing.
	mayBeEarly bool
}

// fate is what became of a beat.
type fate int

const (
	onItsWay fate = iota
	inTime
	late
	lost
)

// fate takes a beat to be late after three quarters of the time for which the server tries.
func (b beat) fate(now time.Time, giveUp time.Duration) fate {
	switch {
	case b.arrived.IsZero() && now.Sub(b.sent) < giveUp:
		return onItsWay
	case b.arrived.IsZero():
		return lost
	case b.arrived.Sub(b.sent) >= giveUp*3/4:
		return late
	}
	return inTime
}

// beats are those that have not been judged, oldest first.
type beats []beat

func (b beats) awaited() (count int) {
	for _, one := range b {
		if one.arrived.IsZero() {
			count++
		}
	}
	return count
}

// overdue returns when the first few that a run has left on their way were sent.
func (b beats) overdue() (sent []time.Time) {
	for _, one := range b {
		if one.arrived.IsZero() && !one.mayBeEarly && len(sent) < 2*silentAfter {
			sent = append(sent, one.sent)
		}
	}
	return sent
}

// arrive gives a message to the latest beat that it can be. All beats look alike, and given to the earliest, each
// message would stand in for the one before it, so that a lost beat would never show.
func (b beats) arrive(at time.Time) {
	for _, slack := range []time.Duration{0, clockSlack} {
		for i, one := range slices.Backward(b) {
			if one.arrived.IsZero() && !one.sent.After(at.Add(slack)) {
				b[i].arrived = slices.MaxFunc([]time.Time{at, one.sent}, time.Time.Compare)
				return
			}
		}
	}
}

// Witness is told, in order, what the beats show. Its times are the server's.
type Witness interface {
	// Silent says that messages may have been lost since a time.
	Silent(since time.Time)
	// Heard says that they arrived again at a time, or that nothing is known from then on.
	Heard(at time.Time)
}

// judge takes the beats whose fate is known off the front, and notes what they show.
func (m *Monitor) judge(now time.Time) {
	for len(m.beats) > 0 {
		b := m.beats[0]
		switch f := b.fate(now, m.GiveUp); {
		case f == onItsWay:
			return
		case f == inTime:
			m.known = report.Heartbeat{
				State:   report.PathDelivers,
				Proven:  b.sent,
				Seconds: b.arrived.Sub(b.sent).Seconds(),
			}
			m.Witness.Heard(b.arrived)
		case !b.mayBeEarly:
			m.doubt(b, f)
		}
		m.beats = m.beats[1:]
	}
}

func (m *Monitor) doubt(b beat, f fate) {
	since := m.known.Proven
	if since.IsZero() {
		since = b.sent.Add(-m.GiveUp)
	}
	m.Witness.Silent(since)
	m.known.State, m.known.Why = report.PathInDoubt, ""
	if f == late {
		m.known.Lost = 0
		return
	}
	m.known.Lost++
	hasArrivedSince := m.beats.awaited() < len(m.beats)
	if m.known.Lost >= silentAfter && !hasArrivedSince {
		m.known.State = report.PathSilent
	}
}
