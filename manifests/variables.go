package manifests

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/fhiroperator/fhir-operator/internal/input"
)

// Variables are the values of ${var:NAME}, by the name in upper case. None is a secret.
type Variables map[string]string

var (
	// variableUse also takes in what was plainly meant as one, so that no misspelling reaches the server as text.
	variableUse    = regexp.MustCompile(`(?i)\$\{\s*vars?[:.\s][^}]*\}?`)
	variableSyntax = regexp.MustCompile(`^\$\{var:(\w+)\}$`)
)

// fillIn puts the variables into a node's values, and reports whether it had any. That comes after parsing, so no value
// can change the shape of a document.
func (l *loader) fillIn(n *yaml.Node) (hadAny bool) {
	for _, child := range n.Content {
		hadAny = l.fillIn(child) || hadAny
	}
	if n.Kind != yaml.ScalarNode || !variableUse.MatchString(n.Value) {
		return hadAny
	}
	n.Value = variableUse.ReplaceAllStringFunc(n.Value, func(use string) string { return l.variable(n, use) })
	if n.Style == 0 { // Without quotes, it is a flag or a number if it would be when typed there.
		n.Tag = tagAsTyped(n.Value)
	}
	return true
}

// tagAsTyped takes anything but one plain flag or number for text.
func tagAsTyped(value string) string {
	var document yaml.Node
	if yaml.Unmarshal([]byte(value), &document) == nil && len(document.Content) == 1 {
		typed := document.Content[0]
		if typed.Value == value && slices.Contains([]string{"!!bool", "!!int", "!!float"}, typed.Tag) {
			return typed.Tag
		}
	}
	return "!!str"
}

// variable returns a use as it is, if it has no value.
func (l *loader) variable(at *yaml.Node, use string) string {
	match := variableSyntax.FindStringSubmatch(use)
	if match == nil {
		l.Errorf(at, "%s: a variable is written ${var:NAME}, with letters, digits and underscores", use)
		return use
	}
	name := strings.ToUpper(match[1])
	value, isSet := l.variables[name]
	if !isSet {
		l.Errorf(at, "%s is not set: give the setting var.%s, or OPERATOR_VAR_%s", use, match[1], name)
		return use
	}
	return value
}

// withoutSequels drops the mistakes that only follow from an unfilled variable on their line.
func withoutSequels(mistakes, unfilled input.Errors) input.Errors {
	return slices.DeleteFunc(mistakes, func(mistake input.Error) bool {
		return slices.ContainsFunc(unfilled, func(cause input.Error) bool {
			return cause.File == mistake.File && cause.Line == mistake.Line
		})
	})
}

// usesVariable is true, after fillIn, of a node in which one has stayed unfilled.
func usesVariable(n *yaml.Node) bool {
	return variableUse.MatchString(n.Value) || slices.ContainsFunc(n.Content, usesVariable)
}
