package view

import (
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/fhiroperator/fhir-operator/internal/fhirpath"
)

// place is where in a resource a selection starts.
type place struct {
	focus fhirpath.Focus
	// isResource says that no iteration has led away from the resource.
	isResource bool
}

func (c *compiler) selection(n *yaml.Node, at place) (*selection, object) {
	fields := c.fields(n, "select", "column", "select", "forEach", "forEachOrNull", "repeat", "unionAll")
	s := &selection{}
	definition := object{}
	iterate := func(how iteration, key string) {
		path := fields[key]
		if path == nil {
			return
		}
		if path.Tag != "!!str" {
			c.errorf(path, "%s needs a path, written as a string", key)
		}
		s.iteration = how
		s.paths = append(s.paths, c.path(path, key, at.focus).ForIteration())
		definition[key] = c.file.String(path, key)
	}
	iterate(forEach, "forEach")
	iterate(forEachOrNull, "forEachOrNull")
	repeated := c.file.List(fields["repeat"], "repeat")
	reached := c.reachedBy(repeated, at.focus)
	for _, path := range repeated {
		s.iteration = repeat
		s.paths = append(s.paths, c.path(path, "repeat", reached).ForIteration())
		definition.add("repeat", c.file.String(path, "repeat"))
	}
	if len(definition) > 1 {
		c.errorf(n, "a select may have only one of forEach, forEachOrNull and repeat")
	}
	if len(s.paths) > 0 {
		at = place{focus: s.paths[0].Focus()}
		for _, path := range s.paths {
			at.focus.Possible = at.focus.Possible.Or(path.Possible())
		}
	}
	for _, item := range c.file.List(fields["column"], "column") {
		col, columnDefinition := c.column(item, at)
		s.columns = append(s.columns, col)
		definition.add("column", columnDefinition)
	}
	c.nest(s, fields, definition, at)
	return s, definition
}

// reachedBy widens a focus to all that the paths of a repeat may lead to, since each of them is followed from there.
func (c *compiler) reachedBy(paths []*yaml.Node, focus fhirpath.Focus) fhirpath.Focus {
	scope := c.scope
	scope.Focus = focus
	for {
		before := scope.Focus.Possible
		for _, path := range paths {
			e, _ := fhirpath.Compile(path.Value, scope) // Its mistakes are reported when it is compiled for use.
			scope.Focus.Possible = scope.Focus.Possible.Or(e.Possible())
		}
		if scope.Focus.Possible.Equal(before) {
			return scope.Focus
		}
	}
}

// nest compiles the selects and the union under s, and works out the columns that s produces.
func (c *compiler) nest(s *selection, fields map[string]*yaml.Node, definition object, at place) {
	s.output = slices.Clone(s.columns)
	for _, n := range c.file.List(fields["select"], "select") {
		nested, nestedDefinition := c.selection(n, at)
		s.selects = append(s.selects, nested)
		s.output = append(s.output, nested.output...)
		definition.add("select", nestedDefinition)
	}
	var shared []column
	for i, n := range c.file.List(fields["unionAll"], "unionAll") {
		branch, branchDefinition := c.selection(n, at)
		s.union = append(s.union, branch)
		definition.add("unionAll", branchDefinition)
		if i == 0 {
			shared = slices.Clone(branch.output)
		}
		if !slices.EqualFunc(shared, branch.output, sameShape) {
			c.errorf(n, "every branch of unionAll must have the same columns in the same order")
			continue
		}
		for j, col := range branch.output {
			shared[j].merge(col)
		}
	}
	s.output = append(s.output, shared...)
}

func sameShape(a, b column) bool { return a.Name == b.Name && a.collection == b.collection }
