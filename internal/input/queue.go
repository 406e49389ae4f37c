package input

import (
	"fmt"
	"regexp"
	"strings"
)

// PoisonSuffix names the twin of a main queue that holds the messages that were set aside.
const PoisonSuffix = "-poison"

var queuePattern = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)

// CheckQueueName checks the name of a main queue against Azure's rules, leaving room for its poison twin.
func CheckQueueName(name string) error {
	fits := len(name) >= 3 && len(name+PoisonSuffix) <= 63
	if !fits || !queuePattern.MatchString(name) || strings.HasSuffix(name, PoisonSuffix) {
		const rule = "use 3 to 56 lower-case letters, digits and single inner dashes"
		return fmt.Errorf("%q is not a queue name: %s, not ending in %s", name, rule, PoisonSuffix)
	}
	return nil
}
