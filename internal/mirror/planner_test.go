package mirror

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

func compile(t *testing.T, definition string) *view.View {
	t.Helper()
	v, err := view.Compile("view", []byte(definition))
	if err != nil {
		t.Fatal(err)
	}
	return v
}

// twoDefinitions are an older and a newer one of the view v.
func twoDefinitions(t *testing.T) (older, newer *view.View) {
	const definition = `{name: v, resource: Task, select: [{column: [{name: c, path: %s}]}]}`
	return compile(t, fmt.Sprintf(definition, "status")), compile(t, fmt.Sprintf(definition, "intent"))
}

func definition(id int, v *view.View, state State) Definition {
	return Definition{ID: id, Name: v.Name, Hash: v.Hash(), State: state, View: v}
}

func (d Definition) with(condition Condition) Definition {
	d.Condition = condition
	return d
}

func (d Definition) from(origin Origin) Definition {
	d.Origin = origin
	return d
}

func (d Definition) abandoned() Definition {
	d.SinceKeepalive = abandonedAfter + time.Second
	return d
}

func declaring(views ...*view.View) *planner {
	return &planner{declared: Declared{Views: views}, mends: func(string) bool { return true }}
}

func nextStep(p *planner, stored ...Definition) string {
	s, found := p.next(stored)
	if !found {
		return "nothing"
	}
	return fmt.Sprint(s.action, " ", s.definition.ID)
}

func TestThePlannersNextStep(t *testing.T) {
	older, newer := twoDefinitions(t)
	live := definition(1, older, Live)
	retired := definition(1, older, Retired)
	building := definition(2, newer, Building)
	successor := definition(2, newer, Live)
	atOnce := declaring(older)
	atOnce.goesBackAtOnce = true
	notMending := declaring(older)
	notMending.mends = func(string) bool { return false }
	defaults := declaring(newer)
	defaults.declared.Origin = Defaults

	// A create is shown with the definition that it follows.
	for _, c := range []struct{ name, got, want string }{
		{"a new view", nextStep(declaring(older)), "create 0"},
		{"as declared", nextStep(declaring(older), live), "nothing"},
		{"a changed view", nextStep(declaring(newer), live), "create 1"},
		{"a changed view that is building", nextStep(declaring(newer), live, building), "nothing"},
		{"another replica's build", nextStep(declaring(older), live, building), "nothing"},
		{"an abandoned build", nextStep(declaring(older), live, building.abandoned()), "retire 2"},
		{"an old replica in a rollout", nextStep(declaring(older), retired, successor), "nothing"},
		{"a rollback", nextStep(declaring(older), retired, successor.abandoned()), "create 2"},
		{"a rollback that does not wait", nextStep(atOnce, retired, successor), "create 2"},
		{"a lost table", nextStep(declaring(older), live.with(Lost)), "retire 1"},
		{"a lost table, once retired", nextStep(declaring(older), retired), "create 0"},
		{"a broken table", nextStep(declaring(older), live.with(Broken)), "create 1"},
		{"an incomplete view", nextStep(declaring(older), live.with(Incomplete)), "refit 1"},
		{"an incomplete view, undeclared", nextStep(declaring(), live.with(Incomplete)), "nothing"},
		{"an outdated view, undeclared", nextStep(declaring(), live.with(Outdated)), "refit 1"},
		{"lost, outside a sweep", nextStep(notMending, live.with(Lost)), "nothing"},
		{"broken, outside a sweep", nextStep(notMending, live.with(Broken)), "nothing"},
		{"outdated, outside a sweep", nextStep(notMending, live.with(Outdated)), "nothing"},
		{"someone else's", nextStep(defaults, live.with(Lost)), "nothing"},
		{"the defaults' own", nextStep(defaults, live.from(Defaults)), "create 1"},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, c.got, c.want)
		}
	}
}

func TestNoStepIsChosenForEver(t *testing.T) {
	older, _ := twoDefinitions(t)
	for name, c := range map[string]struct {
		stored []Definition
		err    error
	}{
		"a refit that does not help": {[]Definition{definition(1, older, Live).with(Outdated)}, nil},
		"a create that fails":        {nil, errors.New("the name is taken")},
	} {
		t.Run(name, func(t *testing.T) {
			p := declaring(older)
			s, found := p.next(c.stored)
			expect.Equal(t, found, true)
			p.took(s, c.err)
			expect.Equal(t, nextStep(p, c.stored...), "nothing")
		})
	}
}
