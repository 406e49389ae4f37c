package fhirpath

import "slices"

// subsetting are the functions that choose among the items of collections, or combine them.
var subsetting = map[string]function{
	"first":    choosing(func(_ *Env, items []Value) []Value { return take(items, 1) }),
	"last":     choosing(func(_ *Env, items []Value) []Value { return skip(items, len(items)-1) }),
	"tail":     choosing(func(_ *Env, items []Value) []Value { return skip(items, 1) }),
	"single":   choosing(theOnly),
	"distinct": choosing((*Env).distinct),
	"skip":     counting("the argument of skip()", skip),
	"take":     counting("the argument of take()", take),

	"intersect": {minArgs: 1, maxArgs: 1, build: intersect},
	"exclude":   {minArgs: 1, maxArgs: 1, build: exclude},
	"union":     {minArgs: 1, maxArgs: 1, build: union},
	"combine":   {minArgs: 1, maxArgs: 1, build: combine},
}

func skip(items []Value, n int) []Value { return items[min(max(n, 0), len(items)):] }
func take(items []Value, n int) []Value { return items[:min(max(n, 0), len(items))] }

func theOnly(env *Env, items []Value) []Value {
	if _, ok := env.single(items, "single()"); !ok {
		return nil
	}
	return items
}

func choosing(choose func(env *Env, items []Value) []Value) function {
	return function{build: func(in Expression, _ []Expression) Expression {
		return subset(in, in.Type, func(env *Env, _, items []Value) []Value { return choose(env, items) })
	}}
}

// counting builds a function that chooses items by their position. Its argument is called what.
func counting(what string, choose func(items []Value, n int) []Value) function {
	return function{minArgs: 1, maxArgs: 1, build: func(in Expression, args []Expression) Expression {
		return subset(in, in.Type, func(env *Env, focus, items []Value) []Value {
			v, ok := env.single(args[0].eval(env, focus), what)
			if !ok {
				return nil
			}
			n, ok := env.whole(v, what)
			if !ok {
				return nil
			}
			return choose(items, n)
		})
	}}
}

func index(input, position Expression) Expression {
	return counting("an index", func(items []Value, i int) []Value {
		if i < 0 {
			return nil
		}
		return take(skip(items, i), 1)
	}).build(input, []Expression{position})
}

func intersect(in Expression, args []Expression) Expression {
	return subset(in, in.Type, func(env *Env, focus, items []Value) []Value {
		others := args[0].eval(env, focus)
		return env.distinct(env.filter(items, func(item []Value) bool { return env.holds(others, item[0]) }))
	})
}

func exclude(in Expression, args []Expression) Expression {
	return subset(in, in.Type, func(env *Env, focus, items []Value) []Value {
		others := args[0].eval(env, focus)
		return env.filter(items, func(item []Value) bool { return !env.holds(others, item[0]) })
	})
}

func combine(in Expression, args []Expression) Expression {
	return oneOf([]Expression{in, args[0]}, func(env *Env, focus []Value) []Value {
		items := slices.Concat(in.eval(env, focus), args[0].eval(env, focus))
		if !env.spend(len(items)) {
			return nil
		}
		return items
	})
}

func union(in Expression, args []Expression) Expression {
	both := combine(in, args)
	return subset(both, both.Type, func(env *Env, _, items []Value) []Value { return env.distinct(items) })
}
