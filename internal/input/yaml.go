package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Limits of a YAML or JSON document, counted with its aliases expanded.
const (
	maxDepth = 64
	maxNodes = 200_000
)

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
	if line, found := jsonComment(text); found {
		f.Errorf(&yaml.Node{Line: line}, "JSON has no comments: remove this one, or put its text in a description")
		return f
	}
	decoder := yaml.NewDecoder(bytes.NewReader(yamlFromJSON(text)))
	budget := maxNodes
	for {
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

// suspects are hard to see in an editor, or were pasted along, and the parser's errors do not name them.
var suspects = []struct {
	pattern *regexp.Regexp
	cause   string
}{
	{regexp.MustCompile(`(?m)^\t`), "is indented with a tab, where YAML needs spaces"},
	{regexp.MustCompile("\u00a0"), "has a no-break space"},
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence"},
	{regexp.MustCompile(`: \[\*\]`), "needs quotes around [*]"},
	{regexp.MustCompile(`(\[|[ :]\{)[^"'\n]*\$\{`), "needs quotes around a value with ${...}, within [ ] or { }"},
}

// likelyCause names the first of the suspects that the text holds, with its line.
func likelyCause(text []byte) string {
	for _, suspect := range suspects {
		if at := suspect.pattern.FindIndex(text); at != nil {
			return fmt.Sprintf(" (line %d %s)", bytes.Count(text[:at[0]], []byte("\n"))+1, suspect.cause)
		}
	}
	return ""
}

// expand replaces aliases in place, and takes each value that it meets from the budget.
func expand(n *yaml.Node, depth int, budget *int) error {
	*budget--
	if *budget < 0 {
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
