package input

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func readLines(r io.Reader) []string {
	var got []string
	for line, err := range NDJSON("f", r) {
		if err != nil {
			got = append(got, err.Error())
		} else {
			got = append(got, fmt.Sprintf("%s %d %.8s", line.File, line.Number, line.Text))
		}
	}
	return got
}

func TestNDJSON(t *testing.T) {
	for _, c := range []struct {
		name, text string
		want       []string
	}{
		{"empty", "", nil},
		{"no last newline", "a\nb", []string{"f 1 a", "f 2 b"}},
		{"blank lines count", "\n a \r\n\t\r\nb\n\n", []string{"f 2 a", "f 4 b"}},
		{"UTF-16", "\xff\xfea\x00\n\x00b\x00", []string{"f 1 a", "f 2 b"}},
		{"Latin-1", "caf\xe9 noir\n", []string{"f: at or after line 1: the text is not UTF-8: save it as UTF-8"}},
	} {
		for _, r := range []io.Reader{strings.NewReader(c.text), iotest.OneByteReader(strings.NewReader(c.text))} {
			if got := readLines(r); !slices.Equal(got, c.want) {
				t.Errorf("%s, from a %T: got %q", c.name, r, got)
			}
		}
	}
}

func TestALineThatAnErrorCutShortIsNotYielded(t *testing.T) {
	got := readLines(io.MultiReader(strings.NewReader("whole\nhal"), iotest.ErrReader(io.ErrClosedPipe)))
	if want := []string{"f 1 whole", "f: at or after line 2: " + io.ErrClosedPipe.Error()}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestALineHasALimit(t *testing.T) {
	got := readLines(strings.NewReader(strings.Repeat("a", 1<<20) + "\n" + strings.Repeat("b", MaxLine+1)))
	if want := []string{"f 1 aaaaaaaa", "f:2: the line is longer than the limit of 32 MiB"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestReadingStopsWithItsCaller(t *testing.T) {
	calls := 0
	NDJSON("f", strings.NewReader("a\nb\n"))(func(Line, error) bool {
		calls++
		return false
	})
	if calls != 1 {
		t.Errorf("%d lines were yielded", calls)
	}
}
