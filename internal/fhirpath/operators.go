package fhirpath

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
		return union(left, []Expression{right})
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
		decided := op == "and" && a == no || (op == "or" || op == "implies") && a == yes
		if decided {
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
