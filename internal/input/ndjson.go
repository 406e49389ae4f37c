package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
)

// MaxLine bounds a line of NDJSON. It is the size of the largest reply that is taken from a FHIR server.
const MaxLine = 32 << 20

// Line is a line of NDJSON that is not blank.
type Line struct {
	File   string
	Number int
	// Text has no space around it, and is valid until the next line is read.
	Text []byte
}

// Wrap puts the line's place before an error.
func (l Line) Wrap(err error) error { return fmt.Errorf("%s:%d: %w", l.File, l.Number, err) }

// NDJSON reads one line at a time, so that its memory does not depend on the size of the input. An error names the
// file and the line, and is the last thing yielded. A line that an error cut short is not yielded.
func NDJSON(name string, r io.Reader) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		scanner := bufio.NewScanner(Text(r))
		scanner.Buffer(make([]byte, 256<<10), MaxLine)
		scanner.Split(splitLines())
		line := Line{File: name, Number: 1}
		for ; scanner.Scan() && scanner.Err() == nil; line.Number++ {
			line.Text = bytes.TrimSpace(scanner.Bytes())
			if len(line.Text) > 0 && !yield(line, nil) {
				return
			}
		}
		switch err := scanner.Err(); {
		case errors.Is(err, bufio.ErrTooLong):
			yield(Line{}, line.Wrap(errors.New("the line is longer than the limit of 32 MiB")))
		case err != nil:
			yield(Line{}, fmt.Errorf("%s: at or after line %d: %w", name, line.Number, Explain(err)))
		}
	}
}

// splitLines is bufio.ScanLines in linear time. Text comes in small pieces, and ScanLines alone would search a long
// line from its start for each.
func splitLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}
