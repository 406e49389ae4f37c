package input

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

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
				fields[key] = value
				seen[key] = true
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
