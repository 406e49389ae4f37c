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

func (p *planner) describe() {
	d, copies := p.declared, p.observed.Copies
	state := report.Subscription{
		Name: d.Name, Owner: d.Owner, Criteria: d.Criteria, Status: report.StatusMissing, Copies: len(copies),
		Queue: d.Channel.Queue(), Endpoint: d.Channel.Mask(d.Channel.Endpoint), SecretsUnchecked: d.hasKept(),
	}
	switch {
	case len(copies) > 0:
		state.ID, state.Status = copies[0].ID, copies[0].Status
	case p.observed.Doubt != nil:
		state.Status = report.StatusUnknown
	case d.Absent:
		state.Status = report.StatusAbsent
	}
	if d.Channel.Endpoint == "" && len(copies) > 0 {
		state.Endpoint = d.Channel.Mask(copies[0].Channel.Endpoint)
		state.Queue = copies[0].Channel.Queue()
	}
	state.Delivering = slices.ContainsFunc(copies, d.IsDeliveredBy)
	p.diff.State = state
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
	if target.exists() {
		change.Resource = target.Ref()
	}
	return Step{Change: change, Target: target, Body: e.json}
}

func (p *planner) write(action report.Action, target Live, e edit) {
	p.diff.Steps = append(p.diff.Steps, p.step(action, target, e))
}

func (p *planner) activating(l Live) bool { return l.Activating(p.observed.Now, p.options.Deadline) }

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
