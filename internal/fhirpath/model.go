package fhirpath

import (
	_ "embed"
	"strings"
	"sync"
)

//go:embed r4.txt
var r4 string

// Type is a FHIR R4 data type, resource or backbone element. Nil is a type that is not known.
type Type struct {
	Name     string
	base     *Type
	class    class
	elements map[string]element
}

// element is a child of a type. A choice has no type of its own, but one for each JSON key that it may have.
type element struct {
	typ     *Type
	choices map[string]*Type
}

// class groups the types that behave alike.
type class uint8

const (
	classComplex class = iota
	classBoolean
	classInteger
	classDecimal
	classString
	classDate
	classDateTime
	classTime
)

func (c class) numeric() bool  { return c == classInteger || c == classDecimal }
func (c class) temporal() bool { return c >= classDate }
func (c class) textual() bool  { return c >= classString }

// The types that operations produce. They are part of the model, and exist before it is loaded.
var (
	booleanType  = &Type{Name: "boolean", class: classBoolean}
	integerType  = &Type{Name: "integer", class: classInteger}
	longType     = &Type{Name: "integer64", class: classInteger}
	decimalType  = &Type{Name: "decimal", class: classDecimal}
	stringType   = &Type{Name: "string", class: classString}
	dateType     = &Type{Name: "date", class: classDate}
	dateTimeType = &Type{Name: "dateTime", class: classDateTime}
	timeType     = &Type{Name: "time", class: classTime}
)

var model = sync.OnceValue(loadModel)

// typeTable holds types by their FHIR names.
type typeTable map[string]*Type

func loadModel() typeTable {
	types := typeTable{}
	for _, t := range []*Type{
		booleanType, integerType, longType, decimalType, stringType, dateType, dateTimeType, timeType,
		{Name: "instant", class: classDateTime},
		{Name: "uri", class: classString},
		{Name: "xhtml", class: classString},
		{Name: "base64Binary", class: classString},
	} {
		types[t.Name] = t
	}
	for line := range strings.Lines(r4) {
		if words := strings.Fields(line); words[0] != "#" {
			types.define(words[0], words[1], words[2:])
		}
	}
	return types
}

// named returns a type, which it adds if a line mentions it before its own. "." and "" name no type.
func (types typeTable) named(name string) *Type {
	if types[name] == nil && name != "." && name != "" {
		types[name] = &Type{Name: name}
	}
	return types[name]
}

// define fills in a type from its line of r4.txt, where an element is name:type or name[x]:type,type.
func (types typeTable) define(name, base string, elements []string) {
	t := types.named(name)
	t.base = types.named(base)
	t.elements = make(map[string]element, len(elements))
	if t.class == classComplex && t.base != nil {
		t.class = t.base.class
	}
	for _, word := range elements {
		name, typeNames, _ := strings.Cut(word, ":")
		name, isChoice := strings.CutSuffix(name, "[x]")
		if !isChoice {
			t.elements[name] = element{typ: types.named(typeNames)}
			continue
		}
		choices := map[string]*Type{}
		for typeName := range strings.SplitSeq(typeNames, ",") {
			key := name + strings.ToUpper(typeName[:1]) + typeName[1:]
			choices[key] = types.named(typeName)
			t.elements[key] = element{typ: choices[key]}
		}
		t.elements[name] = element{choices: choices}
	}
}

// TypeNamed finds a type by its FHIR name, or by its FHIRPath name, such as String or DateTime.
func TypeNamed(name string) *Type {
	name = strings.TrimPrefix(strings.TrimPrefix(name, "FHIR."), "System.")
	if t := model()[name]; t != nil || name == "" {
		return t
	}
	if t := model()[strings.ToLower(name[:1])+name[1:]]; t.Primitive() {
		return t
	}
	return nil
}

// IsResource reports whether name is a FHIR R4 resource type.
func IsResource(name string) bool {
	t := model()[name]
	return t != nil && name != "DomainResource" && t.base.Is("Resource")
}

// ResourceSpelt returns the resource type that differs from name only in case, if there is one.
func ResourceSpelt(name string) (string, bool) {
	for known := range model() {
		if strings.EqualFold(known, name) && IsResource(known) {
			return known, true
		}
	}
	return "", false
}

// Is reports whether t is the named type or is derived from it.
func (t *Type) Is(name string) bool {
	for ; t != nil; t = t.base {
		if t.Name == name {
			return true
		}
	}
	return false
}

// Primitive reports whether t is a primitive type.
func (t *Type) Primitive() bool { return t != nil && t.class != classComplex }

func (t *Type) element(name string) element {
	for ; t != nil; t = t.base {
		if e, ok := t.elements[name]; ok {
			return e
		}
	}
	return element{}
}
