package subscriptions

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Observed is what the server holds for one declaration.
type Observed struct {
	// Copies carry the declared tag.
	Copies []Live
	// Twins are undeclared Subscriptions with the same endpoint and resource type. They matter only without copies.
	Twins []Live
	// Shared names another declaration whose tag one of the copies also carries.
	Shared string
	// Doubt, if set, says why there may be more copies or twins than these.
	Doubt error
	// HadFlaws says that an earlier copy had the Flaws of the declared criteria. It matters only without copies.
	HadFlaws bool
	// Now is the server's time.
	Now time.Time
}

// Options are what a person, or the memory of earlier passes, adds to a declaration.
type Options struct {
	Adopt, Force, Reactivate bool
	// Command says that a person or a script runs this pass, and not the service.
	Command bool
	// Trial says that the declaration is not the deployed one, so nothing will keep what it creates.
	Trial bool
	// Deadline is how long a copy may stay requested before it counts as stuck.
	Deadline time.Duration
	// Contested lists the fields that another writer keeps putting back.
	Contested []string
	// Defaults are the embedded ones.
	Defaults []Declared
	// KeepEnd leaves an end that the server has cut short.
	KeepEnd bool
	// Refusal, if set, is the server's answer to the declared criteria as a search.
	Refusal error
}

// Step is one write. Body is empty for a delete, and Target for a create.
type Step struct {
	Change report.Change
	Target Live
	Body   string
}

// Diff is what stands between one declaration and the server.
type Diff struct {
	Steps []Step
	// Afterwards is what the next diff will hold, once Steps have been read back.
	Afterwards []Step
	Problems   []report.Problem
	// Waiting says that the server is still activating a copy, so the steps must wait.
	Waiting bool
	State   report.Subscription
}

// planner works one diff out.
type planner struct {
	declared Declared
	observed Observed
	options  Options
	diff     Diff
}

func newPlanner(d Declared, observed Observed, options Options) *planner {
	observed.Copies = slices.SortedFunc(slices.Values(observed.Copies), First)
	p := &planner{declared: d, observed: observed, options: options}
	p.describe()
	return p
}

// Repair works out what would make the server meet one declaration.
func Repair(d Declared, observed Observed, options Options) Diff {
	p := newPlanner(d, observed, options)
	isOff := func(l Live) bool { return l.Status == Off }
	switch off := slices.IndexFunc(p.observed.Copies, isOff); {
	case p.observed.Doubt != nil:
		p.flag(report.Incomplete, "nothing is written, since a copy may be unseen: %v", p.observed.Doubt)
	case len(p.observed.Copies) == 0 && d.Absent:
	case len(p.observed.Copies) == 0:
		p.missing()
	case p.observed.Shared != "":
		p.flag(report.Conflict, "one Subscription carries the tags of both %s and %s", d.Name, p.observed.Shared)
	case p.systemsDisagree():
		p.flag(report.Conflict, "%s carry the tag under different systems: if they are the same "+
			"Subscription, delete all but one, and otherwise declare the tag as system|code", refs(p.observed.Copies))
	case off >= 0 && !p.options.Reactivate:
		p.flag(report.Off, "%s is off, so nothing is written for this tag", p.observed.Copies[off].Ref())
	case d.IsUnadopted(p.observed.Copies) && !p.options.Adopt:
		p.flag(report.Unadopted, "%s differs from the embedded defaults, which did "+
			"not make it, so it is left alone: give manifests, or overwrite it with operator reconcile %s --adopt", refs(p.observed.Copies), d.Name)
	case d.Absent:
		p.diff.Waiting = slices.ContainsFunc(p.observed.Copies, p.activating)
		for _, l := range p.observed.Copies {
			p.diff.Steps = append(p.diff.Steps, p.deletion(l, "it is declared absent"))
		}
	default:
		p.diff.Waiting = slices.ContainsFunc(p.observed.Copies, p.activating)
		// A duplicate may be the only copy that has a kept secret.
		if resolved, ok := p.resolved(p.observed.Copies[0]); ok {
			p.keep(resolved, p.observed.Copies[0])
			p.removeDuplicates(p.observed.Copies[0], p.observed.Copies[1:])
		}
	}
	return p.diff
}

// IsUnadopted reports whether the embedded defaults must leave a tag's copies alone.
func (d Declared) IsUnadopted(copies []Live) bool {
	isTheirs := func(l Live) bool { return l.Mark == MadeByDefaults || d.isMetBy(l) }
	return d.Default && len(copies) > 0 && !slices.ContainsFunc(copies, isTheirs)
}

func (p *planner) describe() {
	p.diff.State = report.Subscription{
		Name: p.declared.Name, Owner: p.declared.Owner, Criteria: p.declared.Criteria, Queue: p.declared.Channel.Queue(),
		Endpoint: p.declared.Channel.Mask(p.declared.Channel.Endpoint), Status: report.StatusMissing, Copies: len(p.observed.Copies),
	}
	switch {
	case len(p.observed.Copies) > 0:
		p.diff.State.ID, p.diff.State.Status = p.observed.Copies[0].ID, p.observed.Copies[0].Status
	case p.observed.Doubt != nil:
		p.diff.State.Status = report.StatusUnknown
	case p.declared.Absent:
		p.diff.State.Status = report.StatusAbsent
	}
	if p.declared.Channel.Endpoint == "" && len(p.observed.Copies) > 0 {
		channel := p.observed.Copies[0].Channel
		p.diff.State.Endpoint = p.declared.Channel.Mask(channel.Endpoint)
		p.diff.State.Queue = channel.Queue()
	}
	p.diff.State.SecretsUnchecked = p.declared.hasKept()
	p.diff.State.Delivering = !p.declared.Absent && slices.ContainsFunc(p.observed.Copies, func(l Live) bool {
		return l.Status == Active && p.declared.isMetBy(l)
	})
}

