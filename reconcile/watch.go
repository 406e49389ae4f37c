package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/fhirpath"
	"github.com/fhiroperator/fhir-operator/internal/parallel"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// Watch looks at every Subscription on the server, whoever owns it. It only reads. After its first run, each run reads
// what has changed, so it can run as often as a pass.
type Watch struct {
	FHIR *fhir.Client
	// Ledger is nil without a database.
	Ledger Ledger

	inventory inventory
	// accepted holds the searches that the server has not refused, since the last full listing.
	accepted map[string]bool
	// suspects are the ids to read again in the next run, since a delete or a lost tag shows as no change.
	suspects []string
}

// Reach says how much of what the operator manages a list of declarations holds.
type Reach int

// The reaches.
const (
	Everything Reach = iota
	// OnlyDefaults: the list is the embedded defaults, which know nothing of what manifests have made.
	OnlyDefaults
	// OnlyAPart: other owners may have manifests of their own, or some of these did not load.
	OnlyAPart
)

// WatchRequest says what to hold the live Subscriptions against.
type WatchRequest struct {
	Declared []subscriptions.Declared
	Reach    Reach
	// TableOnly judges criteria by their form, and tries none as a search.
	TableOnly bool
}

// RunOnce reports the criteria that break every delivery and the Subscriptions that are no longer managed, and lists
// those that nothing declares.
func (w *Watch) RunOnce(ctx context.Context, req WatchRequest) report.Run {
	run := report.Start(report.JobCriteria, false)
	if w.inventory.isStale() {
		w.accepted = map[string]bool{}
	}
	if err := w.inventory.refresh(ctx, w.FHIR, w.suspects); err != nil {
		return run.Finish(err)
	}
	if doubt := w.inventory.doubt(); doubt != nil {
		run.Flag(report.Incomplete, "Subscriptions", "some could not be checked: "+doubt.Error(), "operator doctor")
	}
	lives := w.inventory.sorted()
	var refused map[string]bool
	var err error
	if !req.TableOnly {
		refused, err = w.trySearches(ctx, lives)
	}
	managed, _ := readManaged(ctx, w.Ledger) // Without it, the labels still tell of most.
	run.Others = &report.Others{Subscriptions: []report.Other{}}
	w.suspects = nil
	carriers := map[string][]string{}
	for _, live := range lives {
		d, isDeclared := declarationOf(req.Declared, live)
		problemsBefore := len(run.Problems)
		run.Problems = append(run.Problems, judgeCriteria(live, d, refused[searchKey(live)])...)
		switch {
		case isDeclared:
			carriers[d.Name] = append(carriers[d.Name], live.ID)
		case live.IsForOnePlan() && !live.Labelled:
			run.Others.OfPlans++
		default:
			run.Others.Subscriptions = append(run.Others.Subscriptions, live.Describe())
			run.Problems = append(run.Problems, judgeUndeclared(live, managed, req.Reach)...)
		}
		if len(run.Problems) > problemsBefore {
			w.suspects = append(w.suspects, live.ID)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(carriers)) {
		if len(carriers[name]) > 1 {
			w.suspects = append(w.suspects, carriers[name]...)
		}
	}
	return run.Finish(err)
}

func declarationOf(declared []subscriptions.Declared, live subscriptions.Live) (subscriptions.Declared, bool) {
	i := slices.IndexFunc(declared, func(d subscriptions.Declared) bool { return live.Carries(d.Tag) })
	if i < 0 {
		return subscriptions.Declared{}, false
	}
	return declared[i], true
}

// searchKey is the same for the criteria of all plans, which differ only in the plan's id.
func searchKey(live subscriptions.Live) string {
	if live.IsForOnePlan() {
		c, _ := subscriptions.ParseCriteria(live.Criteria)
		return c.Shape()
	}
	return live.Criteria
}

// trySearches returns, by key, the searches that the server refuses. One that fails or hangs keeps no other untried.
func (w *Watch) trySearches(ctx context.Context, lives []subscriptions.Live) (map[string]bool, error) {
	var untried []subscriptions.Live
	refused := map[string]bool{}
	for _, live := range lives {
		key := searchKey(live)
		if _, listed := refused[key]; live.IsOn() && !listed && !w.accepted[key] {
			refused[key] = false
			untried = append(untried, live)
		}
	}
	answers := make([]error, len(untried))
	failure := parallel.Each(len(untried), untried, func(i int, live subscriptions.Live) error {
		c, _ := subscriptions.ParseCriteria(live.Criteria) // What it cannot read, HAPI passes over too.
		if len(c.Types) == 1 && fhirpath.IsResource(c.Types[0]) && len(c.Params) > 0 {
			_, answers[i] = count(ctx, w.FHIR.Once(), c, false)
		}
		return nil
	})
	for i, live := range untried {
		switch answer := answers[i]; {
		case blamesCriteria(answer):
			refused[searchKey(live)] = true
		case answer == nil || fhir.Rejected(answer):
			w.accepted[searchKey(live)] = true
		default:
			failure = cmp.Or(failure, fmt.Errorf("try the criteria of %s: %w", live.Ref(), answer))
		}
	}
	return refused, failure
}

// blamesCriteria tells a search that the server cannot run from one that this role may not, or that is too long to send.
func blamesCriteria(answer error) bool {
	return slices.Contains([]int{http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusUnprocessableEntity}, fhir.Status(answer))
}

// judgeCriteria is given the zero declaration for a Subscription that has none.
func judgeCriteria(live subscriptions.Live, d subscriptions.Declared, refused bool) []report.Problem {
	throwing := subscriptions.WithEffect(subscriptions.Flaws(live.Criteria), subscriptions.Throws)
	if d.TrustCriteria && subscriptions.SameCriteria(d.Criteria, live.Criteria) {
		throwing = nil
	}
	c, _ := subscriptions.ParseCriteria(live.Criteria)
	problem := report.Problem{Kind: report.BadCriteria, Subject: live.Ref(), Next: "operator stop " + live.Ref() + " --reason WHY"}
	switch {
	case !live.IsOn():
		return nil
	case refused:
		problem.Detail = "the server refuses its criteria (" + c.Shape() + ") as a search"
	case len(throwing) > 0:
		problem.Detail = "its criteria (" + c.Shape() + ") have a form that makes HAPI's matcher fail"
	default:
		return nil
	}
	problem.Detail += ", and that breaks every Subscription's deliveries: correct it, or stop it"
	return []report.Problem{problem}
}

func judgeUndeclared(live subscriptions.Live, managed []Managed, reach Reach) []report.Problem {
	i := slices.IndexFunc(managed, func(m Managed) bool { return m.ID == live.ID })
	switch {
	case i < 0 && !live.Labelled:
		return nil
	case i < 0 && live.IsIntake(): // It follows from a setting, which CI may not have.
		return nil
	case reach == OnlyAPart, reach == OnlyDefaults && live.Mark != subscriptions.MadeByDefaults:
		return nil
	}
	detail := "the operator used to manage it"
	if i >= 0 {
		detail += " as " + managed[i].Name
	}
	detail += ", and it has left the manifests or lost its tag: declare it again, declare it absent, or let it go"
	next := "operator release " + live.Ref() + " --reason WHY"
	return []report.Problem{{Kind: report.Abandoned, Subject: live.Ref(), Detail: detail, Next: next}}
}
