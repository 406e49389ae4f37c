package fhirpath

import (
	"errors"
	"fmt"
)

// maxSteps bounds the work spent on one resource, so that no view and resource can stall a page.
const maxSteps = 5_000_000

// bytesPerStep is how much text may be copied for the price of one step.
const bytesPerStep = 8

var errTooMuchWork = fmt.Errorf("evaluation takes more than the limit of %d steps", maxSteps)

// Expression is a compiled FHIRPath expression. It is safe for concurrent use.
type Expression struct {
	// Type is the type of the result, where the expression alone decides it.
	Type *Type
	// IsKey says that the result is what getResourceKey() or getReferenceKey() gives, or part of that.
	IsKey bool
	// Misspelt names each element that no R4 type in its place has, and that so gives nothing. Compile sets it.
	Misspelt []error

	// alternatives says more than Type does, as of a choice.
	alternatives Possible
	// literal is the result, if it is a literal or a constant.
	literal *Value
	eval    evaluator
	// withExtras, if set, makes the same step with a primitive's id and extensions in reach.
	withExtras evaluator
}

// evaluator maps the focus, which $this names, to a result. Neither is ever changed in place.
type evaluator func(env *Env, focus []Value) []Value

// Env is the state of evaluation for one resource at a time. It is not safe for concurrent use.
type Env struct {
	// RowIndex is the value of %rowIndex.
	RowIndex int
	// Bases are the URLs of the server that the resources come from.
	Bases []string

	resource []Value
	// stack backs every collection, so that evaluation does not allocate once it has grown.
	stack []Value
	steps int
	// err is the first failure. Evaluation runs on with empty results, and Evaluate returns it.
	err error
}

// Reset starts on a resource and returns it as a collection. Earlier results are no longer valid.
func (env *Env) Reset(resource Value) []Value {
	env.stack = env.stack[:0]
	env.steps = 0
	env.RowIndex = 0
	env.err = nil
	env.resource = env.one(resource)
	return env.resource
}

// Evaluate applies the expression to a focus.
func (e Expression) Evaluate(env *Env, focus []Value) ([]Value, error) {
	result := e.eval(env, focus)
	return result, env.err
}

func (env *Env) fail(err error) []Value {
	if env.err == nil {
		env.err = err
	}
	return nil
}

// spend counts work, and reports whether evaluation may go on.
func (env *Env) spend(steps int) bool {
	env.steps += steps
	if env.steps > maxSteps {
		env.fail(errTooMuchWork)
	}
	return env.err == nil
}

func (env *Env) since(mark int) []Value { return env.stack[mark:len(env.stack):len(env.stack)] }

func (env *Env) one(v Value) []Value {
	env.stack = append(env.stack, v)
	return env.since(len(env.stack) - 1)
}

// single returns the only item of a collection. More than one is an error, and none is not.
func (env *Env) single(items []Value, what string) (Value, bool) {
	if len(items) > 1 {
		env.fail(errors.New(what + " needs a single value, but found several"))
	}
	if len(items) != 1 {
		return Value{}, false
	}
	return items[0], true
}

// truth is FHIRPath's three-valued logic.
type truth int8

const (
	no truth = iota - 1
	unknown
	yes
)

func (env *Env) truth(items []Value, what string) truth {
	v, ok := env.single(items, what)
	switch {
	case !ok:
		return unknown
	case v.class() == classBoolean && !v.isTrue():
		return no
	default:
		return yes
	}
}

func (env *Env) verdict(t truth) []Value {
	if t == unknown {
		return nil
	}
	return env.one(boolean(t == yes))
}

// filter keeps the items that pass a test. Whatever the test evaluates is discarded.
func (env *Env) filter(items []Value, keep func(item []Value) bool) []Value {
	start := len(env.stack)
	for i := 0; i < len(items) && env.spend(1); i++ {
		mark := len(env.stack)
		kept := keep(items[i : i+1])
		env.stack = env.stack[:mark]
		if kept {
			env.stack = append(env.stack, items[i])
		}
	}
	return env.since(start)
}

func constant(v Value) Expression {
	result := []Value{v}
	return Expression{Type: v.typ, literal: &v, eval: func(*Env, []Value) []Value { return result }}
}
