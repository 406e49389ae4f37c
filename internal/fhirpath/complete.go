package fhirpath

import (
	"fmt"
	"strings"
	"time"
)

// The methods here complete a date or time that may be partial, as SQL's types need it. They are not ok for a value
// that is no such thing.

// AsDate returns the first day that the value stands for. A dateTime has the date that it is written with.
func (v Value) AsDate() (Value, bool) {
	m, ok := parseMoment(v.Text(), classDateTime)
	return str(m.wallClock().Format(time.DateOnly)), ok && v.class().textual()
}

// AsTime returns a time, or a dateTime's time as it is written.
func (v Value) AsTime() (Value, bool) {
	m, ok := parseMoment(v.Text(), classTime)
	if !ok {
		m, ok = parseMoment(v.Text(), classDateTime)
	}
	return str(m.clockText()), ok && m.known > hour && v.class().textual()
}

// AsWallClock returns the first moment that the value stands for, as it is written and without its zone.
func (v Value) AsWallClock() (Value, bool) {
	m, ok := parseMoment(v.Text(), classDateTime)
	return str(m.wallClockText()), ok && v.class().textual()
}

// AsInstant returns the first instant that the value stands for. One without a zone of its own is in the given one.
func (v Value) AsInstant(zone *time.Location) (Value, bool) {
	m, ok := parseMoment(v.Text(), classDateTime)
	offset, hasOwn := m.offset()
	if !hasOwn {
		offset = firstOffset(m.wallClock(), zone)
	}
	const widestOffset = 16*60*60 - 1 // It is PostgreSQL's, and more than any place has had.
	ok = ok && v.class().textual() && max(offset, -offset) <= widestOffset
	if !hasOwn {
		text := time.Time{}.In(time.FixedZone("", offset)).Format("Z07:00:00")
		m.zone = strings.TrimSuffix(text, ":00")
	}
	return str(m.wallClockText() + m.zone), ok
}

// firstOffset returns the offset from UTC at which a zone's clocks first reach a time. They may skip it, or show it
// twice.
func firstOffset(wallClock time.Time, zone *time.Location) int {
	offsetAt := func(t time.Time) int {
		_, offset := t.In(zone).Zone()
		return offset
	}
	holds := func(offset int) bool { return offsetAt(wallClock.Add(-time.Duration(offset)*time.Second)) == offset }
	before := offsetAt(wallClock.AddDate(0, 0, -1))
	after := offsetAt(wallClock.AddDate(0, 0, 1))
	if holds(after) && !holds(before) {
		return after
	}
	return before
}

// wallClock returns the moment's first second, as if it were in UTC. A leap second counts as the one before it.
func (m moment) wallClock() time.Time {
	p := m.parts
	return time.Date(p[year], time.Month(p[month]), p[day], p[hour], p[minute], min(p[second], 59), 0, time.UTC)
}

func (m moment) wallClockText() string {
	return m.wallClock().Format(time.DateOnly) + "T" + m.clockText()
}

// clockText keeps nanoseconds, and no fraction of a leap second, which PostgreSQL would refuse.
func (m moment) clockText() string {
	p := m.parts
	text := fmt.Sprintf("%02d:%02d:%02d", p[hour], p[minute], p[second])
	if m.fraction == "" || p[second] == 60 {
		return text
	}
	return fmt.Sprintf("%s.%.9s", text, m.fraction)
}
