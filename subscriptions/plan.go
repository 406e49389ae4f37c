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
	// Now is the server's time.
	Now time.Time
}

// Options are what a person, or the memory of earlier passes, adds to a declaration.
type Options struct {
	Adopt, Force, Reactivate bool
	// Deadline is how long a copy may stay requested before it counts as stuck.
	Deadline time.Duration
	// Contested lists the fields that another writer keeps putting back.
	Contested []string
	// KeepEnd leaves an end that the server has cut short.
	KeepEnd bool
}

// Step is one write. Body is empty for a delete, and Target for a create.
type Step struct {
	Change report.Change
	Target Live
	Body   string
}

// Plan is what stands between one declaration and the server.
type Plan struct {
	Steps    []Step
	Problems []report.Problem
	// Waiting says that the server is still activating a copy, so the steps must wait.
	Waiting bool
	State   report.Subscription
}

type planner struct {
	Plan
	d Declared
	Observed
	Options
}

// Make plans one declaration.
func Make(d Declared, observed Observed, options Options) Plan {
	observed.Copies = slices.SortedFunc(slices.Values(observed.Copies), First)
	p := planner{d: d, Observed: observed, Options: options}
	p.describe()
	isOff := func(l Live) bool { return l.Status == Off }
	switch off := slices.IndexFunc(p.Copies, isOff); {
	case len(p.Copies) == 0 && d.Absent:
	case len(p.Copies) == 0:
		p.missing()
	case p.Shared != "":
		p.flag(report.Conflict, "operator export", "one Subscription carries the tags of both %s and %s", d.Name, p.Shared)
	case p.systemsDisagree():
		p.flag(report.Conflict, "operator export", "%s carry the tag under different systems: if they are the same Subscription, delete all but one, and otherwise declare the tag as system|code", refs(p.Copies))
	case off >= 0 && !p.Reactivate:
		p.flag(report.Off, p.command("--reactivate"), "%s is off, so nothing is written for this tag", p.Copies[off].Ref())
	case d.Absent:
		p.Waiting = slices.ContainsFunc(p.Copies, p.activating)
		p.remove(p.Copies, "it is declared absent")
	default:
		p.Waiting = slices.ContainsFunc(p.Copies, p.activating)
		// A duplicate may be the only copy that has a kept secret.
		if resolved, ok := p.resolved(p.Copies[0].Channel); ok {
			p.keep(resolved, p.Copies[0])
			p.remove(p.Copies[1:], "it duplicates "+p.Copies[0].Ref())
		}
	}
	return p.Plan
}

func (p *planner) describe() {
	p.State = report.Subscription{
		Name: p.d.Name, Owner: p.d.Owner, Criteria: p.d.Criteria, Queue: p.d.Channel.Queue(),
		Endpoint: p.d.Channel.mask(p.d.Channel.Endpoint), Status: report.StatusMissing, Copies: len(p.Copies),
	}
	if p.d.Absent {
		p.State.Status = report.StatusAbsent
	}
	if len(p.Copies) > 0 {
		p.State.ID, p.State.Status = p.Copies[0].ID, p.Copies[0].Status
	}
	p.State.Delivering = !p.d.Absent && slices.ContainsFunc(p.Copies, func(l Live) bool {
		d := p.d
		d.Channel, _ = d.Channel.resolve(l.Channel)
		return l.Status == Active && len(correct(d, l, p.Now, func(field string) bool { return field == FieldEnd }).fields) == 0
	})
}

func (p *planner) flag(kind report.Kind, next, format string, args ...any) {
	p.Problems = append(p.Problems, report.Problem{Kind: kind, Subject: p.d.Name, Detail: fmt.Sprintf(format, args...), Next: next})
}

func (p *planner) command(flag string) string {
	return strings.TrimSpace("operator reconcile " + p.d.Name + " " + flag)
}

func (p *planner) write(action report.Action, target Live, e edit) {
	change := report.Change{Action: action, Subject: p.d.Name, Fields: e.fields, Notes: e.notes}
	if target.ID != "" {
		change.Resource = target.Ref()
	}
	p.Steps = append(p.Steps, Step{Change: change, Target: target, Body: e.json})
}

func (p *planner) activating(l Live) bool { return l.Activating(p.Now, p.Deadline) }

// systemsDisagree is true when two copies may belong to different applications that chose the same code.
// A tag without a system is the operator's own, and agrees with any.
func (p *planner) systemsDisagree() bool {
	var shared []string
	for _, l := range p.Copies {
		systems := l.systems(p.d.Tag)
		if len(systems) == 0 {
			continue
		}
		if shared == nil {
			shared = systems
		}
		if shared = slices.DeleteFunc(shared, func(s string) bool { return !slices.Contains(systems, s) }); len(shared) == 0 {
			return true
		}
	}
	return false
}

