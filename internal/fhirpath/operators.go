package fhirpath

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/shopspring/decimal"
	"github.com/valyala/fastjson"
)

// precedence ranks the binary operators from the loosest. Zero is not an operator.
func precedence(op string) int {
	switch op {
	case "implies":
		return 1
	case "or", "xor":
		return 2
	case "and":
		return 3
	case "in", "contains":
		return 4
	case "=", "!=":
		return 5
	case "<", "<=", ">", ">=":
		return 6
	case "|":
		return 7
	case "is", "as":
		return 8
	case "+", "-", "&":
		return 9
	case "*", "/", "div", "mod":
		return 10
	}
	return 0
}

func binary(op string, left, right Expression) Expression {
	typ := booleanType
	var apply func(env *Env, a, b []Value) []Value
	switch op {
	case "and", "or", "xor", "implies":
		return logic(op, left, right)
	case "=":
		apply = func(env *Env, a, b []Value) []Value { return env.verdict(equalCollections(a, b)) }
	case "!=":
		apply = func(env *Env, a, b []Value) []Value { return env.verdict(-equalCollections(a, b)) }
	case "contains":
		return binary("in", right, left)
	case "in":
		apply = func(env *Env, a, b []Value) []Value {
			if v, ok := env.single(a, op); ok {
				return env.one(boolean(env.holds(b, v)))
			}
			return nil
		}
	case "|":
		typ = common(left.Type, right.Type)
		apply = func(env *Env, a, b []Value) []Value { return env.distinct(slices.Concat(a, b)) }
	case "&":
		typ = stringType
		apply = func(env *Env, a, b []Value) []Value {
			x, _ := env.single(a, op)
			y, _ := env.single(b, op)
			return env.concat(x, y)
		}
	case "<", "<=", ">", ">=":
		apply = onSingles(op, func(env *Env, x, y Value) []Value { return env.ordered(op, x, y) })
	default:
		typ = arithmeticType(op, left.Type, right.Type)
		apply = onSingles(op, func(env *Env, x, y Value) []Value { return env.arithmetic(op, x, y) })
	}
	return Expression{Type: typ, eval: func(env *Env, focus []Value) []Value {
		return apply(env, left.eval(env, focus), right.eval(env, focus))
	}}
}

func common(a, b *Type) *Type {
	if a == b {
		return a
	}
	return nil
}

func onSingles(op string, apply func(env *Env, x, y Value) []Value) func(*Env, []Value, []Value) []Value {
	return func(env *Env, a, b []Value) []Value {
		x, hasX := env.single(a, op)
		y, hasY := env.single(b, op)
		if !hasX || !hasY {
			return nil
		}
		return apply(env, x, y)
	}
}

func logic(op string, left, right Expression) Expression {
	return Expression{Type: booleanType, eval: func(env *Env, focus []Value) []Value {
		a := env.truth(left.eval(env, focus), op)
		if op == "implies" {
			a = -a
		}
		if op == "and" && a == no || op != "and" && op != "xor" && a == yes {
			return env.verdict(a)
		}
		b := env.truth(right.eval(env, focus), op)
		switch op {
		case "and":
			return env.verdict(min(a, b))
		case "xor":
			return env.verdict(-a * b)
		default:
			return env.verdict(max(a, b))
		}
	}}
}

func equalCollections(a, b []Value) truth {
	if len(a) == 0 || len(b) == 0 {
		return unknown
	}
	if len(a) != len(b) {
		return no
	}
	all := yes
	for i := range a {
		all = min(all, equal(a[i], b[i]))
	}
	return all
}

func equal(a, b Value) truth {
	var same bool
	switch x, y := a.class(), b.class(); {
	case x == classComplex && y == classComplex:
		same = sameJSON(a.node, b.node)
	case x == y && (x == classBoolean || x == classString):
		same = bytes.Equal(a.Text(), b.Text())
	default:
		order, known, err := compare(a, b)
		if err == nil && !known {
			return unknown
		}
		same = err == nil && order == 0
	}
	if same {
		return yes
	}
	return no
}

func sameJSON(a, b *fastjson.Value) bool {
	if a == nil || b == nil || a.Type() != b.Type() {
		return false
	}
	switch a.Type() {
	case fastjson.TypeArray:
		return slices.EqualFunc(a.GetArray(), b.GetArray(), sameJSON)
	case fastjson.TypeObject:
		same := a.GetObject().Len() == b.GetObject().Len()
		a.GetObject().Visit(func(key []byte, v *fastjson.Value) { same = same && sameJSON(v, b.Get(string(key))) })
		return same
	default:
		return a.Type() == fastjson.TypeNull || equal(Value{node: a}, Value{node: b}) == yes
	}
}

var errIncomparable = errors.New("the operands of a comparison are not two numbers, strings, dates or times")

// compare orders two primitives. A string beside a date is read as a date, as other runners do.
func compare(a, b Value) (order int, known bool, err error) {
	switch x, y := a.class(), b.class(); {
	case x.numeric() && y.numeric():
		p, errP := a.decimal()
		q, errQ := b.decimal()
		return p.Cmp(q), true, cmp.Or(errP, errQ)
	case x == classString && y == classString:
		return bytes.Compare(a.Text(), b.Text()), true, nil
	case x.textual() && y.textual():
		timeOnly := x == classTime || y == classTime
		m, okM := parseMoment(a.Text(), timeOnly)
		n, okN := parseMoment(b.Text(), timeOnly)
		if okM && okN {
			order, known = m.compare(n)
			return order, known, nil
		}
	}
	return 0, false, errIncomparable
}

func (env *Env) ordered(op string, a, b Value) []Value {
	order, known, err := compare(a, b)
	if err != nil || !known {
		return env.fail(err)
	}
	return env.one(boolean(order < 0 && op[0] == '<' || order > 0 && op[0] == '>' || order == 0 && len(op) == 2))
}

func (env *Env) holds(items []Value, v Value) bool {
	return env.spend(len(items)) && slices.ContainsFunc(items, func(item Value) bool { return equal(item, v) == yes })
}

func (env *Env) distinct(items []Value) []Value {
	start := len(env.stack)
	for _, item := range items {
		if !env.holds(env.since(start), item) {
			env.stack = append(env.stack, item)
		}
	}
	return env.since(start)
}

func (env *Env) concat(a, b Value) []Value {
	if !env.spend((len(a.Text()) + len(b.Text())) / 8) {
		return nil
	}
	return env.one(Value{typ: stringType, text: slices.Concat(a.Text(), b.Text())})
}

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
