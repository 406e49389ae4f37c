package fhirpath

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
)

// builder makes the expression for a call from its input and its arguments.
type builder func(input Expression, args []Expression) Expression

// function describes how a call is parsed and built.
type function struct {
	minArgs, maxArgs int
	// perItem says that the arguments are evaluated on each input item, not on the caller's focus.
	perItem bool
	// check, if set, refuses a call that could never be evaluated.
	check func(input Expression, args []Expression) error
	build builder
}

func functionNamed(name string) (function, bool) {
	for _, family := range []map[string]function{functions, subsetting, textFunctions, conversions, mathFunctions} {
		if f, ok := family[name]; ok {
			return f, true
		}
	}
	return function{}, false
}

var functions = map[string]function{
	"where":  {minArgs: 1, maxArgs: 1, perItem: true, build: where},
	"select": {minArgs: 1, maxArgs: 1, perItem: true, build: project},
	"exists": {maxArgs: 1, perItem: true, build: exists},
	"all":    {minArgs: 1, maxArgs: 1, perItem: true, build: all},
	"iif":    {minArgs: 2, maxArgs: 3, perItem: true, build: iif},

	"empty":          {build: empty},
	"count":          {build: count},
	"hasValue":       {build: hasValue},
	"not":            {build: not},
	"allTrue":        onBooleans(func(_, falses int) bool { return falses == 0 }),
	"anyTrue":        onBooleans(func(trues, _ int) bool { return trues > 0 }),
	"allFalse":       onBooleans(func(trues, _ int) bool { return trues == 0 }),
	"anyFalse":       onBooleans(func(_, falses int) bool { return falses > 0 }),
	"extension":      {minArgs: 1, maxArgs: 1, build: extension},
	"join":           {maxArgs: 1, build: join},
	"lowBoundary":    {maxArgs: 1, build: boundary(low)},
	"highBoundary":   {maxArgs: 1, build: boundary(high)},
	"getResourceKey": {build: resourceKey},
}

func (env *Env) matching(items []Value, test Expression) []Value {
	return env.filter(items, func(item []Value) bool { return env.truth(test.eval(env, item), "a condition") == yes })
}

func where(in Expression, args []Expression) Expression {
	test := args[0]
	return subset(in, in.Type, func(env *Env, _, items []Value) []Value { return env.matching(items, test) })
}

func exists(in Expression, args []Expression) Expression {
	if len(args) == 1 {
		in = where(in, args)
	}
	return summary(in, booleanType, func(items []Value) Value { return boolean(len(items) > 0) })
}

func all(in Expression, args []Expression) Expression {
	return Expression{Type: booleanType, eval: func(env *Env, focus []Value) []Value {
		items := in.eval(env, focus)
		return env.one(boolean(len(env.matching(items, args[0])) == len(items)))
	}}
}

func empty(in Expression, _ []Expression) Expression {
	return summary(in, booleanType, func(items []Value) Value { return boolean(len(items) == 0) })
}

func count(in Expression, _ []Expression) Expression {
	return summary(in, integerType, func(items []Value) Value { return integer(len(items)) })
}

func hasValue(in Expression, _ []Expression) Expression {
	return summary(in, booleanType, func(items []Value) Value {
		return boolean(len(items) == 1 && items[0].hasText())
	})
}

func not(in Expression, _ []Expression) Expression {
	return Expression{Type: booleanType, eval: func(env *Env, focus []Value) []Value {
		return env.verdict(-env.truth(in.eval(env, focus), "not()"))
	}}
}

func onBooleans(holds func(trues, falses int) bool) function {
	return function{build: func(in Expression, _ []Expression) Expression {
		return Expression{Type: booleanType, eval: func(env *Env, focus []Value) []Value {
			var trues, falses int
			for _, item := range in.eval(env, focus) {
				switch value, isBoolean := item.Bool(); {
				case !isBoolean:
					return env.fail(errors.New("allTrue() and its like need booleans"))
				case value:
					trues++
				default:
					falses++
				}
			}
			return env.one(boolean(holds(trues, falses)))
		}}
	}}
}

