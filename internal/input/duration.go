package input

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var durationPattern = regexp.MustCompile(`^(?:(\d{1,4})d)?((?:[\d.]+[a-zµ]+)*)$`)

// Duration parses "90s", "5m", "30d" or "1d12h". A bare number is refused, because its unit would be a guess.
func Duration(text string) (time.Duration, error) {
	parts := durationPattern.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil || parts[0] == "" {
		return 0, notADuration(text)
	}
	days, _ := strconv.Atoi(parts[1]) // No days are 0.
	rest, err := time.ParseDuration(cmp.Or(parts[2], "0s"))
	total := time.Duration(days)*24*time.Hour + rest
	if overflowed := total < 0; err != nil || overflowed {
		return 0, notADuration(text)
	}
	return total, nil
}

func notADuration(text string) error {
	return fmt.Errorf("%q is not a duration: write a number and a unit, such as 20s, 5m, 12h or 30d", text)
}
