package fhirpath

import (
	"errors"
	"strconv"

	"github.com/shopspring/decimal"
)

// edge is one end of the range that an imprecise value stands for. Its text names that end of a Period.
type edge string

const (
	low  edge = "start"
	high edge = "end"
)

const (
	// fullPrecision stands for a precision that was not given.
	fullPrecision = -1
	maxPrecision  = 28
)

// boundary builds lowBoundary() or highBoundary(): the least or greatest value that the input may stand for.
func boundary(side edge) builder {
	return func(in Expression, args []Expression) Expression {
		return Expression{Type: boundaryType(in.Type), eval: func(env *Env, focus []Value) []Value {
			v, ok := env.single(in.eval(env, focus), "a boundary")
			precisionText, hasPrecision := env.argument(args, focus)
			if v.typ.Is("Period") {
				v = Value{node: v.node.Get(string(side)), typ: dateTimeType}
				ok = v.node != nil
			}
			if !ok || !hasPrecision {
				return nil
			}
			precision, err := parsePrecision(precisionText)
			switch {
			case err != nil:
				return env.fail(errors.New("a boundary's precision must be an integer"))
			case len(args) == 1 && (precision < 0 || precision > maxPrecision):
				return nil
			case v.class().numeric():
				return env.decimalBoundary(v, side, precision)
			case v.class().temporal():
				return env.momentBoundary(v, side, precision)
			}
			return env.fail(errors.New("a boundary needs a number, date, dateTime, time or Period"))
		}}
	}
}

func parsePrecision(text []byte) (int, error) {
	if len(text) == 0 {
		return fullPrecision, nil
	}
	return strconv.Atoi(string(text))
}

func boundaryType(t *Type) *Type {
	switch {
	case t == nil:
		return nil
	case t.class.numeric():
		return decimalType
	case t.class == classDateTime || t.Is("Period"):
		return dateTimeType
	}
	return t
}

func (env *Env) decimalBoundary(v Value, side edge, precision int) []Value {
	d, err := v.decimal()
	if err != nil {
		return env.fail(err)
	}
	half := decimal.New(-5, d.Exponent()-1)
	round := decimal.Decimal.RoundFloor
	if side == high {
		half = half.Neg()
		round = decimal.Decimal.RoundCeil
	}
	if precision == fullPrecision {
		return env.one(number(d.Add(half), decimalType))
	}
	places := int32(precision)
	return env.one(Value{typ: decimalType, text: []byte(round(d.Add(half), places).StringFixed(places))})
}

// momentBoundary cuts the boundary after as many digits as precision asks for.
func (env *Env) momentBoundary(v Value, side edge, precision int) []Value {
	if err := v.Conforms(v.typ); err != nil {
		return env.fail(err)
	}
	c := v.class()
	m, _ := parseMoment(v.Text(), c)
	text := m.boundary(c, side)
	if precision != fullPrecision {
		lengths := map[int]int{4: 4, 6: 7, 8: 10, 10: 13, 12: 16, 14: 19, 17: 23}
		if c == classTime {
			lengths = map[int]int{2: 2, 4: 5, 6: 8, 9: 12}
		}
		length := lengths[precision]
		if length == 0 || length > len(text) {
			return nil
		}
		zone := ""
		if c == classDateTime && length > len("2006-01-02") {
			zone = text[len("2006-01-02T15:04:05.000"):]
		}
		text = text[:length] + zone
	}
	return env.one(Value{typ: boundaryType(v.typ), text: []byte(text)})
}
