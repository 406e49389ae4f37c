package view

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fhiroperator/fhir-operator/internal/fhirpath"
	"github.com/fhiroperator/fhir-operator/internal/input"
)

const maxColumns = 1000

var namePattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`)

// ValidName reports whether a view or a column may have this name.
func ValidName(name string) bool { return namePattern.MatchString(name) }

// Compile reads a file that holds one ViewDefinition, as JSON or YAML.
func Compile(name string, text []byte) (*View, error) {
	file := input.Parse(name, text)
	if file.Err() == nil && len(file.Documents) != 1 {
		file.Errorf(nil, "the file must hold one ViewDefinition, but holds %d documents", len(file.Documents))
	}
	if file.Err() != nil {
		return nil, file.Err()
	}
	v := CompileDocument(file, file.Documents[0])
	return v, file.Err()
}

// CompileDocument compiles one document and records its mistakes in file. The view is usable only without any.
func CompileDocument(file *input.File, document *yaml.Node) *View {
	fields := file.Fields(document, "a ViewDefinition")
	v := &View{Name: file.String(fields["name"], "name"), Resource: file.String(fields["resource"], "resource")}
	c := compiler{File: file, prefix: strings.TrimSpace("view "+v.Name) + ": "}
	if kind := file.String(
		fields["resourceType"],
		"resourceType",
	); kind != "" &&
		!strings.HasSuffix(kind, "ViewDefinition") {
		c.errorf(fields["resourceType"], "resourceType is %q, not ViewDefinition", kind)
	}
	if v.Name != "" && !ValidName(v.Name) {
		c.errorf(fields["name"], "a name is a letter followed by letters, digits and underscores")
	}
	if !fhirpath.IsResource(v.Resource) {
		c.errorf(
			cmp.Or(fields["resource"], document),
			"resource must be a FHIR R4 resource type, such as Observation, not %q",
			v.Resource,
		)
	}
	// Metadata is free-form, but a near miss of a key that shapes the rows would silently change them.
	for key, value := range fields {
		if meant := strings.TrimSuffix(
			strings.ToLower(strings.TrimSpace(key)),
			"s",
		); meant != key &&
			slices.Contains([]string{"where", "select", "constant"}, meant) {
			c.errorf(value, "unknown key %q: did you mean %q?", key, meant)
		} else if slices.Contains(
			[]string{"column", "forEach", "forEachOrNull", "repeat", "unionAll"},
			key,
		) {
			c.errorf(value, "%s belongs inside an item of select", key)
		}
	}

	resource := fhirpath.TypeNamed(v.Resource)
	c.scope = fhirpath.Scope{Resource: resource, Constants: map[string]fhirpath.Value{}}
	definition := object{"name": v.Name, "resource": v.Resource}
	for _, n := range file.List(fields["constant"], "constant") {
		definition.add("constant", c.constant(n))
	}
	for _, n := range file.List(fields["where"], "where") {
		clause := c.fields(n, "where", "path")
		e := c.path(cmp.Or(clause["path"], n), "where", resource)
		if e.Type != nil && !e.Type.Is("boolean") {
			c.errorf(n, "where: the path gives a %s, not a boolean", e.Type.Name)
		}
		v.where = append(v.where, e)
		definition.add("where", object{"path": file.String(clause["path"], "path")})
	}
	v.root = &selection{}
	c.nest(v.root, fields, definition, resource)
	c.finish(v, document)
	v.Definition, _ = json.Marshal(definition) // It holds only strings, booleans, maps and slices.
	return v
}

// object is part of a view's Definition.
type object map[string]any

func (o object) add(key string, item any) {
	list, _ := o[key].([]any)
	o[key] = append(list, item)
}

type compiler struct {
	*input.File
	prefix string
	scope  fhirpath.Scope
}

func (c *compiler) errorf(at *yaml.Node, format string, args ...any) {
	c.Errorf(at, "%s%s", c.prefix, fmt.Sprintf(format, args...))
}

// fields reads a part of a view, which like any FHIR element may carry an id and extensions.
func (c *compiler) fields(n *yaml.Node, what string, keys ...string) map[string]*yaml.Node {
	return c.Fields(n, what, append(keys, "description", "id", "extension")...)
}

func (c *compiler) path(n *yaml.Node, what string, focus *fhirpath.Type) fhirpath.Expression {
	if n.Kind != yaml.ScalarNode {
		c.errorf(n, "%s needs a path, written as a string", what)
		return fhirpath.Expression{}
	}
	scope := c.scope
	scope.Focus = focus
	e, err := fhirpath.Compile(c.String(n, what), scope)
	if err != nil {
		c.errorf(n, "%s: %v", what, err)
	}
	return e
}

func (c *compiler) constant(n *yaml.Node) object {
	fields := c.Fields(n, "constant")
	name := c.String(fields["name"], "name")
	definition := object{"name": name}
	if _, repeated := c.scope.Constants[name]; repeated || name == "" {
		c.errorf(n, "constant %q: each constant needs a name of its own", name)
	}
	for key, value := range fields {
		if typeName, ok := strings.CutPrefix(key, "value"); ok {
			text := value.Value
			if typeName != "String" {
				text = c.String(value, key)
			}
			v, err := fhirpath.Primitive(fhirpath.TypeNamed(typeName), text)
			if err != nil || value.Kind != yaml.ScalarNode {
				c.errorf(value, "constant %s: %s is not a valid primitive value", name, key)
			}
			c.scope.Constants[name], definition[key] = v, text
		}
	}
	if len(definition) != 2 {
		c.errorf(n, "constant %s needs exactly one value, such as valueString", name)
	}
	return definition
}

func (c *compiler) selection(n *yaml.Node, focus *fhirpath.Type) (*selection, object) {
	fields := c.fields(n, "select", "column", "select", "forEach", "forEachOrNull", "repeat", "unionAll")
	s, definition := &selection{orNull: fields["forEachOrNull"] != nil, repeat: fields["repeat"] != nil}, object{}
	for _, key := range []string{"forEach", "forEachOrNull"} {
		if path := fields[key]; path != nil {
			if path.Tag != "!!str" {
				c.errorf(path, "%s needs a path, written as a string", key)
			}
			s.each, definition[key] = append(s.each, c.path(path, key, focus).ForIteration()), c.String(path, key)
		}
	}
	for _, path := range c.List(fields["repeat"], "repeat") {
		s.each = append(s.each, c.path(path, "repeat", focus).ForIteration())
		definition.add("repeat", c.String(path, "repeat"))
	}
	if len(definition) > 1 {
		c.errorf(n, "a select may have only one of forEach, forEachOrNull and repeat")
	}
	if len(s.each) > 0 {
		focus = s.each[0].Type
	}
	for _, item := range c.List(fields["column"], "column") {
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
	for _, n := range c.List(fields["select"], "select") {
		nested, nestedDefinition := c.selection(n, focus)
		s.selects, s.output = append(s.selects, nested), append(s.output, nested.output...)
		definition.add("select", nestedDefinition)
	}
	var shared []column
	for i, n := range c.List(fields["unionAll"], "unionAll") {
		branch, branchDefinition := c.selection(n, focus)
		s.union = append(s.union, branch)
		definition.add("unionAll", branchDefinition)
		if i == 0 {
			shared = slices.Clone(branch.output)
		}
		if !slices.EqualFunc(
			shared,
			branch.output,
			func(a, b column) bool { return a.Name == b.Name && a.collection == b.collection },
		) {
			c.errorf(n, "every branch of unionAll must have the same columns in the same order")
			continue
		}
		for j, col := range branch.output {
			shared[j].SQLType = widen(shared[j].SQLType, col.SQLType)
		}
	}
	s.output = append(s.output, shared...)
}

func (c *compiler) column(n *yaml.Node, focus *fhirpath.Type) (column, object) {
	fields := c.fields(n, "column", "name", "path", "type", "collection", "tag", "tags")
	name, source := c.String(fields["name"], "name"), c.String(fields["path"], "path")
	if !ValidName(name) {
		c.errorf(n, "column %q: a name is a letter followed by letters, digits and underscores", name)
	}
	col := column{
		Column:     Column{Name: name, Line: n.Line},
		key:        `,"` + name + `":`,
		path:       c.path(cmp.Or(fields["path"], n), "column "+name, focus),
		collection: c.Bool(fields["collection"], "collection"),
		isRowIndex: source == "%rowIndex",
	}
	typeName := strings.TrimPrefix(c.String(fields["type"], "type"), "http://hl7.org/fhir/StructureDefinition/")
	if col.typ = col.path.Type; typeName != "" {
		if col.typ = fhirpath.TypeNamed(typeName); col.typ == nil {
			c.errorf(fields["type"], "column %s: %q is not a FHIR R4 type", name, typeName)
		}
	}
	col.SQLType = sqlType(col.typ)
	definition := object{"name": name, "path": source, "type": typeName, "collection": col.collection}
	for _, item := range c.List(cmp.Or(fields["tag"], fields["tags"]), "tag") {
		if tag := c.fields(item, "tag", "name", "value"); c.String(tag["name"], "name") == "ansi/type" {
			hint := c.String(tag["value"], "value")
			if col.SQLType = hintedType(hint); col.SQLType == "" {
				c.errorf(item, "column %s: the ansi/type %q is not supported", name, hint)
			}
			definition.add("tag", object{"name": "ansi/type", "value": hint})
		}
	}
	if col.collection {
		col.SQLType += "[]"
	}
	return col, definition
}

func (c *compiler) finish(v *View, document *yaml.Node) {
	seen := map[string]bool{}
	for _, col := range v.root.output {
		if seen[col.Name] {
			c.errorf(&yaml.Node{Line: col.Line}, "column %s is defined twice", col.Name)
		}
		seen[col.Name] = true
		v.Columns = append(v.Columns, col.Column)
	}
	if len(v.Columns) == 0 || len(v.Columns) > maxColumns {
		c.errorf(document, "select must define from 1 to %d columns", maxColumns)
	}
}
