package fhirpath

import (
	"cmp"
	"errors"
	"slices"

	"github.com/shopspring/decimal"
)

func (env *Env) concat(a, b Value) []Value {
	if !env.spend((len(a.Text()) + len(b.Text())) / bytesPerStep) {
		return nil
	}
	return env.one(Value{typ: stringType, text: slices.Concat(a.Text(), b.Text())})
}

func isArithmetic(op string) bool { return precedence(op) >= precedence("+") && op != "&" }

func fitsArithmetic(op string, t *Type) bool {
	return t == nil || t.class.numeric() || op == "+" && t.class == classString
}

func arithmeticType(op string, a, b *Type) *Type {
	switch {
	case op == "/":
		return decimalType
	case op == "div":
		return integerType
	case a == nil || b == nil:
		return nil
	case a.class.textual():
		return stringType
	case a == longType && b.class == classInteger || b == longType && a.class == classInteger:
		return longType
	case a.class == classInteger && b.class == classInteger:
		return integerType
	}
	return decimalType
}

func (env *Env) arithmetic(op string, a, b Value) []Value {
	if op == "+" && a.class() == classString && b.class() == classString {
		return env.concat(a, b)
	}
	x, errX := a.decimal()
	y, errY := b.decimal()
	if err := cmp.Or(errX, errY); err != nil {
		return env.fail(errors.New(op + ": " + err.Error()))
	}
	var result decimal.Decimal
	switch {
	case op == "+":
		result = x.Add(y)
	case op == "-":
		result = x.Sub(y)
	case op == "*":
		result = x.Mul(y)
	case y.IsZero():
		return nil
	case op == "/":
		return env.one(Value{typ: decimalType, text: []byte(x.DivRound(y, 16).String())})
	case op == "div":
		result, _ = x.QuoRem(y, 0)
	default:
		result = x.Mod(y)
	}
	return env.one(number(result, cmp.Or(arithmeticType(op, a.typ, b.typ), decimalType)))
}
