package view

import (
	"regexp"
	"slices"
	"strings"

	"github.com/fhiroperator/fhir-operator/internal/fhirpath"
)

// sqlType maps a FHIR type to PostgreSQL. A date or dateTime is text, because "2024" and "2024-03" are valid ones.
func sqlType(t *fhirpath.Type) string {
	switch {
	case t.Is("boolean"):
		return "boolean"
	case t.Is("integer"):
		return "integer"
	case t.Is("integer64"):
		return "bigint"
	case t.Is("decimal"):
		return "numeric"
	case t.Is("instant"):
		return "timestamptz"
	case t == nil || t.Primitive():
		return "text"
	}
	return "jsonb"
}

var hintPattern = regexp.MustCompile(
	`^(boolean|smallint|int|integer|bigint|real|double precision|date|time|text|jsonb|` +
		`timestamp|timestamptz|timestamp with time zone|(numeric|decimal)(\(\d{1,3}(, ?\d{1,3})?\))?|` +
		`(varchar|character varying)(\([1-9]\d{0,5}\))?)$`,
)

// hintedType returns the type that an ansi/type tag names, and whether it is one of those allowed.
func hintedType(hint string) (string, bool) {
	name := strings.ToLower(strings.Join(strings.Fields(hint), " "))
	if !hintPattern.MatchString(name) {
		return "", false
	}
	return name, true
}

// widen returns a type that holds what two branches of a union put in one column.
func widen(a, b string) string {
	if a == b {
		return a
	}
	x, isArray := strings.CutSuffix(a, "[]")
	numbers := []string{"integer", "bigint", "numeric"}
	wide := "text"
	i := slices.Index(numbers, x)
	j := slices.Index(numbers, strings.TrimSuffix(b, "[]"))
	if i >= 0 && j >= 0 {
		wide = numbers[max(i, j)]
	}
	if isArray {
		return wide + "[]"
	}
	return wide
}
