package input

import (
	"fmt"
	"strings"
	"testing"
)

func TestQueueNames(t *testing.T) {
	for _, name := range []string{"abc", "cr-events-2", "poison-pen", strings.Repeat("a", 56)} {
		if err := CheckQueueName(name); err != nil {
			t.Error(err)
		}
	}
	const refusal = "%q is not a queue name: " +
		"use 3 to 56 lower-case letters, digits and single inner dashes, not ending in -poison"
	for _, name := range []string{"", "ab", "Abc", "a_b", "-ab", "ab-", "a--b", "a-poison", strings.Repeat("a", 57)} {
		if err := CheckQueueName(name); message(err) != fmt.Sprintf(refusal, name) {
			t.Errorf("%q: got %v", name, err)
		}
	}
}
