package input

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestEmptyDocumentsAreLeftOut(t *testing.T) {
	f := Parse("f", []byte("# only a comment\n---\na\n---\n---\nnull\n---\nb\n"))
	var got []string
	for _, document := range f.Documents {
		got = append(got, fmt.Sprint(document.Line, document.Value))
	}
	if f.Err() != nil || !slices.Equal(got, []string{"3a", "8b"}) {
		t.Errorf("got %q, %v", got, f.Err())
	}
}

func TestAFileThatCannotBeParsedHasNoDocuments(t *testing.T) {
	manyAliases := "a0: &a0 x\n"
	for i := range 6 {
		manyAliases += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10))
	}
	for _, c := range []struct{ text, want string }{
		{"a\x00:\x00", "f: the text holds NUL bytes, as UTF-16 without a byte order mark does: save it as UTF-8"},
		{"a: 1\n---\nb: [", "did not find expected node content"},
		{"a:\n\tb: 1", "(line 2 is indented with a tab, where YAML needs spaces)"},
		{"a: 1\nb:\u00a02\nc: 3", "(line 2 has a no-break space)"},
		{"```yaml\na: 1\n```", "(line 1 is a Markdown fence)"},
		{"a: 1\nb: [*]", "(line 2 needs quotes around [*])"},
		{strings.Repeat("[", 70) + strings.Repeat("]", 70), "f: line 1: nesting is deeper than the limit of 64 levels"},
		{"&a [*a]", "f: line 1: nesting is deeper than the limit of 64 levels"},
		{manyAliases, "f: with its aliases expanded, the file has more than the limit of 200000 values"},
	} {
		f := Parse("f", []byte(c.text))
		if len(f.Documents) > 0 || len(f.Errors) != 1 || !strings.HasSuffix(message(f.Err()), c.want) {
			t.Errorf("%.30q: got %d documents and %v, want %s", c.text, len(f.Documents), f.Err(), c.want)
		}
	}
}

func TestTheSameFileGetsTheSameAdvice(t *testing.T) {
	for range 50 {
		err := Parse("f", []byte("```\na:\n\tb:\u00a0[*]")).Err()
		if !strings.HasSuffix(message(err), "(line 3 is indented with a tab, where YAML needs spaces)") {
			t.Fatalf("got %v", err)
		}
	}
}
