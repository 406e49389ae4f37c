package subscriptions

import (
	"slices"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Repair works out what would make the server meet one declaration.
func Repair(d Declared, observed Observed, options Options) Diff {
	p := newPlanner(d, observed, options)
	copies := p.observed.Copies
	off := slices.IndexFunc(copies, func(l Live) bool { return l.Status == Off })
	switch {
	case observed.Doubt != nil:
		p.flag(report.Incomplete, "nothing is written, since a copy may be unseen: %v", observed.Doubt)
	case len(copies) == 0 && d.Absent:
	case len(copies) == 0:
		p.createOrAdopt(observed.Twins)
	case observed.Shared != "":
		p.flag(report.Conflict, "one Subscription carries the tags of both %s and %s", d.Name, observed.Shared)
	case p.systemsDisagree():
		const detail = "%s carry the tag under different systems: if they are the same Subscription, " +
			"delete all but one, and otherwise declare the tag as system|code"
		p.flag(report.Conflict, detail, refs(copies))
	case off >= 0 && !options.Reactivate:
		p.flag(report.Off, "%s is off, so it sends nothing, and the operator leaves it alone", copies[off].Ref())
	case d.IsUnadopted(copies) && !options.Adopt:
		const detail = "%s differs from the embedded defaults, which did not make it, so it is left alone: " +
			"give manifests, or overwrite it with operator reconcile %s --adopt"
		p.flag(report.Unadopted, detail, refs(copies), d.Name)
	case d.Absent:
		p.diff.Waiting = slices.ContainsFunc(copies, p.activating)
		for _, l := range copies {
			p.diff.Steps = append(p.diff.Steps, p.deletion(l, "it is declared absent"))
		}
	default:
		p.diff.Waiting = slices.ContainsFunc(copies, p.activating)
		// A duplicate may be the only copy that has a kept secret.
		if resolved, ok := p.resolved(copies[0]); ok {
			p.keep(resolved, copies[0])
			p.removeDuplicates(copies[0], copies[1:])
		}
	}
	return p.diff
}

// IsUnadopted reports whether the embedded defaults must leave a tag's copies alone.
func (d Declared) IsUnadopted(copies []Live) bool {
	isTheirs := func(l Live) bool { return l.Mark == MadeByDefaults || d.isMetBy(l) }
	return d.Default && len(copies) > 0 && !slices.ContainsFunc(copies, isTheirs)
}

// systemsDisagree is true when two copies may belong to different applications that chose the same code.
// A tag without a system is the operator's own, and agrees with any.
func (p *planner) systemsDisagree() bool {
	var shared []string
	for _, l := range p.observed.Copies {
		systems := l.systems(p.declared.Tag)
		if len(systems) == 0 {
			continue
		}
		if shared == nil {
			shared = systems
		}
		shared = slices.DeleteFunc(shared, func(s string) bool { return !slices.Contains(systems, s) })
		if len(shared) == 0 {
			return true
		}
	}
	return false
}

// resolved returns the declaration with its kept secrets filled in from a live copy.
func (p *planner) resolved(live Live) (Declared, bool) {
	d, ok := p.declared.resolve(live)
	if !ok {
		p.flag(report.BadManifest, "the server does not have the secret that %s stands for, so "+
			"nothing is written: give manifests that take it from the environment or a file", Keep)
	}
	return d, ok
}

// flagIfRefused reports whether the declared criteria must not come into force. Flaws that are in force already are no
// reason.
func (p *planner) flagIfRefused(inForce []Flaw) bool {
	if flaw, adds := p.declared.flawBeyond(inForce); adds {
		p.flag(report.Refused, "the criteria are not written: %s", flaw)
		return true
	}
	if p.options.Refusal != nil {
		const detail = "the server refuses the criteria as a search, so they are not written: %v"
		p.advise("operator diff", report.Refused, detail, p.options.Refusal)
	}
	return p.options.Refusal != nil
}

// createOrAdopt is for a tag that no Subscription has.
func (p *planner) createOrAdopt(twins []Live) {
	const secondRoute = "no Subscription has the tag, but this endpoint already gets %s from %s"
	selected := TypeOf(p.declared.Criteria)
	switch {
	case len(twins) == 0 || p.options.Force && !p.options.Adopt:
		p.create()
	case len(twins) > 1 || twins[0].IsForOnePlan():
		p.advise("operator reconcile SUBJECT --force", report.Conflict, secondRoute, selected, refs(twins))
	case !p.options.Adopt:
		twin := twins[0].Ref() + " (" + twins[0].Status + ")"
		p.advise("operator reconcile SUBJECT --adopt", report.Conflict, secondRoute, selected, twin)
	default:
		p.diff.Waiting = p.activating(twins[0])
		e := edit{json: twins[0].JSON}
		e.tag(p.declared.Tag)
		e.mark(p.origin())
		p.write(report.Adopt, twins[0], e)
	}
}

// origin is the mark of a Subscription that this declaration creates or adopts.
func (p *planner) origin() Mark {
	if p.declared.Default {
		return MadeByDefaults
	}
	return Unmarked
}

func (p *planner) create() {
	var tolerated []Flaw
	if p.observed.HadFlaws { // Wrong matches do less harm than the silence of a Subscription that stays deleted.
		tolerated = WithEffect(p.declared.Flaws(), Mismatches)
	}
	d, ok := p.resolved(Live{})
	if !ok || p.flagIfRefused(tolerated) {
		return
	}
	e := correct(d, blank(d, p.options.Trial), p.observed.Now, func(string) bool { return false })
	e.tag(d.Tag)
	e.mark(p.origin())
	p.write(report.Create, Live{}, e)
}

// keep corrects the copy that stays.
func (p *planner) keep(d Declared, first Live) {
	reviving := p.options.Reactivate && !first.IsOn()
	inForce := Flaws(first.Criteria)
	if reviving {
		inForce = WithEffect(inForce, Mismatches)
	}
	refused := (reviving || !SameCriteria(first.Criteria, d.Criteria)) && p.flagIfRefused(inForce)
	if flaws := WithEffect(d.Flaws(), Mismatches); len(flaws) > 0 && !refused {
		p.flag(report.Mismatched, "it does not deliver what its criteria say: %s", flaws[0])
	}
	e := correct(d, first, p.observed.Now, func(field string) bool {
		if field == FieldEnd {
			return p.options.KeepEnd
		}
		return refused || p.flagIfContested(first, field)
	})
	action := p.markWriter(&e, d, first)
	p.takeOverSystem(&e, first)
	switch {
	case p.activating(first):
	case first.Status == Requested:
		p.flag(report.Stuck, "%s has stayed requested for over %s: the server may not have %s channels enabled",
			first.Ref(), report.Span(p.options.Deadline), first.Channel.Type)
	case reviving && !refused:
		action = report.Reactivate
		e.status(first.Status, Requested)
		e.set("error", nil)
	case first.Status == Errored:
		p.flag(report.Errored, "the server has set %s to error, so it delivers nothing", first.Ref())
	}
	if len(e.fields) > 0 {
		p.write(action, first, e)
	}
}

// markWriter notes on the copy whose manifests shape it, and returns what kind of write that makes it.
func (p *planner) markWriter(e *edit, d Declared, first Live) report.Action {
	const keptBy, defaults = "kept by", "the embedded defaults"
	isUnchanged := len(e.fields) == 0
	switch {
	case d.Default && p.options.Adopt && first.Mark != MadeByDefaults:
		e.mark(MadeByDefaults)
		e.fields = append(e.fields, report.Field{Name: keptBy, After: defaults})
		return report.Adopt
	case d.Default:
	case isUnchanged && d.isMetBy(first) && p.defaultsWouldChange(first):
		e.mark(Unmarked)
		e.fields = append(e.fields, report.Field{Name: keptBy, Before: defaults, After: "these manifests"})
	case isUnchanged:
	case p.options.Command:
		e.mark(EditedByCommand)
	default:
		e.mark(Unmarked)
	}
	return report.Update
}

// defaultsWouldChange is true of a copy that they made, and that someone has since changed by hand.
func (p *planner) defaultsWouldChange(live Live) bool {
	return live.Mark == MadeByDefaults && slices.ContainsFunc(p.options.Defaults, func(d Declared) bool {
		return live.Carries(d.Tag) && !d.isMetBy(live)
	})
}

func (p *planner) flagIfContested(live Live, field string) bool {
	if !slices.Contains(p.options.Contested, field) || p.declared.Overrules(live) {
		return false
	}
	p.flag(report.Contested, "another writer keeps putting %s back, so it is left alone for now", field)
	return true
}

// takeOverSystem lets a program that searches by system|code find the copy that stays, or it would make its own again.
func (p *planner) takeOverSystem(e *edit, first Live) {
	i := slices.IndexFunc(p.observed.Copies, func(l Live) bool { return len(l.systems(p.declared.Tag)) > 0 })
	if i >= 0 && len(first.systems(p.declared.Tag)) == 0 {
		e.tag(Tag{p.observed.Copies[i].systems(p.declared.Tag)[0], p.declared.Tag.Code})
	}
}

// removeDuplicates deletes none that may deliver what the first copy does not, until that has been read back as right.
func (p *planner) removeDuplicates(first Live, duplicates []Live) {
	correcting := len(p.diff.Steps) > 0 && !slices.ContainsFunc(p.diff.Problems, func(problem report.Problem) bool {
		return problem.Kind == report.Contested || problem.Kind == report.Refused
	})
	for _, l := range duplicates {
		deletion := p.deletion(l, "it duplicates "+first.Ref())
		switch {
		case p.declared.keepsOtherSecrets(first, l):
			const detail = "%s and %s differ in a secret that these manifests do not have, " +
				"so both stay and patients may get each message twice"
			p.advise("operator reconcile SUBJECT --manifests DIR", report.Conflict, detail, first.Ref(), l.Ref())
		case p.declared.isMetBy(first) || deliverAlike(first, l):
			p.diff.Steps = append(p.diff.Steps, deletion)
		case correcting:
			p.diff.Afterwards = append(p.diff.Afterwards, deletion)
		}
	}
}

func (p *planner) deletion(l Live, why string) Step {
	return p.step(report.Delete, l, edit{notes: []string{why}, fields: []report.Field{
		{Name: FieldCriteria, Before: l.Criteria},
		{Name: fieldEndpoint, Before: p.declared.Channel.Mask(l.Channel.Endpoint)},
	}})
}
