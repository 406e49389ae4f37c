package view

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fhiroperator/fhir-operator/internal/fhirpath"
)

func (c *compiler) selection(n *yaml.Node, focus *fhirpath.Type) (*selection, object) {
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
		s.paths = append(s.paths, c.path(path, key, focus).ForIteration())
		definition[key] = c.file.String(path, key)
	}
	iterate(forEach, "forEach")
	iterate(forEachOrNull, "forEachOrNull")
	for _, path := range c.file.List(fields["repeat"], "repeat") {
		s.iteration = repeat
		s.paths = append(s.paths, c.path(path, "repeat", focus).ForIteration())
		definition.add("repeat", c.file.String(path, "repeat"))
	}
	if len(definition) > 1 {
		c.errorf(n, "a select may have only one of forEach, forEachOrNull and repeat")
	}
	if len(s.paths) > 0 {
		focus = s.paths[0].Type
	}
	for _, item := range c.file.List(fields["column"], "column") {
		col, columnDefinition := c.column(item, focus)
		s.columns = append(s.columns, col)
		definition.add("column", columnDefinition)
	}
	c.nest(s, fields, definition, focus)
	return s, definition
}

// nest compiles the selects and the union under s, and works out the columns that s produces.
func (c *compiler) nest(s *selection, fields map[string]*yaml.Node, definition object, focus *fhirpath.Type) {
	s.output = slices.Clone(s.columns)
	for _, n := range c.file.List(fields["select"], "select") {
		nested, nestedDefinition := c.selection(n, focus)
		s.selects = append(s.selects, nested)
		s.output = append(s.output, nested.output...)
		definition.add("select", nestedDefinition)
	}
	var shared []column
	for i, n := range c.file.List(fields["unionAll"], "unionAll") {
		branch, branchDefinition := c.selection(n, focus)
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
			shared[j].SQLType = widen(shared[j].SQLType, col.SQLType)
		}
	}
	s.output = append(s.output, shared...)
}

func sameShape(a, b column) bool { return a.Name == b.Name && a.collection == b.collection }

func (c *compiler) column(n *yaml.Node, focus *fhirpath.Type) (column, object) {
	fields := c.fields(n, "column", "name", "path", "type", "collection", "tag", "tags")
	name := c.file.String(fields["name"], "name")
	source := c.file.String(fields["path"], "path")
	if !ValidName(name) {
		c.errorf(n, "column %q: a name is a letter followed by letters, digits and underscores", name)
	}
	col := column{
		Column:     Column{Name: name, Line: n.Line},
		key:        `,"` + name + `":`,
		path:       c.path(cmp.Or(fields["path"], n), "column "+name, focus),
		collection: c.file.Bool(fields["collection"], "collection"),
		isRowIndex: source == "%rowIndex",
	}
	typeName := strings.TrimPrefix(c.file.String(fields["type"], "type"), "http://hl7.org/fhir/StructureDefinition/")
	col.typ = col.path.Type
	if typeName != "" {
		col.typ = fhirpath.TypeNamed(typeName)
		if col.typ == nil {
			c.errorf(fields["type"], "column %s: %q is not a FHIR R4 type", name, typeName)
		}
	}
	col.SQLType = sqlType(col.typ)
	definition := object{"name": name, "path": source, "type": typeName, "collection": col.collection}
	for _, item := range c.file.List(cmp.Or(fields["tag"], fields["tags"]), "tag") {
		tag := c.fields(item, "tag", "name", "value")
		if c.file.String(tag["name"], "name") != "ansi/type" {
			continue
		}
		hint := c.file.String(tag["value"], "value")
		hinted, allowed := hintedType(hint)
		if !allowed {
			c.errorf(item, "column %s: the ansi/type %q is not supported", name, hint)
		}
		col.SQLType = hinted
		definition.add("tag", object{"name": "ansi/type", "value": hint})
	}
	if col.collection {
		col.SQLType += "[]"
	}
	return col, definition
}

// columnsOf lists a view's columns, and checks their names and their number.
func (c *compiler) columnsOf(root *selection, document *yaml.Node) []Column {
	var columns []Column
	seen := map[string]bool{}
	for _, col := range root.output {
		if seen[col.Name] {
			c.errorf(&yaml.Node{Line: col.Line}, "column %s is defined twice", col.Name)
		}
		seen[col.Name] = true
		columns = append(columns, col.Column)
	}
	if len(columns) == 0 || len(columns) > maxColumns {
		c.errorf(document, "select must define from 1 to %d columns", maxColumns)
	}
	return columns
}
