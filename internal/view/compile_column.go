package view

import (
	"cmp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"go.yaml.in/yaml/v4"

	"github.com/fhiroperator/fhir-operator/internal/fhirpath"
)

// The tags of a column that mean something here.
const (
	typeTag  = "ansi/type"
	zoneTag  = "operator/timezone"
	indexTag = "operator/index"
)

func (c *compiler) column(n *yaml.Node, at place) (column, object) {
	fields := c.fields(n, "column", "name", "path", "type", "collection", "tag", "tags")
	name := c.file.String(fields["name"], "name")
	source := c.file.String(fields["path"], "path")
	if !ValidName(name) {
		c.errorf(n, "column %q: %s", name, nameRule(name))
	}
	col := column{
		Name: name, Line: n.Line,
		key:        `,"` + name + `":`,
		path:       c.path(cmp.Or(fields["path"], n), "column "+name, at.focus),
		collection: c.file.Bool(fields["collection"], "collection"),
		isRowIndex: source == "%rowIndex",
		zone:       time.UTC,
	}
	typeName := strings.TrimPrefix(c.file.String(fields["type"], "type"), "http://hl7.org/fhir/StructureDefinition/")
	col.typ = col.path.Type
	if typeName != "" {
		col.typ = fhirpath.TypeNamed(typeName)
		if col.typ == nil {
			c.errorf(fields["type"], "column %s: %q is not a FHIR R4 type", name, typeName)
		}
	}
	col.SQLType = defaultType(col.typ)
	col.Indexed = col.path.IsKey
	definition := object{"name": name, "path": source, "type": typeName, "collection": col.collection}
	c.applyTags(&col, c.file.List(cmp.Or(fields["tag"], fields["tags"]), "tag"), definition)
	col.SQLType.isArray = col.collection
	col.isOwnKey = at.isResource && c.isOwnKey(source)
	return col, definition
}

// isOwnKey reports whether a path, from the resource, gives the resource's key.
func (c *compiler) isOwnKey(path string) bool {
	for _, start := range []string{"%resource.", "$this.", c.resource + ".", "Resource."} {
		path = strings.TrimPrefix(path, start)
	}
	return path == "getResourceKey()" || path == "id"
}

// applyTags passes over those that are for other tools.
func (c *compiler) applyTags(col *column, tags []*yaml.Node, definition object) {
	var zoneAt *yaml.Node
	for _, n := range tags {
		fields := c.fields(n, "tag", "name", "value")
		name := c.file.String(fields["name"], "name")
		if name != typeTag && !strings.HasPrefix(name, "operator/") {
			continue
		}
		value := c.file.String(fields["value"], "value")
		switch name {
		case typeTag:
			col.SQLType = c.hintedType(n, col.Name, value)
			definition.add("tag", object{"name": name, "value": value})
		case zoneTag:
			zoneAt = n
			col.zone = c.zone(n, col.Name, value)
			definition.add("tag", object{"name": name, "value": value})
		case indexTag:
			if !slices.Contains([]string{"true", "false"}, strings.ToLower(value)) {
				c.errorf(n, "column %s: the tag %s is true or false, not %q", col.Name, name, value)
			}
			col.Indexed = strings.EqualFold(value, "true")
			col.hasIndexTag = true
			c.indexTags = append(c.indexTags, columnTag{definition, object{"name": name, "value": value}})
		default:
			c.errorf(n, "column %s: unknown tag %q: the operator's are %s and %s", col.Name, name, indexTag, zoneTag)
		}
	}
	if zoneAt != nil && col.SQLType.base != sqlTimestamptz {
		c.errorf(zoneAt, "column %s: the tag %s needs the %s TIMESTAMP WITH TIME ZONE", col.Name, zoneTag, typeTag)
	}
}

func (c *compiler) hintedType(at *yaml.Node, column, hint string) SQLType {
	t, isAllowed := hintedType(hint)
	if !isAllowed {
		c.errorf(at, "column %s: the %s %q is not supported", column, typeTag, hint)
	}
	return t
}

// zone refuses the machine's own, which is not the same for every process.
func (c *compiler) zone(at *yaml.Node, column, name string) *time.Location {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || strings.HasPrefix(strings.ToLower(name), "local") {
		c.errorf(at, "column %s: %q is not a time zone, such as Europe/Berlin or UTC", column, name)
		return time.UTC
	}
	return zone
}

// merge makes the column hold what another branch of a union puts in it too.
func (col *column) merge(other column) {
	col.SQLType = widen(col.SQLType, other.SQLType)
	col.isOwnKey = col.isOwnKey && other.isOwnKey
	switch {
	case col.hasIndexTag:
	case other.hasIndexTag:
		col.Indexed = other.Indexed
		col.hasIndexTag = true
	default:
		col.Indexed = col.Indexed || other.Indexed
	}
}

// columnsOf lists a view's columns, and checks their names and their number.
func (c *compiler) columnsOf(root *selection, document *yaml.Node) []Column {
	var columns []Column
	types := map[string]SQLType{}
	for _, col := range root.output {
		if _, isRepeated := types[col.Name]; isRepeated {
			c.errorf(&yaml.Node{Line: col.Line}, "column %s is defined twice", col.Name)
		}
		types[col.Name] = col.SQLType
		col.IsResourceID = col.Name == ResourceID && col.isOwnKey && col.SQLType == TextType()
		columns = append(columns, col.Column)
	}
	if len(columns) == 0 || len(columns) > maxColumns {
		c.errorf(document, "select must define from 1 to %d columns", maxColumns)
	}
	root.settle(types)
	return columns
}

// settle gives the columns of each branch of a union the types that the table has for them.
func (s *selection) settle(types map[string]SQLType) {
	for i := range s.columns {
		s.columns[i].SQLType = types[s.columns[i].Name]
	}
	for _, nested := range slices.Concat(s.selects, s.union) {
		nested.settle(types)
	}
}
