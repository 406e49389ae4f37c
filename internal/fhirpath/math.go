package fhirpath

import (
	"errors"
	"math"
	"strconv"

	"github.com/shopspring/decimal"
)

// mathFunctions are exact, except those that go through floating point, which keep approximateDigits.
var mathFunctions = map[string]function{
	"abs":      absolute(),
	"ceiling":  toInteger(decimal.Decimal.Ceil),
	"floor":    toInteger(decimal.Decimal.Floor),
	"truncate": toInteger(func(d decimal.Decimal) decimal.Decimal { return d.Truncate(0) }),
	"round":    onNumbers(0, 1, decimalType, round),
	"power":    onNumbers(1, 1, decimalType, power),
	"sqrt":     approximately(math.Sqrt),
	"exp":      approximately(math.Exp),
	"ln":       approximately(math.Log),
	"log": onNumbers(1, 1, decimalType, func(c call, x []decimal.Decimal) []Value {
		return c.approximate(math.Log(x[0].InexactFloat64()) / math.Log(x[1].InexactFloat64()))
	}),
}

const (
	approximateDigits = 15
	// maxExactPower is the highest exponent of a power that is worked out exactly.
	maxExactPower = 64
)

// onNumbers builds a function whose operands, which are its input and then its arguments, are all numbers.
func onNumbers(minArgs, maxArgs int, t *Type, apply func(c call, operands []decimal.Decimal) []Value) function {
	f := onValue(minArgs, maxArgs, t, func(c call) []Value {
		var operands []decimal.Decimal
		for _, v := range append([]Value{c.input}, c.args...) {
			d, err := v.decimal()
			if err != nil {
				return c.fail(err)
			}
			operands = append(operands, d)
		}
		return apply(c, operands)
	})
	f.check = func(input Expression, _ []Expression) error {
		if input.Type != nil && !input.Type.class.numeric() {
			return errors.New("it needs a number, not a " + input.Type.Name)
		}
		return nil
	}
	return f
}

func absolute() function {
	f := onNumbers(0, 0, nil, func(c call, x []decimal.Decimal) []Value {
		return c.one(number(x[0].Abs(), numberType(c.input.typ)))
	})
	untyped := f.build
	f.build = func(in Expression, args []Expression) Expression {
		e := untyped(in, args)
		e.Type = numberType(in.Type)
		return e
	}
	return f
}

// numberType is the type of a result that is as whole as an operand of type t.
func numberType(t *Type) *Type {
	if t == nil || !t.class.numeric() {
		return decimalType
	}
	return arithmeticType("*", t, t)
}

func toInteger(cut func(decimal.Decimal) decimal.Decimal) function {
	return onNumbers(0, 0, integerType, func(c call, x []decimal.Decimal) []Value {
		return c.one(number(cut(x[0]), integerType))
	})
}

// round goes half away from zero.
func round(c call, x []decimal.Decimal) []Value {
	var places int
	if len(c.args) == 1 {
		places, _ = c.whole(c.args[0], "the precision of round()")
	}
	if places < 0 || places > maxPrecision {
		return c.fail(errors.New("the precision of round() must be from 0 to " + strconv.Itoa(maxPrecision)))
	}
	return c.one(Value{typ: decimalType, text: []byte(x[0].StringFixed(int32(places)))})
}

func power(c call, x []decimal.Decimal) []Value {
	base, exponent := x[0], x[1]
	if exponent.IsInteger() && exponent.IsPositive() && exponent.LessThanOrEqual(decimal.NewFromInt(maxExactPower)) {
		return c.one(number(base.Pow(exponent.Truncate(0)), numberType(c.input.typ)))
	}
	return c.approximate(math.Pow(base.InexactFloat64(), exponent.InexactFloat64()))
}

func approximately(f func(float64) float64) function {
	return onNumbers(0, 0, decimalType, func(c call, x []decimal.Decimal) []Value {
		return c.approximate(f(x[0].InexactFloat64()))
	})
}

// approximate gives nothing for a result that is no number, such as the root of -1.
func (c call) approximate(result float64) []Value {
	d, err := decimal.NewFromString(strconv.FormatFloat(result, 'g', approximateDigits, 64))
	if err != nil {
		return nil
	}
	return c.one(number(d, decimalType))
}
