package fhirpath

import (
	"regexp"
	"strconv"
	"strings"
)

// conversions has toInteger() and convertsToInteger(), and their like for each type.
var conversions = func() map[string]function {
	all := map[string]function{}
	add := func(name string, t *Type, convert converter) {
		all["to"+name] = converting(t, convert)
		all["convertsTo"+name] = onValue(0, 0, booleanType, func(c call) []Value {
			_, ok := convert(c.input)
			return c.one(boolean(ok))
		})
	}
	add("String", stringType, func(v Value) (string, bool) { return string(v.Text()), true })
	add("Boolean", booleanType, toBoolean)
	add("Integer", integerType, toWhole(32))
	add("Long", longType, toWhole(64))
	add("Decimal", decimalType, toDecimal)
	add("Date", dateType, toDate)
	add("DateTime", dateTimeType, toMoment(classDateTime))
	add("Time", timeType, toMoment(classTime))
	return all
}()

// converter returns a primitive's text as another type's, if it has one.
type converter func(v Value) (text string, ok bool)

func converting(t *Type, convert converter) function {
	return onValue(0, 0, t, func(c call) []Value {
		text, ok := convert(c.input)
		if !ok {
			return nil
		}
		return c.one(Value{typ: t, text: []byte(text)})
	})
}

func toBoolean(v Value) (string, bool) {
	switch strings.ToLower(string(v.Text())) {
	case "true", "t", "yes", "y", "1", "1.0":
		return "true", true
	case "false", "f", "no", "n", "0", "0.0":
		return "false", true
	}
	return "", false
}

func digitOf(b Value) string {
	if b.isTrue() {
		return "1"
	}
	return "0"
}

func toWhole(bits int) converter {
	return func(v Value) (string, bool) {
		switch v.class() {
		case classBoolean:
			return digitOf(v), true
		case classInteger, classString:
			n, err := strconv.ParseInt(string(v.Text()), 10, bits)
			return strconv.FormatInt(n, 10), err == nil
		default:
			return "", false
		}
	}
}

// decimalText has the sign, and the digits without leading zeros, in its groups.
var decimalText = regexp.MustCompile(`^(?:\+|(-))?0*(\d+(?:\.\d+)?)$`)

func toDecimal(v Value) (string, bool) {
	switch v.class() {
	case classBoolean:
		return digitOf(v) + ".0", true
	case classInteger, classDecimal:
		return string(v.Text()), true
	case classString:
		return string(decimalText.ReplaceAll(v.Text(), []byte("$1$2"))), decimalText.Match(v.Text())
	default:
		return "", false
	}
}

// toDate gives the date that a dateTime is written with, in its own zone.
func toDate(v Value) (string, bool) {
	text, ok := toMoment(classDateTime)(v)
	date, _, _ := strings.Cut(text, "T")
	return date, ok
}

func toMoment(c class) converter {
	return func(v Value) (string, bool) {
		_, ok := parseMoment(v.Text(), c)
		return string(v.Text()), ok && v.class().textual()
	}
}
