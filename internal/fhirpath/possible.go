package fhirpath

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Possible lists the types that an item may have. Its zero value allows any.
type Possible struct {
	isKnown bool
	// types are sorted by name. There are none after a misspelt element.
	types []*Type
}

func only(types ...*Type) Possible {
	isAbstract := func(t *Type) bool {
		return t == nil || slices.Contains([]string{"Resource", "DomainResource", "Element", "BackboneElement"}, t.Name)
	}
	if slices.ContainsFunc(types, isAbstract) {
		return Possible{}
	}
	slices.SortFunc(types, func(a, b *Type) int { return cmp.Compare(a.Name, b.Name) })
	return Possible{isKnown: true, types: slices.Compact(types)}
}

// Possible returns the types that a result may have.
func (e Expression) Possible() Possible {
	if e.alternatives.isKnown {
		return e.alternatives
	}
	return only(e.Type)
}

// Or allows what either allows.
func (p Possible) Or(other Possible) Possible {
	if !p.isKnown || !other.isKnown {
		return Possible{}
	}
	return only(slices.Concat(p.types, other.types)...)
}

// Equal reports whether the two allow the same.
func (p Possible) Equal(other Possible) bool {
	return p.isKnown == other.isKnown && slices.Equal(p.types, other.types)
}

// children returns the types of the elements of one name.
func (p Possible) children(name string) Possible {
	if !p.isKnown {
		return p
	}
	var types []*Type
	for _, t := range p.types {
		e := t.element(name)
		if e.typ != nil {
			types = append(types, e.typ)
		}
		types = slices.AppendSeq(types, maps.Values(e.choices))
	}
	return only(types...)
}

// misspelling says so if none of the types has an element of that name.
func (p Possible) misspelling(name string) (message string, found bool) {
	names := p.elementNames()
	// JSON keeps a primitive's extensions under its name with an underscore, which works as a path too.
	if len(names) == 0 || slices.Contains(names, strings.TrimPrefix(name, "_")) {
		return "", false
	}
	distance := func(known string) int {
		return levenshtein.ComputeDistance(strings.ToLower(known), strings.ToLower(name))
	}
	nearest := slices.MinFunc(names, func(a, b string) int {
		return cmp.Or(cmp.Compare(distance(a), distance(b)), cmp.Compare(a, b))
	})
	owner := "no type that may stand there has an element"
	if len(p.types) == 1 {
		owner = p.types[0].Name + " has no element"
	}
	return fmt.Sprintf("%s %q, so it gives nothing: the nearest is %q", owner, name, nearest), true
}

func (p Possible) elementNames() (names []string) {
	for _, t := range p.types {
		if t.Is("Resource") {
			names = append(names, "resourceType")
		}
		for ; t != nil; t = t.base {
			names = slices.AppendSeq(names, maps.Keys(t.elements))
		}
	}
	return names
}
