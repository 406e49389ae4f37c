package input

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func message(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func TestReadFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	largest := strings.Repeat("a", MaxFile)
	for _, c := range []struct{ name, stored, want, err string }{
		{name: "empty"},
		{name: "UTF-8", stored: "é\r\n", want: "é\r\n"},
		{name: "UTF-8 with a mark", stored: "\xef\xbb\xbfé", want: "é"},
		{name: "UTF-16LE", stored: "\xff\xfea\x00\xe9\x00", want: "aé"},
		{name: "UTF-16BE", stored: "\xfe\xff\x00a\x00\xe9", want: "aé"},
		{name: "Latin-1", stored: "caf\xe9 noir", err: path + ": the text is not UTF-8: save it as UTF-8"},
		{name: "at the limit", stored: largest, want: largest},
		{name: "past it", stored: largest + "a", err: path + ": the file is larger than the limit of 1 MiB"},
	} {
		write(t, path, c.stored)
		if got, err := ReadFile(path); string(got) != c.want || message(err) != c.err {
			t.Errorf("%s: got %.20q, %v", c.name, got, err)
		}
	}
}

func TestAMissingFileIsNamed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "absent")
	if _, err := ReadFile(path); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(message(err), path) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAnEncodingErrorIsExplained(t *testing.T) {
	if _, err := io.ReadAll(Text(strings.NewReader("abc\xff"))); !IsNotText(err) {
		t.Errorf("got %v", err)
	}
	if err := Explain(io.ErrClosedPipe); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}
