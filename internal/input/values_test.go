package input

import (
	"compress/gzip"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func readValues(r io.Reader) []string {
	var got []string
	for value, err := range jsonValues("f", r, 2<<20) {
		if err != nil {
			got = append(got, err.Error())
		} else {
			got = append(got, fmt.Sprintf("%s %d %.8s", value.File, value.Line, value.Text))
		}
	}
	return got
}

func zipped(text string) string {
	var out strings.Builder
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func TestJSONValues(t *testing.T) {
	for _, c := range []struct {
		name, text string
		want       []string
	}{
		{"empty", "", nil},
		{"no last newline", "a\nb", []string{"f 1 a", "f 2 b"}},
		{"blank lines count", "\n a \r\n\t\r\nb\n\n", []string{"f 2 a", "f 4 b"}},
		{"a first line that ends an inner object", "{\"a\":{}\n}", []string{"f 1 {\"a\":{}\n"}},
		{"one byte", "a", []string{"f 1 a"}},
		{"pretty", "{\n \"}\\\"\": [\n{}\n]}\n\n[\n]", []string{"f 1 {\n \"}\\\"\"", "f 6 [\n]"}},
		{"a line cut in a string", "{\"a\n{}\n", []string{`f 1 {"a`, "f 2 {}"}},
		{"gzip", zipped("a\nb\n"), []string{"f 1 a", "f 2 b"}},
		{"gzip that is cut short", zipped("a")[:5], []string{"f: unexpected EOF"}},
		{"UTF-16", "\xff\xfea\x00\n\x00b\x00", []string{"f 1 a", "f 2 b"}},
		{"Latin-1", "caf\xe9 noir\n", []string{"f: at or after line 1: the text is not UTF-8: save it as UTF-8"}},
	} {
		for _, r := range []io.Reader{strings.NewReader(c.text), iotest.OneByteReader(strings.NewReader(c.text))} {
			if got := readValues(r); !slices.Equal(got, c.want) {
				t.Errorf("%s, from a %T: got %q", c.name, r, got)
			}
		}
	}
}

func TestAValueThatAnErrorCutShortIsNotYielded(t *testing.T) {
	got := readValues(io.MultiReader(strings.NewReader("whole\nhal"), iotest.ErrReader(io.ErrClosedPipe)))
	if want := []string{"f 1 whole", "f: at or after line 2: " + io.ErrClosedPipe.Error()}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAValueHasALimit(t *testing.T) {
	got := readValues(strings.NewReader(strings.Repeat("a", 1<<20) + "\n" + strings.Repeat("b", 2<<20+1)))
	want := []string{
		"f 1 aaaaaaaa",
		"f:2: the JSON that starts here is not closed within the limit of 2 MiB",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestReadingStopsWithItsCaller(t *testing.T) {
	calls := 0
	JSONValues("f", strings.NewReader("a\nb\n"))(func(Value, error) bool {
		calls++
		return false
	})
	if calls != 1 {
		t.Errorf("%d lines were yielded", calls)
	}
}
