package mirror

import (
	"slices"

	"github.com/fhiroperator/fhir-operator/internal/view"
)

// Origin is the kind of manifests that declare a view, or that made a definition.
type Origin int

// The origins.
const (
	// Chosen manifests may change any view.
	Chosen Origin = iota
	// Defaults are the embedded ones, which replace only what they made.
	Defaults
	// Trial manifests are a command's, and not the deployed ones. What they add is not the Deployment's to report.
	Trial
)

func originNames() []string { return []string{Chosen: "chosen", Defaults: "defaults", Trial: "trial"} }

func (o Origin) String() string { return originNames()[o] }

// ParseOrigin reads what String writes.
func ParseOrigin(name string) Origin { return Origin(max(0, slices.Index(originNames(), name))) }

// Declared is the views that a process declares, and how far they may change those of others.
type Declared struct {
	Views  []*view.View
	Origin Origin
	// BesideService says that a Deployment is running, whose views a trial does not replace.
	BesideService bool
	// Adopt is a person's word that these views replace those of the same names, whoever made them.
	Adopt bool
}

func (d Declared) has(name string) bool {
	return slices.ContainsFunc(d.Views, func(v *view.View) bool { return v.Name == name })
}

// includes reports whether a definition is one that they declare.
func (d Declared) includes(def Definition) bool { return slices.ContainsFunc(d.Views, def.defines) }

// mustLeave reports whether a view is someone else's: its newest definition is neither of their origin nor as they
// declare it.
func (d Declared) mustLeave(name string, definitions []Definition) bool {
	if d.mayReplaceAny() || (d.Adopt && d.has(name)) {
		return false
	}
	current := where(definitions, func(def Definition) bool { return def.Name == name && !def.isRetired() })
	if len(current) == 0 {
		return false
	}
	newest := current[len(current)-1]
	return newest.Origin != d.Origin && !d.includes(newest)
}

// mayReplaceAny reports whether they may replace a view whoever made it.
func (d Declared) mayReplaceAny() bool {
	return d.Origin == Chosen || (d.Origin == Trial && !d.BesideService)
}

// mayIndex reports whether it is for them to say which indexes a definition's table has, and the time for it.
func (d Declared) mayIndex(def Definition) bool {
	return def.State == Live && def.Loaded && (d.mayReplaceAny() || def.Origin == d.Origin)
}

// takesOver reports whether a definition that they declare becomes theirs.
func (d Declared) takesOver(def Definition) bool {
	switch d.Origin {
	case Chosen:
		return def.Origin != Chosen
	case Defaults:
		return def.Origin == Trial || (def.Origin == Chosen && d.Adopt)
	default:
		return false
	}
}

// misses reports whether it is for them to say that a definition has left the manifests.
func (d Declared) misses(def Definition) bool {
	return d.Origin != Trial && (def.Origin == d.Origin || def.Origin == Defaults)
}
