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

func parseMoment(text []byte, timeOnly bool) (moment, bool) {
	m := moment{parts: [partCount]int{2000, 1, 1}}
	if timeOnly {
		m.known = hour
	}
	const separators = " --T::"
	for first := m.known; m.known < partCount && len(text) > 0; m.known++ {
		if m.known > first {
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
		for _, c := range text[:width] {
			m.parts[m.known] = m.parts[m.known]*10 + int(c-'0')
		}
		text = text[width:]
	}
	if m.known == partCount && len(text) > 1 && text[0] == '.' && digits(text[1:]) > 0 {
		end := 1 + digits(text[1:])
		m.fraction, text = string(text[1:end]), text[end:]
	}
	m.zone = string(text)
	_, zoned := m.offset()
	p := m.parts
	return m, m.known > year && (!timeOnly || m.known > hour) &&
		(m.zone == "" || zoned && m.known > hour && !timeOnly) &&
		p[year] > 0 && p[month] >= 1 && p[month] <= 12 && p[day] >= 1 && p[day] <= m.lastDay() &&
		p[hour] < 24 && p[minute] < 60 && p[second] <= 60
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
		a, b = m.utc(), other.utc()
	}
	if order = slices.Compare(a[:shared], b[:shared]); order != 0 {
		return order, true
	}
	return cmp.Compare(
		strings.TrimRight(m.fraction, "0"),
		strings.TrimRight(other.fraction, "0"),
	), m.known == other.known
}

// boundary writes the earliest or latest moment that m may stand for, to the millisecond.
func (m moment) boundary(c class, high bool) string {
	fill, zone := "000", "+14:00"
	if high {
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
