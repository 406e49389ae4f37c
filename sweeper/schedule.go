package sweeper

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// Schedule is a cron schedule on a zone's wall clock. Each tick comes once, also on the days when clocks change.
type Schedule struct {
	// ticks runs on wall-clock times that are labelled UTC, since cron itself skips and repeats local ones.
	ticks cron.Schedule
	zone  *time.Location
}

// ParseSchedule reads five cron fields.
func ParseSchedule(spec string, zone *time.Location) (Schedule, error) {
	if len(strings.Fields(spec)) != 5 || strings.Contains(spec, "TZ=") {
		const message = `%q is not five cron fields, such as "0 2 * * *"; the zone is the setting timezone`
		return Schedule{}, fmt.Errorf(message, spec)
	}
	ticks, err := cron.ParseStandard("TZ=UTC " + strings.Join(strings.Fields(spec), " "))
	if err != nil {
		return Schedule{}, err
	}
	if ticks.Next(time.Now()).IsZero() {
		return Schedule{}, fmt.Errorf("%q never comes", spec)
	}
	return Schedule{ticks, cmp.Or(zone, time.UTC)}, nil
}

func relabel(t time.Time, zone *time.Location) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), zone)
}

// Next returns the first tick after t.
func (s Schedule) Next(t time.Time) time.Time {
	// Starting early finds a tick whose wall-clock time has passed once and comes again, or was skipped.
	for wall := relabel(t.In(s.zone), time.UTC).Add(-2 * time.Hour); ; {
		wall = s.ticks.Next(wall)
		if tick := relabel(wall, s.zone); tick.After(t) || wall.IsZero() {
			return tick
		}
	}
}

// Last returns the latest tick that is not after t.
func (s Schedule) Last(t time.Time) time.Time {
	const longest = 9 * 366 * 24 * time.Hour // Between two 29ths of February.
	var last time.Time
	for back := time.Minute; last.IsZero() && back < 2*longest; back *= 2 {
		for tick := s.Next(t.Add(-back)); !tick.After(t) && tick.After(last); tick = s.Next(tick) {
			last = tick
		}
	}
	return last
}
