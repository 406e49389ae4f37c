package mirror

import (
	"maps"

	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Snapshot is the definitions that a replica may write, and why there are others that it may not.
type Snapshot struct {
	// targets are in the order of their ids, which definitions and declared have too.
	targets     []projection.Target
	definitions map[int]Definition
	declared    []int
	// adopted are those of declared that are to get their origin.
	adopted  []int
	problems []report.Problem
	// failed holds, by name, the views whose objects could not be changed, and mended says of others what was.
	failed map[string]error
	mended []report.Change
}

// match picks the definitions to write: each declared one, and the live one that it is being built to replace.
func match(definitions []Definition, declared Declared) Snapshot {
	s := Snapshot{definitions: map[int]Definition{}}
	definitions = where(definitions, func(d Definition) bool { return !d.isRetired() })
	own := map[string]Definition{}
	for _, v := range declared.Views {
		same := where(definitions, func(d Definition) bool { return d.defines(v) })
		if len(same) == 0 {
			s.flagMissing(v.Name, declared, definitions)
			continue
		}
		newest := same[len(same)-1]
		own[v.Name] = newest
		s.declared = append(s.declared, newest.ID)
		if declared.takesOver(newest) {
			s.adopted = append(s.adopted, newest.ID)
		}
	}
	for _, d := range definitions {
		if !declared.has(d.Name) {
			s.flagUndeclared(d, declared)
			continue
		}
		isOwn := own[d.Name].ID == d.ID
		isBeingReplaced := own[d.Name].State == Building && d.State == Live
		if !isOwn && !isBeingReplaced {
			continue
		}
		if d.IsDamaged() {
			s.flag(report.DamageProblem(d.Name, d.Damage))
		}
		if d.isWritable() {
			s.targets = append(s.targets, d.target())
			s.definitions[d.ID] = d
		}
	}
	return s
}

func (s *Snapshot) flag(problem report.Problem) { s.problems = report.AppendNew(s.problems, problem) }

// flagMissing says why the database does not have a declared definition.
func (s *Snapshot) flagMissing(name string, declared Declared, definitions []Definition) {
	subject := report.OfView(name)
	switch {
	case !declared.mustLeave(name, definitions):
		const detail = "the database does not have this definition of the view, so nothing is written for it: " +
			"an older one comes back by itself once no replica has had the newer for %s"
		s.flag(report.Superseded.About(subject, detail, report.Span(abandonedAfter)))
	case declared.Origin == Defaults:
		const detail = "the view differs from the embedded defaults, which did not make it, so it is left alone " +
			"and not updated from here: give manifests, or replace it with operator sweep --adopt"
		s.flag(report.Unadopted.About(subject, detail))
	default:
		const detail = "the running Deployment has another definition of the view, so it is left alone: " +
			"deploy these manifests, or try the view under another name"
		s.flag(report.Unadopted.About(subject, detail).WithNext("operator status"))
	}
}

func (s *Snapshot) flagUndeclared(d Definition, declared Declared) {
	if d.State != Live || d.Condition == Lost || !declared.misses(d) {
		return
	}
	const detail = "the view is not in the manifests, so its table is kept and no longer updated: " +
		"declare it again, or drop it"
	s.flag(report.Undeclared.About(report.OfView(d.Name), detail))
}

// after adds how the planner's steps went. A view's failure takes the place of its problems.
func (s Snapshot) after(mended []report.Change, failed map[string]error) Snapshot {
	s.mended = mended
	s.failed = failed
	s.problems = where(s.problems, func(p report.Problem) bool { return failed[p.Subject.Name] == nil })
	return s
}

// without leaves out all that is about some views, by name.
func (s Snapshot) without(leftOut func(name string) bool) Snapshot {
	s.targets = where(s.targets, func(t projection.Target) bool { return !leftOut(t.View.Name) })
	s.problems = where(s.problems, func(p report.Problem) bool { return !leftOut(p.Subject.Name) })
	s.failed = maps.Clone(s.failed)
	maps.DeleteFunc(s.failed, func(name string, _ error) bool { return leftOut(name) })
	return s
}

func (s Snapshot) byType() map[string][]projection.Target {
	groups := map[string][]projection.Target{}
	for _, t := range s.targets {
		groups[t.View.Resource] = append(groups[t.View.Resource], t)
	}
	return groups
}

func (s Snapshot) isLoaded(t projection.Target) bool { return s.definitions[t.ID].Loaded }

func (s Snapshot) isBuilding(t projection.Target) bool { return s.definitions[t.ID].State == Building }
