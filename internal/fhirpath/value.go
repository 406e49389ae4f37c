package fhirpath

import (
	"errors"
	"regexp"
	"strconv"

	"github.com/shopspring/decimal"
	"github.com/tidwall/gjson"
	"github.com/valyala/fastjson"
)

// Value is one item of a collection: an element of a resource, or a primitive that was computed.
type Value struct {
	node *fastjson.Value
	// extras is the object that holds a primitive's id and extensions, loaded only where a path asks for them.
	extras *fastjson.Value
	text   []byte
	typ    *Type
}

// Resource wraps a parsed resource.
func Resource(node *fastjson.Value) Value {
	return Value{node: node, typ: model()[string(node.GetStringBytes("resourceType"))]}
}

// Primitive makes a value of a primitive type from its text.
func Primitive(t *Type, text string) (Value, error) {
	v := Value{typ: t, text: []byte(text)}
	if !t.Primitive() {
		return v, errors.New("the type is not primitive")
	}
	return v, v.Conforms(t)
}

var (
	trueValue  = Value{typ: booleanType, text: []byte("true")}
	falseValue = Value{typ: booleanType, text: []byte("false")}
)

func boolean(b bool) Value {
	if b {
		return trueValue
	}
	return falseValue
}

func integer(n int) Value     { return Value{typ: integerType, text: strconv.AppendInt(nil, int64(n), 10)} }
func str(text string) Value   { return Value{typ: stringType, text: []byte(text)} }
func (v Value) isTrue() bool  { return string(v.Text()) == "true" }
func (v Value) hasText() bool { return v.class() != classComplex }

// class follows the JSON where it disagrees with the model, so that odd data cannot yield invalid output.
func (v Value) class() class {
	var modelled class
	if v.typ != nil {
		modelled = v.typ.class
	}
	if v.node == nil {
		return modelled
	}
	switch v.node.Type() {
	case fastjson.TypeTrue, fastjson.TypeFalse:
		return classBoolean
	case fastjson.TypeNumber:
		if modelled == classInteger {
			return classInteger
		}
		return classDecimal
	case fastjson.TypeString:
		return max(modelled, classString)
	default:
		return classComplex
	}
}

// Text returns a primitive's text, and the JSON of anything else.
func (v Value) Text() []byte {
	switch {
	case v.node == nil:
		return v.text
	case v.node.Type() == fastjson.TypeString:
		return v.node.GetStringBytes()
	default:
		return v.node.MarshalTo(nil)
	}
}

// Bool returns a boolean's value, and whether v is a boolean.
func (v Value) Bool() (value, ok bool) { return v.isTrue(), v.class() == classBoolean }

// AppendJSON writes the value as JSON, with a number's digits as they came.
func (v Value) AppendJSON(dst []byte) ([]byte, error) {
	text := v.Text()
	if v.class().textual() {
		return gjson.AppendJSONString(dst, string(text)), nil
	}
	// The parser is lenient about numbers and escapes.
	if !gjson.ValidBytes(text) {
		return dst, errors.New("a value is not valid JSON")
	}
	return append(dst, text...), nil
}

// Conforms checks that the value can be held as a t. Any primitive can be held as a string.
func (v Value) Conforms(t *Type) error {
	ok := true
	switch t.class {
	case classBoolean:
		ok = v.class() == classBoolean && (v.isTrue() || string(v.Text()) == "false")
	case classInteger:
		bits := 32
		if t == longType {
			bits = 64
		}
		_, err := strconv.ParseInt(string(v.Text()), 10, bits)
		ok = err == nil
	case classDecimal:
		ok = v.class().numeric() && gjson.ValidBytes(v.Text())
	case classDate, classDateTime, classTime:
		m, valid := parseMoment(v.Text(), t.class)
		ok = valid && (t.Name != "instant" || m.zone != "")
	case classString:
		ok = v.hasText()
	case classComplex:
	}
	if !ok {
		return errors.New("the value is not a valid " + t.Name)
	}
	return nil
}

// Arithmetic is exact, so the size of a number is bounded to keep it quick.
var numberPattern = regexp.MustCompile(`^-?\d{1,100}(\.\d{1,100})?([eE][+-]?\d{1,2})?$`)

func (v Value) decimal() (decimal.Decimal, error) {
	text := v.Text()
	if !v.class().numeric() || !numberPattern.Match(text) {
		return decimal.Zero, errors.New("an operand is not a number of at most 100 digits")
	}
	return decimal.NewFromString(string(text))
}

func number(d decimal.Decimal, t *Type) Value {
	return Value{typ: t, text: []byte(d.StringFixed(max(0, -d.Exponent())))}
}
