package mirror

import (
	"context"
	"slices"

	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

// planner chooses the changes that bring the stored definitions in line with the declared views, one at a time.
type planner struct {
	catalog  Catalog
	declared Declared
	// rebuild goes back to an older definition without waiting for the newer to be abandoned.
	rebuild bool
	// mends says whose damaged and outdated objects to deal with, by the view's name.
	mends func(name string) bool

	refitted []int
}

// step is one change.
type step struct {
	view string
	take func(context.Context) error
	// note is for the report, if the step mends something.
	note string
}

// next returns the first change that the store needs, if any. It passes over the views for which one has failed.
func (p *planner) next(definitions []Definition, failed map[string]error) (step, bool) {
	isOthers := func(name string) bool { return p.declared.mustLeave(name, definitions) }
	current := where(definitions, func(d Definition) bool { return d.State != Retired && !isOthers(d.Name) })
	for _, d := range current {
		if s, needed := p.retiring(d); needed {
			return s, true
		}
	}
	for _, v := range p.declared.Views {
		own := where(definitions, func(d Definition) bool { return d.Name == v.Name })
		if s, needed := p.creating(v, own); needed && failed[v.Name] == nil && !isOthers(v.Name) {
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

func (p *planner) isAbandoned(d Definition) bool { return p.rebuild || d.Unclaimed > abandonedAfter }

func (p *planner) retiring(d Definition) (step, bool) {
	s := step{view: d.Name, take: func(ctx context.Context) error { return p.catalog.Retire(ctx, d) }}
	if d.State == Building {
		return s, !slices.ContainsFunc(p.declared.Views, d.defines) && p.isAbandoned(d)
	}
	if p.declared.has(d.Name) {
		s.note = d.Damage + ", so a new one is made and loaded, without the old grants and policies"
	}
	return s, d.Condition == Lost && p.mends(d.Name)
}

// creating is given all the definitions that a view's name has had.
func (p *planner) creating(v *view.View, definitions []Definition) (step, bool) {
	var newest Definition
	var isCurrent, wasReplaced bool
	for _, d := range definitions {
		if d.State != Retired {
			newest = d
		}
		if d.defines(v) {
			isCurrent = isCurrent || d.isWritable()
			wasReplaced = wasReplaced || !d.isWritable()
		}
	}
	s := step{
		view: v.Name,
		take: func(ctx context.Context) error { return p.catalog.Create(ctx, v, p.declared.Origin, newest.ID) },
	}
	switch {
	case isCurrent:
		return s, false
	case newest.defines(v):
		s.note = newest.Damage + ", so it is built again"
		return s, p.mends(v.Name)
	}
	return s, newest.ID == 0 || !wasReplaced || p.isAbandoned(newest)
}

// refitting leaves an incomplete view that is not declared as it is, since someone may be dropping it.
func (p *planner) refitting(d Definition) (step, bool) {
	s := step{view: d.Name, take: func(ctx context.Context) error {
		p.refitted = append(p.refitted, d.ID)
		return p.catalog.Refit(ctx, projection.Target{ID: d.ID, View: d.View})
	}}
	s.note = d.Damage + ", so its functions, indexes and _projection view were made again where needed"
	needsIt := d.Condition == Outdated || d.Condition == Incomplete && p.declared.has(d.Name)
	return s, needsIt && p.mends(d.Name) && !slices.Contains(p.refitted, d.ID)
}
