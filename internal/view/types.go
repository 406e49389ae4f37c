package view

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fhiroperator/fhir-operator/internal/fhirpath"
)

// baseType is a PostgreSQL type without its size, as PostgreSQL itself spells it.
type baseType string

const (
	sqlBoolean     baseType = "boolean"
	sqlSmallint    baseType = "smallint"
	sqlInteger     baseType = "integer"
	sqlBigint      baseType = "bigint"
	sqlNumeric     baseType = "numeric"
	sqlReal        baseType = "real"
	sqlDouble      baseType = "double precision"
	sqlText        baseType = "text"
	sqlChar        baseType = "character"
	sqlVarchar     baseType = "character varying"
	sqlJSONB       baseType = "jsonb"
	sqlDate        baseType = "date"
	sqlTime        baseType = "time without time zone"
	sqlTimestamp   baseType = "timestamp without time zone"
	sqlTimestamptz baseType = "timestamp with time zone"
)

// SQLType is a column's PostgreSQL type. It is made of fixed words and numbers, so it is safe in a statement.
type SQLType struct {
	base baseType
	// size is the length or the precision, if isSized. Only a numeric has a scale.
	isSized     bool
	size, scale int
	isArray     bool
}

// TextType is the type text.
func TextType() SQLType { return SQLType{base: sqlText} }

// String spells the type as PostgreSQL's format_type does.
func (t SQLType) String() string {
	name := string(t.base)
	switch word, zone, hasZone := strings.Cut(name, " with"); {
	case !t.isSized:
	case t.base == sqlNumeric:
		name = fmt.Sprintf("%s(%d,%d)", name, t.size, t.scale)
	case hasZone:
		name = fmt.Sprintf("%s(%d) with%s", word, t.size, zone)
	default:
		name = fmt.Sprintf("%s(%d)", name, t.size)
	}
	if t.isArray {
		return name + "[]"
	}
	return name
}

// HasParts reports whether a value is an array or JSON, which is searched by what it contains.
func (t SQLType) HasParts() bool { return t.isArray || t.base == sqlJSONB }

// IsNumber reports whether a value is one number.
func (t SQLType) IsNumber() bool {
	numbers := []baseType{sqlSmallint, sqlInteger, sqlBigint, sqlNumeric, sqlReal, sqlDouble}
	return !t.isArray && slices.Contains(numbers, t.base)
}

// defaultType maps a FHIR type to PostgreSQL. A date or dateTime is text, which keeps "2024-03" as it is.
func defaultType(t *fhirpath.Type) SQLType {
	switch {
	case t.Is("boolean"):
		return SQLType{base: sqlBoolean}
	case t.Is("integer"):
		return SQLType{base: sqlInteger}
	case t.Is("integer64"):
		return SQLType{base: sqlBigint}
	case t.Is("decimal"):
		return SQLType{base: sqlNumeric}
	case t.Is("instant"):
		return SQLType{base: sqlTimestamptz}
	case t == nil || t.Primitive():
		return TextType()
	}
	return SQLType{base: sqlJSONB}
}

// spelling is a name that an ansi/type tag may give, with the range of the size that may follow it.
type spelling struct {
	base             baseType
	minSize, maxSize int
}

const (
	maxLength        = 10_485_760
	maxNumericDigits = 1000
	maxSecondDigits  = 6
	// A FLOAT's size is its binary digits.
	realDigits, doubleDigits = 24, 53
)

var spellings = map[string]spelling{
	"boolean":                     {base: sqlBoolean},
	"smallint":                    {base: sqlSmallint},
	"int":                         {base: sqlInteger},
	"integer":                     {base: sqlInteger},
	"bigint":                      {base: sqlBigint},
	"numeric":                     {sqlNumeric, 1, maxNumericDigits},
	"decimal":                     {sqlNumeric, 1, maxNumericDigits},
	"dec":                         {sqlNumeric, 1, maxNumericDigits},
	"real":                        {base: sqlReal},
	"double precision":            {base: sqlDouble},
	"float":                       {sqlDouble, 1, doubleDigits},
	"text":                        {base: sqlText},
	"char":                        {sqlChar, 1, maxLength},
	"character":                   {sqlChar, 1, maxLength},
	"varchar":                     {sqlVarchar, 1, maxLength},
	"char varying":                {sqlVarchar, 1, maxLength},
	"character varying":           {sqlVarchar, 1, maxLength},
	"jsonb":                       {base: sqlJSONB},
	"date":                        {base: sqlDate},
	"time":                        {sqlTime, 0, maxSecondDigits},
	"time without time zone":      {sqlTime, 0, maxSecondDigits},
	"timestamp":                   {sqlTimestamp, 0, maxSecondDigits},
	"timestamp without time zone": {sqlTimestamp, 0, maxSecondDigits},
	"timestamptz":                 {sqlTimestamptz, 0, maxSecondDigits},
	"timestamp with time zone":    {sqlTimestamptz, 0, maxSecondDigits},
}

// hintPattern has in its groups the words before a size, the size, the scale, and the words after.
var hintPattern = regexp.MustCompile(`^([a-z ]+)(?:\(\s*(\d{1,8})\s*(?:,\s*(\d{1,3})\s*)?\))?([a-z ]*)$`)

// hintedType returns the type that an ansi/type tag names, and whether it is one of those allowed.
func hintedType(hint string) (SQLType, bool) {
	groups := hintPattern.FindStringSubmatch(strings.ToLower(strings.Join(strings.Fields(hint), " ")))
	if groups == nil {
		return SQLType{}, false
	}
	size, scale := groups[2], groups[3]
	s, isKnown := spellings[strings.Join(strings.Fields(groups[1]+" "+groups[4]), " ")]
	if s.base == sqlChar {
		size = cmp.Or(size, "1")
	}
	t := SQLType{base: s.base, isSized: size != ""}
	if !t.isSized {
		return t, isKnown
	}
	t.size, _ = strconv.Atoi(size) // The pattern allows only a few digits.
	t.scale, _ = strconv.Atoi(scale)
	isAllowed := s.maxSize > 0 && t.size >= s.minSize && t.size <= s.maxSize && (scale == "" || s.base == sqlNumeric)
	switch {
	case s.base == sqlDouble && t.size <= realDigits:
		return SQLType{base: sqlReal}, isAllowed
	case s.base == sqlDouble:
		return SQLType{base: sqlDouble}, isAllowed
	}
	return t, isAllowed
}

// widen returns a type that holds what two branches of a union put in one column.
func widen(a, b SQLType) SQLType {
	if a == b {
		return a
	}
	numbers := []baseType{sqlInteger, sqlBigint, sqlNumeric}
	i := slices.Index(numbers, a.base)
	j := slices.Index(numbers, b.base)
	if i < 0 || j < 0 || a.isSized || b.isSized {
		return SQLType{base: sqlText, isArray: a.isArray}
	}
	return SQLType{base: numbers[max(i, j)], isArray: a.isArray}
}
