package fhirpath

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/valyala/fastjson"
)

func equalCollections(a, b []Value) truth {
	if len(a) == 0 || len(b) == 0 {
		return unknown
	}
	if len(a) != len(b) {
		return no
	}
	result := yes
	for i := range a {
		result = min(result, equal(a[i], b[i]))
	}
	return result
}

func equal(a, b Value) truth {
	var same bool
	x := a.class()
	y := b.class()
	switch {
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
	x := a.class()
	y := b.class()
	switch {
	case x.numeric() && y.numeric():
		p, errP := a.decimal()
		q, errQ := b.decimal()
		return p.Cmp(q), true, cmp.Or(errP, errQ)
	case x == classString && y == classString:
		return bytes.Compare(a.Text(), b.Text()), true, nil
	case x.textual() && y.textual():
		form := classDateTime
		if x == classTime || y == classTime {
			form = classTime
		}
		m, okM := parseMoment(a.Text(), form)
		n, okN := parseMoment(b.Text(), form)
		if okM && okN {
			order, known = m.compare(n)
			return order, known, nil
		}
	}
	return 0, false, errIncomparable
}

func (env *Env) ordered(op string, a, b Value) []Value {
	order, known, err := compare(a, b)
	if err != nil {
		return env.fail(err)
	}
	switch {
	case !known:
		return nil
	case order < 0:
		return env.one(boolean(op == "<" || op == "<="))
	case order > 0:
		return env.one(boolean(op == ">" || op == ">="))
	}
	return env.one(boolean(op == "<=" || op == ">="))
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
