package input

import (
	"fmt"
	"testing"
	"time"
)

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0s":       0,
		"250ms":    250 * time.Millisecond,
		"7µs":      7 * time.Microsecond,
		"\t5m\r\n": 5 * time.Minute,
		"1.5h":     90 * time.Minute,
		"30d":      720 * time.Hour,
		"1d12h30m": 36*time.Hour + 30*time.Minute,
	} {
		if got, err := Duration(text); err != nil || got != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func TestWhatIsNotADuration(t *testing.T) {
	for _, text := range []string{
		"", " ", "0", "30", "-5m", "5 m", "5M", "1w", "d", "1.5d", "12h1d", "10000d", "9999d2562047h",
	} {
		want := fmt.Sprintf("%q is not a duration: write a number and a unit, such as 20s, 5m, 12h or 30d", text)
		if got, err := Duration(text); message(err) != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}
