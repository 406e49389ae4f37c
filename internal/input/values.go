package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/klauspost/compress/gzip"
)

// maxValueSize bounds one JSON value in a file, such as a saved Bundle.
const maxValueSize = 256 << 20

// Value is one of the JSON values in a file. It has not been checked.
type Value struct {
	File string
	// Line is where it starts.
	Line int
	// Text has no space around it, and is valid until the next value is read.
	Text []byte
}

// Wrap puts the value's place before an error.
func (v Value) Wrap(err error) error { return fmt.Errorf("%s:%d: %w", v.File, v.Line, err) }

// JSONValues reads NDJSON or pretty-printed JSON, which may be gzipped, one value at a time, so that its memory does
// not depend on their number. An error names the file and the line, and is the last thing yielded. A value that an
// error cut short is not yielded.
func JSONValues(name string, r io.Reader) iter.Seq2[Value, error] {
	return jsonValues(name, r, maxValueSize)
}

func jsonValues(name string, r io.Reader, maxSize int) iter.Seq2[Value, error] {
	return func(yield func(Value, error) bool) {
		r, err := unzipped(r)
		if err != nil {
			yield(Value{}, fmt.Errorf("%s: %w", name, err))
			return
		}
		scanner := bufio.NewScanner(Text(r))
		scanner.Buffer(make([]byte, min(256<<10, maxSize)), maxSize)
		scanner.Split(new(splitter).split)
		value := Value{File: name, Line: 1}
		for scanner.Scan() && scanner.Err() == nil {
			value.Text = bytes.TrimSpace(scanner.Bytes())
			if len(value.Text) > 0 && !yield(value, nil) {
				return
			}
			value.Line += bytes.Count(scanner.Bytes(), []byte("\n"))
		}
		switch err := scanner.Err(); {
		case errors.Is(err, bufio.ErrTooLong):
			const text = "the JSON that starts here is not closed within the limit of %d MiB"
			yield(Value{}, value.Wrap(fmt.Errorf(text, maxSize>>20)))
		case err != nil:
			yield(Value{}, fmt.Errorf("%s: at or after line %d: %w", name, value.Line, Explain(err)))
		}
	}
}

func unzipped(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	start, err := buffered.Peek(2)
	switch {
	case string(start) == "\x1f\x8b":
		return gzip.NewReader(buffered)
	case errors.Is(err, io.EOF):
		return bytes.NewReader(start), nil
	}
	return buffered, err
}

// splitter ends a value with the first line that leaves no bracket open. It looks at each byte once, although text
// comes in small pieces.
type splitter struct {
	// lineStart is the length of the value's whole lines, and searched that of all that has been seen.
	lineStart, searched int
	depth               int
}

func (s *splitter) split(data []byte, atEOF bool) (advance int, token []byte, err error) {
	for {
		length := bytes.IndexByte(data[s.searched:], '\n')
		if length < 0 {
			break
		}
		end := s.searched + length + 1
		if s.closes(bytes.TrimSpace(data[s.lineStart:end])) {
			*s = splitter{}
			return end, data[:end], nil
		}
		s.lineStart = end
		s.searched = end
	}
	s.searched = len(data)
	if !atEOF || len(data) == 0 {
		return 0, nil, nil
	}
	*s = splitter{}
	return len(data), data, nil
}

// closes takes a first line in braces that pair off for a whole value, which spares NDJSON the slow count.
func (s *splitter) closes(line []byte) bool {
	opening, closing := []byte("{"), []byte("}")
	isInBraces := bytes.HasPrefix(line, opening) && bytes.HasSuffix(line, closing)
	if s.depth == 0 && isInBraces && bytes.Count(line, opening) == bytes.Count(line, closing) {
		return true
	}
	inString := false
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			i++
		case inString:
		case c == '{' || c == '[':
			s.depth++
		case c == '}' || c == ']':
			s.depth--
		}
	}
	return s.depth <= 0 || inString // No string goes on in the next line, so the value is broken here.
}
