package projection

import (
	"testing"
)

func TestParseRef(t *testing.T) {
	ref, err := ParseRef(" Patient/123\n")
	equal(t, err, nil)
	equal(t, ref.String(), "Patient/123")
	for _, text := range []string{"", "Patient", "Patient/", "patient/1", "Nobody/1", "Patient/1/_history/2"} {
		if ref, err := ParseRef(text); err == nil {
			t.Errorf("%q was read as %v", text, ref)
		}
	}
}
