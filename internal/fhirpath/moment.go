package fhirpath

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// The parts of a moment, from the coarsest.
const (
	year = iota
	month
	day
	hour
	minute
	second
	partCount
)

// moment is a date, dateTime or time, which may be partial.
type moment struct {
	parts [partCount]int
	// known counts the parts that are given. A time knows its date, which is arbitrary.
	known    int
	fraction string
	zone     string
}

// parseMoment reads a time if c is classTime, and otherwise a date or dateTime.
func parseMoment(text []byte, c class) (moment, bool) {
	m := moment{parts: [partCount]int{2000, 1, 1}}
	if c == classTime {
		m.known = hour
	}
	const separators = " --T::"
	for start := m.known; m.known < partCount && len(text) > 0; m.known++ {
		if m.known > start {
			if text[0] != separators[m.known] {
				break
			}
			text = text[1:]
		}
		width := 2
		if m.known == year {
			width = 4
		}
		if digits(text) != width {
			return m, false
		}
		m.parts[m.known] = 0
		for _, digit := range text[:width] {
			m.parts[m.known] = m.parts[m.known]*10 + int(digit-'0')
		}
		text = text[width:]
	}
	if m.known == partCount && len(text) > 1 && text[0] == '.' && digits(text[1:]) > 0 {
		end := 1 + digits(text[1:])
		m.fraction = string(text[1:end])
		text = text[end:]
	}
	m.zone = string(text)
	return m, m.hasFormOf(c) && m.exists()
}

// hasFormOf reports whether m has a first part, and a zone only where one may stand: after a dateTime's hour.
func (m moment) hasFormOf(c class) bool {
	hasHour := m.known > hour
	if c == classTime {
		return hasHour && m.zone == ""
	}
	if m.zone == "" {
		return m.known > year
	}
	_, validZone := m.offset()
	return hasHour && validZone
}

// exists reports whether the calendar and the clock have such a moment. A leap second is allowed.
func (m moment) exists() bool {
	p := m.parts
	validDate := p[year] > 0 && p[month] >= 1 && p[month] <= 12 && p[day] >= 1 && p[day] <= m.lastDay()
	return validDate && p[hour] < 24 && p[minute] < 60 && p[second] <= 60
}

func digits(text []byte) int {
	for i, c := range text {
		if c < '0' || c > '9' {
			return i
		}
	}
	return len(text)
}

func (m moment) lastDay() int {
	return time.Date(m.parts[year], time.Month(m.parts[month]+1), 0, 0, 0, 0, 0, time.UTC).Day()
}

func (m moment) offset() (seconds int, ok bool) {
	if m.zone == "" || m.zone == "Z" {
		return 0, m.zone == "Z"
	}
	t, err := time.Parse("-07:00", m.zone)
	_, seconds = t.Zone()
	return seconds, err == nil
}

func (m moment) utc() [partCount]int {
	p := m.parts
	offset, _ := m.offset()
	t := time.Date(p[year], time.Month(p[month]), p[day], p[hour], p[minute], p[second]-offset, 0, time.UTC)
	return [partCount]int{t.Year(), int(t.Month()), t.Day(), t.Hour(), t.Minute(), t.Second()}
}

// compare orders two moments. The order is unknown when they agree as far as the coarser one goes.
func (m moment) compare(other moment) (order int, known bool) {
	shared := min(m.known, other.known)
	a, b := m.parts, other.parts
	if shared > hour {
		a = m.utc()
		b = other.utc()
	}
	if order := slices.Compare(a[:shared], b[:shared]); order != 0 {
		return order, true
	}
	order = cmp.Compare(strings.TrimRight(m.fraction, "0"), strings.TrimRight(other.fraction, "0"))
	return order, m.known == other.known
}

// boundary writes the earliest or latest moment that m may stand for, to the millisecond.
func (m moment) boundary(c class, side edge) string {
	fill, zone := "000", "+14:00"
	if side == high {
		fill, zone = "999", "-12:00"
		for i := m.known; i < partCount; i++ {
			m.parts[i] = [partCount]int{0, 12, m.lastDay(), 23, 59, 59}[i]
		}
	}
	p := m.parts
	date := fmt.Sprintf("%04d-%02d-%02d", p[year], p[month], p[day])
	clock := fmt.Sprintf("%02d:%02d:%02d.%s", p[hour], p[minute], p[second], (m.fraction + fill)[:3])
	switch c {
	case classDate:
		return date
	case classTime:
		return clock
	default:
		return date + "T" + clock + cmp.Or(m.zone, zone)
	}
}
