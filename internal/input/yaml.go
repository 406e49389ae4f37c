package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits of a YAML or JSON document, counted with its aliases expanded.
const (
	maxDepth = 64
	maxNodes = 200_000
)

// Error is a mistake at a line of a file.
type Error struct {
	File    string `json:"file"`
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
}

func (e Error) Error() string {
	if e.Line == 0 {
		return e.File + ": " + e.Message
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Message)
}

// Errors is every mistake that was found.
type Errors []Error

func (e Errors) Error() string {
	lines := make([]string, len(e))
	for i, err := range e {
		lines[i] = err.Error()
	}
	return strings.Join(lines, "\n")
}

// File walks the documents of one YAML or JSON file and collects its mistakes, each with its line.
type File struct {
	Name      string
	Documents []*yaml.Node
	Errors    Errors
}

// Parse reads every document that is not empty, with aliases replaced by what they stand for.
func Parse(name string, text []byte) *File {
	f := &File{Name: name}
	if bytes.IndexByte(text, 0) >= 0 {
		f.Errorf(nil, "the text holds NUL bytes, as UTF-16 without a byte order mark does: save it as UTF-8")
		return f
	}
	decoder := yaml.NewDecoder(bytes.NewReader(yamlFromJSON(text)))
	for budget := maxNodes; ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return f
		}
		if err == nil {
			err = expand(&document, 0, &budget)
		}
		if err != nil {
			f.Documents = nil
			f.Errorf(nil, "%s%s", strings.TrimPrefix(err.Error(), "yaml: "), likelyCause(text))
			return f
		}
		if root := document.Content[0]; !isNull(root) {
			f.Documents = append(f.Documents, root)
		}
	}
}

// likelyCause names what is hard to see in an editor, or was pasted along, and that the parser's errors do not name.
func likelyCause(text []byte) string {
	for pattern, cause := range map[string]string{"\n\t": "is indented with a tab, where YAML needs spaces", "\u00a0": "has a no-break space", "\n```": "is a Markdown fence", ": [*]": "needs quotes around [*]"} {
		if before, _, found := bytes.Cut(append([]byte("\n"), text...), []byte(pattern)); found {
			return fmt.Sprintf(" (line %d %s)", bytes.Count(before, []byte("\n"))+strings.Count(pattern, "\n"), cause)
		}
	}
	return ""
}

func expand(n *yaml.Node, depth int, budget *int) error {
	if *budget--; *budget < 0 {
		return fmt.Errorf("with its aliases expanded, the file has more than the limit of %d values", maxNodes)
	}
	if depth > maxDepth {
		return fmt.Errorf("line %d: nesting is deeper than the limit of %d levels", n.Line, maxDepth)
	}
	for i, child := range n.Content {
		if child.Kind == yaml.AliasNode {
			n.Content[i] = child.Alias
		}
		if err := expand(n.Content[i], depth+1, budget); err != nil {
			return err
		}
	}
	return nil
}

func isNull(n *yaml.Node) bool { return n == nil || n.Tag == "!!null" }

// Errorf records a mistake at a node.
func (f *File) Errorf(at *yaml.Node, format string, args ...any) {
	err := Error{File: f.Name, Message: fmt.Sprintf(format, args...)}
	if at != nil {
		err.Line = at.Line
	}
	f.Errors = append(f.Errors, err)
}

// Err returns the mistakes, or nil.
func (f *File) Err() error {
	if len(f.Errors) == 0 {
		return nil
	}
	return f.Errors
}

// Fields returns a mapping's values by key, leaving out nulls. If keys are given, any other is a mistake.
func (f *File) Fields(n *yaml.Node, what string, keys ...string) map[string]*yaml.Node {
	fields := map[string]*yaml.Node{}
	if isNull(n) {
		return fields
	}
	if n.Kind != yaml.MappingNode {
		f.Errorf(n, "%s must be a mapping of keys to values", what)
		return fields
	}
	var merged []*yaml.Node
	seen := map[string]bool{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := pair[0], pair[1]
		switch {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case seen[key.Value]:
			f.Errorf(key, "the key %q appears twice in %s", key.Value, what)
		case len(keys) > 0 && !slices.Contains(keys, key.Value):
			f.Errorf(key, "unknown key %q in %s: the keys are %s", key.Value, what, strings.Join(keys, ", "))
		case !isNull(value):
			fields[key.Value] = value
		}
		seen[key.Value] = true
	}
	for _, base := range merged {
		for key, value := range f.Fields(base, what, keys...) {
			if !seen[key] {
				fields[key], seen[key] = value, true
			}
		}
	}
	return fields
}

// List returns a sequence's items.
func (f *File) List(n *yaml.Node, what string) []*yaml.Node {
	if n == nil {
		return nil
	}
	if n.Kind != yaml.SequenceNode {
		f.Errorf(n, "%s must be a list", what)
		return nil
	}
	return n.Content
}

// String returns a scalar as it was typed, without the space around it. 010 stays "010".
func (f *File) String(n *yaml.Node, what string) string {
	if isNull(n) {
		return ""
	}
	if n.Kind != yaml.ScalarNode {
		f.Errorf(n, "%s must be a single value", what)
	}
	return strings.TrimSpace(n.Value)
}

// Bool returns a flag, which is false when absent.
func (f *File) Bool(n *yaml.Node, what string) bool {
	var value bool
	if n != nil && n.Decode(&value) != nil {
		f.Errorf(n, "%s must be true or false, without quotes", what)
	}
	return value
}
