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
	if len(name) < 3 || len(name+PoisonSuffix) > 63 || !queuePattern.MatchString(name) ||
		strings.HasSuffix(name, PoisonSuffix) {
		return fmt.Errorf(
			"%q is not a queue name: use 3 to 56 lower-case letters, digits and single inner dashes, not ending in %s",
			name,
			PoisonSuffix,
		)
	}
	return nil
}
