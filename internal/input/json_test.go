package input

import (
	"strings"
	"testing"
)

func TestValidJSON(t *testing.T) {
	for _, c := range []struct {
		name, text string
		want       bool
	}{
		{"object", `{"a":[1,null]}`, true},
		{"empty", "", false},
		{"cut", `{"a":`, false},
		{"two values", `{} {}`, false},
		{"wide", "[" + strings.Repeat("{},", 100_001) + "{}]", true},
		{"deep", strings.Repeat("[", 100_001) + strings.Repeat("]", 100_001), false},
	} {
		if got := ValidJSON(c.text); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}

func TestJSONThatIsNotYAMLKeepsItsValuesAndLines(t *testing.T) {
	f := Parse("f", []byte("{\n\t\"url\": \"a\\/b\",\n\t\"face\": \"\\ud83d\\ude00\\t\"\n}"))
	if err := f.Err(); err != nil {
		t.Fatal(err)
	}
	fields := f.Fields(f.Documents[0], "it")
	if url := fields["url"]; url.Value != "a/b" || url.Line != 2 {
		t.Errorf("got %q at line %d", url.Value, url.Line)
	}
	if face := fields["face"]; face.Value != "😀\t" || face.Line != 3 {
		t.Errorf("got %q at line %d", face.Value, face.Line)
	}
}
