package mirror

import (
	"slices"

	"github.com/fhiroperator/fhir-operator/internal/view"
)

// planner chooses the changes that bring the stored definitions in line with the declared views, one at a time. It
// does no I/O.
type planner struct {
	declared Declared
	// goesBackAtOnce returns to an older definition without waiting for the newer to be abandoned.
	goesBackAtOnce bool
	// mends says whose damaged and outdated objects to deal with, by the view's name.
	mends func(name string) bool

	// failed holds, by name, the views for which a step has failed. They get no other.
	failed map[string]error
	// refitted are the definitions that have had their one refit.
	refitted []int
}

// action is what a step asks of the Catalog.
type action string

const (
	retire action = "retire"
	create action = "create"
	refit  action = "refit"
)

// step is one change.
type step struct {
	action action
	name   string
	// definition is the one to retire or refit, or the newest that a created one follows.
	definition Definition
	// view is the one to create.
	view *view.View
	// note is for the report, if the step mends something.
	note string
}

// next returns the first change that the store needs, if any.
func (p *planner) next(definitions []Definition) (step, bool) {
	mayChange := func(name string) bool { return p.failed[name] == nil && !p.declared.mustLeave(name, definitions) }
	current := where(definitions, func(d Definition) bool { return !d.isRetired() && mayChange(d.Name) })
	for _, d := range current {
		if s, needed := p.retiring(d); needed {
			return s, true
		}
	}
	for _, v := range p.declared.Views {
		own := where(definitions, func(d Definition) bool { return d.Name == v.Name })
		if s, needed := p.creating(v, own); needed && mayChange(v.Name) {
			return s, true
		}
	}
	for _, d := range current {
		if s, needed := p.refitting(d); needed {
			return s, true
		}
	}
	return step{}, false
}

// took notes how a step went, so that it is not chosen for ever.
func (p *planner) took(s step, err error) {
	if s.action == refit {
		p.refitted = append(p.refitted, s.definition.ID)
	}
	if err == nil {
		return
	}
	if p.failed == nil {
		p.failed = map[string]error{}
	}
	p.failed[s.name] = err
}

func (p *planner) retiring(d Definition) (step, bool) {
	s := step{action: retire, name: d.Name, definition: d}
	if d.State == Building {
		return s, !p.declared.includes(d) && p.isAbandoned(d)
	}
	if p.declared.has(d.Name) {
		s.note = d.Damage + ", so a new one is made and loaded, without the old grants and policies"
	}
	return s, d.Condition == Lost && p.mends(d.Name)
}

// creating is given all the definitions that a view's name has had.
func (p *planner) creating(v *view.View, definitions []Definition) (step, bool) {
	same := where(definitions, func(d Definition) bool { return d.defines(v) })
	if slices.ContainsFunc(same, Definition.isWritable) {
		return step{}, false
	}
	newest := Definition{ID: NoDefinition}
	for _, d := range definitions {
		if !d.isRetired() {
			newest = d
		}
	}
	s := step{action: create, name: v.Name, definition: newest, view: v}
	isRollback := len(same) > 0 && newest.ID != NoDefinition
	switch {
	case newest.defines(v):
		s.note = newest.Damage + ", so it is built again"
		return s, p.mends(v.Name)
	case isRollback:
		return s, p.isAbandoned(newest)
	default:
		return s, true
	}
}

// refitting leaves an incomplete view that is not declared as it is, since someone may be dropping it.
func (p *planner) refitting(d Definition) (step, bool) {
	note := d.Damage + ", so its functions, indexes and _projection view were made again where needed"
	s := step{action: refit, name: d.Name, definition: d, note: note}
	needsIt := d.Condition == Outdated || (d.Condition == Incomplete && p.declared.has(d.Name))
	return s, needsIt && p.mends(d.Name) && !slices.Contains(p.refitted, d.ID)
}

func (p *planner) isAbandoned(d Definition) bool {
	return p.goesBackAtOnce || d.SinceKeepalive > abandonedAfter
}
