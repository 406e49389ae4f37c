// Package expect has the comparisons that tests share. It imports nothing of the project, so any package's own tests
// can use it.
package expect

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// Equal fails the test unless two values are equal, and says whether they are. An empty slice or map equals nil.
func Equal(t testing.TB, got, want any, options ...cmp.Option) bool {
	t.Helper()
	diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmp.Options(options))
	if diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
	return diff == ""
}

// Contains fails the test unless a text has every part, and says whether it has.
func Contains(t testing.TB, text string, parts ...string) bool {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
			return false
		}
	}
	return true
}
