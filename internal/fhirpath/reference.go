package fhirpath

import (
	"bytes"
	"slices"
	"strings"
)

// Reference is a literal reference, which may be absolute or name a version. It shares memory with its text.
type Reference struct {
	// Base is what stands before the type.
	Base, Type, ID []byte
}

// ParseReference is not ok for a reference that names no resource by type and id.
func ParseReference(text []byte) (Reference, bool) {
	text, _, _ = bytes.Cut(text, []byte("/_history/"))
	slash := bytes.LastIndexByte(text, '/')
	if slash <= 0 || slash == len(text)-1 || bytes.ContainsAny(text, "?#") {
		return Reference{}, false
	}
	typeStart := bytes.LastIndexByte(text[:slash], '/') + 1
	return Reference{Base: text[:typeStart], Type: text[typeStart:slash], ID: text[slash+1:]}, true
}

// IsLocal reports whether a reference is relative, or under one of the server's own bases.
func (r Reference) IsLocal(bases []string) bool {
	if !bytes.Contains(r.Base, []byte("//")) {
		return true
	}
	base := strings.TrimSuffix(string(r.Base), "/")
	return slices.ContainsFunc(bases, func(own string) bool { return strings.EqualFold(own, base) })
}

// referenceKey returns the id in each local reference to a t, or to any resource when t is nil.
func referenceKey(in Expression, t *Type) Expression {
	return Expression{Type: stringType, IsKey: true, eval: func(env *Env, focus []Value) []Value {
		items := in.eval(env, focus)
		start := len(env.stack)
		for _, item := range items {
			reference, ok := ParseReference(item.node.GetStringBytes("reference"))
			if ok && reference.IsLocal(env.Bases) && (t == nil || t.Name == string(reference.Type)) {
				env.stack = append(env.stack, Value{typ: stringType, text: reference.ID})
			}
		}
		return env.since(start)
	}}
}
