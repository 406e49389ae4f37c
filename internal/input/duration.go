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
	if parts := durationPattern.FindStringSubmatch(strings.TrimSpace(text)); parts != nil && parts[0] != "" {
		days, _ := strconv.Atoi(parts[1])
		rest, err := time.ParseDuration(cmp.Or(parts[2], "0s"))
		if total := time.Duration(days)*24*time.Hour + rest; err == nil && total >= 0 {
			return total, nil
		}
	}
	return 0, fmt.Errorf("%q is not a duration: write a number and a unit, such as 20s, 5m, 12h or 30d", text)
}
