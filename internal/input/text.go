// Package input reads files, durations and secrets as people write them. Every file that the operator reads
// passes through here, so a byte order mark or UTF-16 gives the same result as plain UTF-8, and any other
// encoding is an error rather than mangled text.
package input

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxFile is the size of the largest file that is read whole. It is also all that a ConfigMap holds.
const MaxFile = 1 << 20

// Text decodes r to UTF-8.
func Text(r io.Reader) io.Reader {
	return transform.NewReader(r, transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator))
}

// IsNotText reports whether an error of a Text reader is about the encoding.
func IsNotText(err error) bool { return errors.Is(err, encoding.ErrInvalidUTF8) }

// Explain turns an error of a Text reader into advice.
func Explain(err error) error {
	if IsNotText(err) {
		return errors.New("the text is not UTF-8: save it as UTF-8")
	}
	return err
}

// ReadFile returns a file's text. Its errors name the file.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(Text(f), MaxFile+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, Explain(err))
	}
	if len(text) > MaxFile {
		return nil, fmt.Errorf("%s: the file is larger than the limit of 1 MiB", path)
	}
	return text, nil
}