func resourceKey(in Expression, _ []Expression) Expression {
	key := child(in, "id")
	key.IsKey = true
	return key
}

func summary(in Expression, t *Type, of func(items []Value) Value) Expression {
	return Expression{Type: t, eval: func(env *Env, focus []Value) []Value { return env.one(of(in.eval(env, focus))) }}
}

func project(in Expression, args []Expression) Expression {
	return oneOf(args, func(env *Env, focus []Value) []Value {
		var result []Value
		for item := range slices.Chunk(in.eval(env, focus), 1) {
			values := args[0].eval(env, item)
			if env.spend(1 + len(values)) {
				result = append(result, values...)
			}
		}
		return result
	})
}

func iif(in Expression, args []Expression) Expression {
	return oneOf(args[1:], func(env *Env, focus []Value) []Value {
		items := in.eval(env, focus)
		if env.truth(args[0].eval(env, items), "iif()") == yes {
			return args[1].eval(env, items)
		}
		if len(args) == 3 {
			return args[2].eval(env, items)
		}
		return nil
	})
}

// oneOf makes an expression each of whose results is a result of one of the sources.
func oneOf(sources []Expression, eval evaluator) Expression {
	first := sources[0]
	e := Expression{Type: first.Type, IsKey: first.IsKey, alternatives: first.Possible(), eval: eval}
	for _, other := range sources[1:] {
		if other.Type != e.Type {
			e.Type = nil
		}
		e.IsKey = e.IsKey && other.IsKey
		e.alternatives = e.alternatives.Or(other.Possible())
	}
	return e
}

// argument evaluates an optional argument. It is not ok when the argument is given and empty.
func (env *Env) argument(args []Expression, focus []Value) (text []byte, ok bool) {
	if len(args) == 0 {
		return nil, true
	}
	v, ok := env.single(args[0].eval(env, focus), "an argument")
	return v.Text(), ok
}

func extension(in Expression, args []Expression) Expression {
	return subset(child(in, "extension"), TypeNamed("Extension"), func(env *Env, focus, items []Value) []Value {
		url, ok := env.argument(args, focus)
		return env.filter(items, func(item []Value) bool {
			return ok && bytes.Equal(item[0].node.GetStringBytes("url"), url)
		})
	})
}

// join gives nothing for no items, which is null in a column.
func join(in Expression, args []Expression) Expression {
	return Expression{Type: stringType, eval: func(env *Env, focus []Value) []Value {
		items := in.eval(env, focus)
		if len(items) == 0 {
			return nil
		}
		separator, _ := env.argument(args, focus)
		parts := make([][]byte, len(items))
		for i, item := range items {
			parts[i] = item.Text()
			if !item.hasText() || !env.spend((len(parts[i])+len(separator))/bytesPerStep) {
				return env.fail(errors.New("join() needs primitive values"))
			}
		}
		return env.one(Value{typ: stringType, text: bytes.Join(parts, separator)})
	}}
}

// call is the operands of a function of one primitive value.
type call struct {
	*Env
	input Value
	args  []Value
}

// onValue builds a function of one primitive value. It gives nothing if its input or a required argument is empty.
func onValue(minArgs, maxArgs int, t *Type, apply func(c call) []Value) function {
	build := func(in Expression, args []Expression) Expression {
		return Expression{Type: t, eval: func(env *Env, focus []Value) []Value {
			input, ok := env.single(in.eval(env, focus), "a function of text or numbers")
			if !ok || !input.hasText() {
				return nil
			}
			c := call{Env: env, input: input}
			for _, arg := range args {
				v, ok := env.single(arg.eval(env, focus), "an argument")
				if !ok {
					break
				}
				c.args = append(c.args, v)
			}
			if len(c.args) < minArgs {
				return nil
			}
			return apply(c)
		}}
	}
	return function{minArgs: minArgs, maxArgs: maxArgs, build: build}
}

// whole returns a value that must be an integer, which what names.
func (env *Env) whole(v Value, what string) (int, bool) {
	n, err := strconv.Atoi(string(v.Text()))
	if err != nil || !v.class().numeric() {
		env.fail(errors.New(what + " must be an integer"))
		return 0, false
	}
	return n, true
}
