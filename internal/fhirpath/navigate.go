package fhirpath

import "github.com/valyala/fastjson"

// reach is how much of a primitive element a step loads.
type reach uint8

const (
	valueOnly reach = iota
	// valueAndExtras also loads its id and extensions, which JSON keeps apart, under _name.
	valueAndExtras
)

// child steps from each item of input to its elements of one name.
func child(input Expression, name string) Expression {
	from := input.eval
	if input.withExtras != nil && (name == "extension" || name == "id") {
		from = input.withExtras
	}
	// Most items have the type that the path predicts, which spares a lookup.
	expected := input.Type.element(name)
	step := func(r reach) evaluator {
		return func(env *Env, focus []Value) []Value {
			items := from(env, focus)
			start := len(env.stack)
			for _, item := range items {
				e := expected
				if item.typ != input.Type {
					e = item.typ.element(name)
				}
				env.pushChildren(item, name, e, r)
			}
			if !env.spend(len(items) + len(env.stack) - start) {
				return nil
			}
			return env.since(start)
		}
	}
	return Expression{
		Type:         expected.typ,
		alternatives: input.Possible().children(name),
		eval:         step(valueOnly),
		withExtras:   step(valueAndExtras),
	}
}

func (env *Env) pushChildren(parent Value, name string, e element, r reach) {
	object := parent.node.GetObject()
	if object == nil {
		object = parent.extras.GetObject()
	}
	if object == nil {
		return
	}
	typ := e.typ
	if e.choices != nil {
		object.Visit(func(key []byte, _ *fastjson.Value) {
			if t := e.choices[string(key)]; t != nil {
				name = string(key)
				typ = t
			}
		})
	}
	node := object.Get(name)
	var extra *fastjson.Value
	if r == valueAndExtras {
		extra = object.Get("_" + name)
	}
	nodes := node.GetArray()
	extraNodes := extra.GetArray()
	if nodes == nil && extraNodes == nil {
		env.push(node, extra, typ)
	}
	for i := range max(len(nodes), len(extraNodes)) {
		env.push(at(nodes, i), at(extraNodes, i), typ)
	}
}

func at(nodes []*fastjson.Value, i int) *fastjson.Value {
	if i < len(nodes) {
		return nodes[i]
	}
	return nil
}

func (env *Env) push(node, extras *fastjson.Value, typ *Type) {
	switch {
	case node == nil || node.Type() == fastjson.TypeNull || node.Type() == fastjson.TypeArray:
		if extras.GetObject() != nil {
			env.stack = append(env.stack, Value{extras: extras, typ: typ})
		}
	case typ != nil && typ.Name == "Resource":
		env.stack = append(env.stack, Resource(node))
	default:
		env.stack = append(env.stack, Value{node: node, extras: extras, typ: typ})
	}
}

// subset makes an expression that selects among the items of input. A primitive's extensions stay in reach.
func subset(input Expression, t *Type, choose func(env *Env, focus, items []Value) []Value) Expression {
	over := func(from evaluator) evaluator {
		if from == nil {
			return nil
		}
		return func(env *Env, focus []Value) []Value { return choose(env, focus, from(env, focus)) }
	}
	e := Expression{Type: t, IsKey: input.IsKey, eval: over(input.eval), withExtras: over(input.withExtras)}
	if t == input.Type {
		e.alternatives = input.alternatives
	}
	return e
}

// ForIteration returns the expression for use where each item becomes the focus of others, which may ask for a
// primitive's id or extensions.
func (e Expression) ForIteration() Expression {
	if withExtras := e.withExtras; withExtras != nil && (e.Type == nil || e.Type.Primitive()) {
		e.eval = func(env *Env, focus []Value) []Value {
			return env.filter(withExtras(env, focus), func(item []Value) bool {
				onlyExtras := item[0].node == nil && item[0].extras != nil
				return !onlyExtras
			})
		}
	}
	return e
}

// ofType takes each primitive type as independent, as FHIR asks: a code is not selected as a string.
func ofType(input Expression, t *Type) Expression {
	return subset(input, t, func(env *Env, _, items []Value) []Value {
		return env.filter(items, func(item []Value) bool {
			return item[0].typ == t || !t.Primitive() && item[0].typ.Is(t.Name)
		})
	})
}

func isType(input Expression, t *Type) Expression {
	return Expression{Type: booleanType, eval: func(env *Env, focus []Value) []Value {
		v, ok := env.single(input.eval(env, focus), "is")
		if !ok {
			return nil
		}
		return env.one(boolean(v.typ.Is(t.Name)))
	}}
}
