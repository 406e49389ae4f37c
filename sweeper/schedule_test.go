package sweeper

import (
	"testing"
	"time"
	_ "time/tzdata"
)

// step is short within two days of a clock change.
func step(now time.Time) time.Duration {
	const near = 48 * time.Hour
	_, before := now.Add(-near).Zone()
	_, after := now.Add(near).Zone()
	if before != after {
		return 20 * time.Minute
	}
	return 7 * time.Hour
}

func TestADailyTickComesOnceADayAcrossClockChanges(t *testing.T) {
	for _, name := range []string{"Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "UTC"} {
		zone, _ := time.LoadLocation(name)
		for _, spec := range []string{"0 2 * * *", "30 1 * * *"} {
			s, err := ParseSchedule(spec, zone)
			if err != nil {
				t.Fatal(err)
			}
			days, ticks := map[string]bool{}, map[int64]bool{}
			for now := time.Date(2027, 1, 1, 4, 0, 0, 0, zone); now.Year() == 2027; now = now.Add(step(now)) {
				last := s.Last(now)
				if last.After(now) || !s.Next(last).Equal(s.Next(now)) || !s.Next(now).After(now) {
					t.Fatalf("%s at %v: last %v, next %v", name, now, last, s.Next(now))
				}
				days[last.Format(time.DateOnly)], ticks[last.Unix()] = true, true
			}
			if len(days) != 365 || len(ticks) != 365 {
				t.Errorf("%s, %s: %d ticks on %d days", name, spec, len(ticks), len(days))
			}
		}
	}
}
