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

func TestACommentInJSONIsNamedAsTheCause(t *testing.T) {
	const cause = ": JSON has no comments: remove this one, or put its text in a description"
	for text, want := range map[string]string{
		"// first\n{}": "f:1" + cause,
		"{\n\"url\": \"http://a\", // it's \"b\n}": "f:2" + cause,
		"{\n\n/* a\nb */ \"a\": 1}":                "f:3" + cause,
		`{"url": "http://a/*b*/"}`:                 "",
		"{url: http://a}":                          "",
	} {
		if got := message(Parse("f", []byte(text)).Err()); got != want {
			t.Errorf("%s: got %q", text, got)
		}
	}
}
