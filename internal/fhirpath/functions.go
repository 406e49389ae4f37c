package fhirpath

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"
)

// builder makes the expression for a call from its input and its arguments.
type builder func(input Expression, args []Expression) Expression

// function describes how a call is parsed and built.
type function struct {
	minArgs, maxArgs int
	// perItem says that the arguments are evaluated on each input item, not on the caller's focus.
	perItem bool
	build   builder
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
	"first":          {build: first},
	"last":           {build: last},
	"distinct":       {build: distinct},
	"extension":      {minArgs: 1, maxArgs: 1, build: extension},
	"join":           {maxArgs: 1, build: join},
	"lowBoundary":    {maxArgs: 1, build: boundary(low)},
	"highBoundary":   {maxArgs: 1, build: boundary(high)},
	"getResourceKey": {build: resourceKey},

	"toString":   onText(0, stringType, func(s, _ string) Value { return str(s) }),
	"lower":      onText(0, stringType, func(s, _ string) Value { return str(strings.ToLower(s)) }),
	"upper":      onText(0, stringType, func(s, _ string) Value { return str(strings.ToUpper(s)) }),
	"length":     onText(0, integerType, func(s, _ string) Value { return integer(utf8.RuneCountInString(s)) }),
	"startsWith": onText(1, booleanType, func(s, arg string) Value { return boolean(strings.HasPrefix(s, arg)) }),
	"endsWith":   onText(1, booleanType, func(s, arg string) Value { return boolean(strings.HasSuffix(s, arg)) }),
	"contains":   onText(1, booleanType, func(s, arg string) Value { return boolean(strings.Contains(s, arg)) }),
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

func first(in Expression, _ []Expression) Expression {
	return subset(in, in.Type, func(_ *Env, _, items []Value) []Value { return items[:min(1, len(items))] })
}

func last(in Expression, _ []Expression) Expression {
	return subset(in, in.Type, func(_ *Env, _, items []Value) []Value { return items[max(0, len(items)-1):] })
}

func distinct(in Expression, _ []Expression) Expression {
	return subset(in, in.Type, func(env *Env, _, items []Value) []Value { return env.distinct(items) })
}

func resourceKey(in Expression, _ []Expression) Expression { return child(in, "id") }

func summary(in Expression, t *Type, of func(items []Value) Value) Expression {
	return Expression{Type: t, eval: func(env *Env, focus []Value) []Value { return env.one(of(in.eval(env, focus))) }}
}

func project(in Expression, args []Expression) Expression {
	return Expression{Type: args[0].Type, eval: func(env *Env, focus []Value) []Value {
		var result []Value
		for item := range slices.Chunk(in.eval(env, focus), 1) {
			values := args[0].eval(env, item)
			if env.spend(1 + len(values)) {
				result = append(result, values...)
			}
		}
		return result
	}}
}

func iif(in Expression, args []Expression) Expression {
	return Expression{Type: common(args[1].Type, args[len(args)-1].Type), eval: func(env *Env, focus []Value) []Value {
		items := in.eval(env, focus)
		if env.truth(args[0].eval(env, items), "iif()") == yes {
			return args[1].eval(env, items)
		}
		if len(args) == 3 {
			return args[2].eval(env, items)
		}
		return nil
	}}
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

func onText(arity int, t *Type, apply func(s, arg string) Value) function {
	build := func(in Expression, args []Expression) Expression {
		return Expression{Type: t, eval: func(env *Env, focus []Value) []Value {
			v, ok := env.single(in.eval(env, focus), "a string function")
			arg, hasArg := env.argument(args, focus)
			if !ok || !hasArg || !v.hasText() {
				return nil
			}
			return env.one(apply(string(v.Text()), string(arg)))
		}}
	}
	return function{minArgs: arity, maxArgs: arity, build: build}
}