// resolved returns the declaration with its kept secrets filled in from a live channel.
func (p *planner) resolved(live Channel) (d Declared, ok bool) {
	d = p.d
	if d.Channel, ok = d.Channel.resolve(live); !ok {
		p.flag(report.BadManifest, "operator validate", "the server does not have the secret that %s stands for: take it from the environment or a file", Keep)
	}
	return d, ok
}

func (p *planner) missing() {
	switch {
	case len(p.Twins) == 0 || p.Force && !p.Adopt:
		if d, ok := p.resolved(Channel{}); ok {
			e := correct(d, blank(d), p.Now, func(string) bool { return false })
			e.tag(d.Tag)
			p.write(report.Create, Live{}, e)
		}
	case len(p.Twins) > 1 || p.Twins[0].IsForOnePlan():
		p.flag(report.Conflict, p.command("--force"), "no Subscription has the tag, but this endpoint already gets %s from %s",
			TypeOf(p.d.Criteria), refs(p.Twins))
	case !p.Adopt:
		p.flag(report.Conflict, p.command("--adopt"), "no Subscription has the tag, but this endpoint already gets %s from %s (%s)",
			TypeOf(p.d.Criteria), p.Twins[0].Ref(), p.Twins[0].Status)
	default:
		p.Waiting = p.activating(p.Twins[0])
		e := edit{json: p.Twins[0].JSON}
		e.tag(p.d.Tag)
		p.write(report.Adopt, p.Twins[0], e)
	}
}

// IsForOnePlan reports whether the Subscription carries the due events of a CarePlan.
func (l Live) IsForOnePlan() bool {
	c, _ := ParseCriteria(l.Criteria)
	return c.Type == "Task" && len(c.Plans(func(string) bool { return false })) > 0
}

func (p *planner) keep(d Declared, first Live) {
	e := correct(d, first, p.Now, func(field string) bool {
		if slices.Contains(p.Contested, field) {
			p.flag(report.Contested, p.command(""), "another writer keeps putting %s back, so it is left alone for now", field)
			return true
		}
		return field == FieldEnd && p.KeepEnd
	})
	// A sweeper that searches by system|code would make its copy again, unless it can find the one that stays.
	if len(first.systems(d.Tag)) == 0 {
		if i := slices.IndexFunc(p.Copies, func(l Live) bool { return len(l.systems(d.Tag)) > 0 }); i >= 0 {
			e.tag(Tag{p.Copies[i].systems(d.Tag)[0], d.Tag.Code})
		}
	}
	action := report.Update
	switch {
	case p.activating(first):
	case first.Status == Requested:
		p.flag(report.Stuck, "operator doctor", "%s has stayed requested for over %s: the server may not have %s channels enabled",
			first.Ref(), report.Span(p.Deadline), first.Channel.Type)
	case first.Status != Active && p.Reactivate:
		action = report.Reactivate
		e.status(first.Status, Requested)
		e.set("error", nil)
	case first.Status == Errored:
		p.flag(report.Errored, p.command("--reactivate"), "the server has set %s to error, so it delivers nothing", first.Ref())
	}
	if len(e.fields) > 0 {
		p.write(action, first, e)
	}
}

func (p *planner) remove(copies []Live, why string) {
	for _, l := range copies {
		p.write(report.Delete, l, edit{notes: []string{why}, fields: []report.Field{
			{Name: FieldCriteria, Before: l.Criteria},
			{Name: fieldEndpoint, Before: p.d.Channel.mask(l.Channel.Endpoint)},
		}})
	}
}

// MakeStop plans the emergency stop: every copy is set off, each as soon as the server has done activating it.
func MakeStop(d Declared, observed Observed, options Options) Plan {
	observed.Copies = slices.SortedFunc(slices.Values(observed.Copies), First)
	p := planner{d: d, Observed: observed, Options: options}
	p.describe()
	if len(p.Copies) == 0 {
		p.flag(report.Missing, "operator pause "+d.Name+" --reason WHY", "no Subscription has the tag, so there is none to stop, and the next pass will create one")
	}
	for _, l := range p.Copies {
		if l.Status != Off && !p.activating(l) {
			e := edit{json: l.JSON}
			e.status(l.Status, Off)
			p.write(report.Stop, l, e)
		}
	}
	p.Waiting = len(p.Steps) == 0 && slices.ContainsFunc(p.Copies, p.activating)
	return p.Plan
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