// flag adds a problem with its kind's usual command to type next.
func (p *planner) flag(kind report.Kind, format string, args ...any) {
	p.diff.Problems = append(p.diff.Problems, kind.About(p.diff.State.Subject(), format, args...))
}

// advise adds a problem with a command of its own.
func (p *planner) advise(next string, kind report.Kind, format string, args ...any) {
	p.diff.Problems = append(p.diff.Problems, kind.About(p.diff.State.Subject(), format, args...).WithNext(next))
}

func (p *planner) step(action report.Action, target Live, e edit) Step {
	change := report.Change{Action: action, Subject: p.diff.State.Subject(), Fields: e.fields, Notes: e.notes}
	if target.ID != "" {
		change.Resource = target.Ref()
	}
	return Step{Change: change, Target: target, Body: e.json}
}

func (p *planner) write(action report.Action, target Live, e edit) {
	p.diff.Steps = append(p.diff.Steps, p.step(action, target, e))
}

func (p *planner) activating(l Live) bool { return l.Activating(p.observed.Now, p.options.Deadline) }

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

// refuses reports whether the declared criteria must not come into force, and says why. Flaws that are in force
// already are no reason.
func (p *planner) refuses(inForce []Flaw) bool {
	if flaw, adds := p.declared.flawBeyond(inForce); adds {
		p.flag(report.Refused, "the criteria are not written: %s", flaw)
		return true
	}
	if p.options.Refusal != nil {
		p.advise("operator diff", report.Refused, "the server refuses the criteria as a search, so they are not written: %v", p.options.Refusal)
	}
	return p.options.Refusal != nil
}

func (p *planner) missing() {
	switch {
	case len(p.observed.Twins) == 0 || p.options.Force && !p.options.Adopt:
		p.create()
	case len(p.observed.Twins) > 1 || p.observed.Twins[0].IsForOnePlan():
		p.advise("operator reconcile SUBJECT --force", report.Conflict, "no Subscription has the tag, but this endpoint already gets %s from %s",
			TypeOf(p.declared.Criteria), refs(p.observed.Twins))
	case !p.options.Adopt:
		p.advise("operator reconcile SUBJECT --adopt", report.Conflict, "no Subscription has the tag, but this endpoint already gets %s from %s (%s)",
			TypeOf(p.declared.Criteria), p.observed.Twins[0].Ref(), p.observed.Twins[0].Status)
	default:
		p.diff.Waiting = p.activating(p.observed.Twins[0])
		e := edit{json: p.observed.Twins[0].JSON}
		e.tag(p.declared.Tag)
		e.mark(p.origin())
		p.write(report.Adopt, p.observed.Twins[0], e)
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
	if !ok || p.refuses(tolerated) {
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
	refused := (reviving || !SameCriteria(first.Criteria, d.Criteria)) && p.refuses(inForce)
	if flaws := WithEffect(d.Flaws(), Mismatches); len(flaws) > 0 && !refused {
		p.flag(report.Mismatched, "it does not deliver what its criteria say: %s", flaws[0])
	}
	e := correct(d, first, p.observed.Now, func(field string) bool {
		if field == FieldEnd {
			return p.options.KeepEnd
		}
		return refused || p.isContested(first, field)
	})
	action := report.Update
	switch {
	case d.Default && p.options.Adopt && first.Mark != MadeByDefaults:
		action = report.Adopt
		e.mark(MadeByDefaults)
		e.fields = append(e.fields, report.Field{Name: "kept by", After: "the embedded defaults"})
	case d.Default:
	case len(e.fields) == 0 && d.isMetBy(first) && p.defaultsWouldChange(first):
		e.mark(Unmarked)
		e.fields = append(e.fields, report.Field{Name: "kept by", Before: "the embedded defaults", After: "these manifests"})
	case len(e.fields) == 0:
	case p.options.Command:
		e.mark(EditedByCommand)
	default:
		e.mark(Unmarked)
	}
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

// defaultsWouldChange is true of a copy that they made, and that someone has since changed by hand.
func (p *planner) defaultsWouldChange(live Live) bool {
	return live.Mark == MadeByDefaults && slices.ContainsFunc(p.options.Defaults, func(d Declared) bool {
		return live.Carries(d.Tag) && !d.isMetBy(live)
	})
}

func (p *planner) isContested(live Live, field string) bool {
	if !slices.Contains(p.options.Contested, field) || p.declared.Overrules(live) {
		return false
	}
	p.flag(report.Contested, "another writer keeps putting %s back, so it is left alone for now", field)
	return true
}

// takeOverSystem lets a sweeper that searches by system|code find the copy that stays, or it would make its own again.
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
			p.advise("operator reconcile SUBJECT --manifests DIR", report.Conflict, "%s and %s differ in a secret that these manifests do not have, "+
				"so both stay and patients may get each message twice", first.Ref(), l.Ref())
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

func refs(lives []Live) string {
	const shown = 3
	var names []string
	for _, l := range lives[:min(len(lives), shown)] {
		names = append(names, l.Ref())
	}
	if len(lives) > shown {
		names = append(names, fmt.Sprintf("%d more", len(lives)-shown))
	}
	return strings.Join(names, " and ")
}
