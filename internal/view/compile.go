package view

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/fhiroperator/fhir-operator/internal/fhirpath"
	"github.com/fhiroperator/fhir-operator/internal/input"
)

const maxColumns = 1000

var namePattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`)

// ValidName reports whether a view or a column may have this name.
func ValidName(name string) bool { return namePattern.MatchString(name) }

var notInAName = regexp.MustCompile(`[^A-Za-z0-9_]+`)

// nameRule says why a name is not valid, and how it could be spelt.
func nameRule(name string) string {
	const rule = "a name is a letter followed by letters, digits and underscores"
	if respelt := notInAName.ReplaceAllString(name, "_"); ValidName(respelt) {
		return rule + ": write " + respelt
	}
	return rule
}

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
	resource := fhirpath.TypeNamed(v.Resource)
	c := compiler{
		file:     file,
		resource: v.Resource,
		prefix:   strings.TrimSpace("view "+v.Name) + ": ",
		scope:    fhirpath.Scope{Resource: resource, Constants: map[string]fhirpath.Value{}},
	}
	c.checkHeading(v, document, fields)
	c.checkStrayKeys(fields)

	definition := object{"name": v.Name, "resource": v.Resource}
	for _, n := range file.List(fields["constant"], "constant") {
		definition.add("constant", c.constant(n))
	}
	for _, n := range file.List(fields["where"], "where") {
		test, testDefinition := c.where(n)
		v.where = append(v.where, test)
		definition.add("where", testDefinition)
	}
	v.root = &selection{}
	c.nest(v.root, fields, definition, place{focus: fhirpath.FocusOn(resource), isResource: true})
	v.Columns = c.columnsOf(v.root, document)
	v.Flaws = c.flaws
	v.hash = sha256.Sum256(definition.encoded())
	for _, tagged := range c.indexTags {
		tagged.column.add("tag", tagged.tag)
	}
	v.Definition = definition.encoded()
	return v
}

// object is part of a view's Definition.
type object map[string]any

func (o object) add(key string, item any) {
	list, _ := o[key].([]any)
	o[key] = append(list, item)
}

func (o object) encoded() []byte {
	text, _ := json.Marshal(o) // It holds only strings, booleans, maps and slices.
	return text
}

// columnTag is a tag with the definition of its column.
type columnTag struct{ column, tag object }

type compiler struct {
	file *input.File
	// prefix names the view in each mistake.
	prefix   string
	resource string
	scope    fhirpath.Scope
	flaws    input.Errors
	// indexTags join the definition once its hash has been taken.
	indexTags []columnTag
}

func (c *compiler) errorf(at *yaml.Node, format string, args ...any) {
	c.file.Errorf(at, "%s%s", c.prefix, fmt.Sprintf(format, args...))
}

// fields reads a part of a view, which like any FHIR element may carry an id and extensions.
func (c *compiler) fields(n *yaml.Node, what string, keys ...string) map[string]*yaml.Node {
	return c.file.Fields(n, what, append(keys, "description", "id", "extension")...)
}

func (c *compiler) path(n *yaml.Node, what string, focus fhirpath.Focus) fhirpath.Expression {
	if n.Kind != yaml.ScalarNode {
		c.errorf(n, "%s needs a path, written as a string", what)
		return fhirpath.Expression{}
	}
	scope := c.scope
	scope.Focus = focus
	e, err := fhirpath.Compile(c.file.String(n, what), scope)
	if err != nil {
		c.errorf(n, "%s: %v", what, err)
	}
	for _, misspelt := range e.Misspelt {
		message := fmt.Sprintf("%s%s: %v", c.prefix, what, misspelt)
		c.flaws = append(c.flaws, input.Error{File: c.file.Name, Line: n.Line, Message: message})
	}
	return e
}

func (c *compiler) checkHeading(v *View, document *yaml.Node, fields map[string]*yaml.Node) {
	kind := c.file.String(fields["resourceType"], "resourceType")
	if kind != "" && !strings.HasSuffix(kind, "ViewDefinition") {
		c.errorf(fields["resourceType"], "resourceType is %q, not ViewDefinition", kind)
	}
	if v.Name != "" && !ValidName(v.Name) {
		c.errorf(fields["name"], "%s", nameRule(v.Name))
	}
	at := cmp.Or(fields["resource"], document)
	switch spelt, isKnown := fhirpath.ResourceSpelt(v.Resource); {
	case isKnown && spelt != v.Resource:
		c.errorf(at, "the case of a resource type counts: write %s, not %s", spelt, v.Resource)
	case !isKnown:
		c.errorf(at, "resource must be a FHIR R4 resource type, such as Observation, not %q", v.Resource)
	}
}

// checkStrayKeys refuses a near miss of a key that shapes the rows. Metadata is free-form, so it would be taken for
// that, and silently change them.
func (c *compiler) checkStrayKeys(fields map[string]*yaml.Node) {
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		value := fields[key]
		meant := strings.TrimSuffix(strings.ToLower(strings.TrimSpace(key)), "s")
		switch {
		case meant != key && slices.Contains([]string{"where", "select", "constant"}, meant):
			c.errorf(value, "unknown key %q: did you mean %q?", key, meant)
		case slices.Contains([]string{"column", "forEach", "forEachOrNull", "repeat", "unionAll"}, key):
			c.errorf(value, "%s belongs inside an item of select", key)
		}
	}
}

func (c *compiler) where(n *yaml.Node) (fhirpath.Expression, object) {
	fields := c.fields(n, "where", "path")
	test := c.path(cmp.Or(fields["path"], n), "where", fhirpath.FocusOn(c.scope.Resource))
	if test.Type != nil && !test.Type.Is("boolean") {
		c.errorf(n, "where: the path gives a %s, not a boolean", test.Type.Name)
	}
	return test, object{"path": c.file.String(fields["path"], "path")}
}

func (c *compiler) constant(n *yaml.Node) object {
	fields := c.file.Fields(n, "constant")
	name := c.file.String(fields["name"], "name")
	definition := object{"name": name}
	if _, repeated := c.scope.Constants[name]; repeated || name == "" {
		c.errorf(n, "constant %q: each constant needs a name of its own", name)
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		value := fields[key]
		if typeName, ok := strings.CutPrefix(key, "value"); ok {
			text := value.Value
			if typeName != "String" {
				text = c.file.String(value, key)
			}
			v, err := fhirpath.Primitive(fhirpath.TypeNamed(typeName), text)
			if err != nil || value.Kind != yaml.ScalarNode {
				c.errorf(value, "constant %s: %s is not a valid primitive value", name, key)
			}
			c.scope.Constants[name] = v
			definition[key] = text
		}
	}
	if values := len(definition) - 1; values != 1 {
		c.errorf(n, "constant %s needs exactly one value, such as valueString", name)
	}
	return definition
}
