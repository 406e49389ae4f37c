package reconcile

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"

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
	accepted map[string]acceptance
	// suspects are the ids to read again in the next run, since a delete or a lost tag shows as no change.
	suspects []string
}

// acceptance is what the server has made of a search that it has not refused.
type acceptance int

const (
	// forbidden: this role may not make it.
	forbidden acceptance = iota + 1
	answered
)

// HasAnswered reports whether the server has answered these very criteria as a search, since the last full listing.
func (w *Watch) HasAnswered(criteria string) bool { return w.accepted[criteria] == answered }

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
	// Sample, if set, tries only some.
	Sample *Sample
}

// RunOnce reports the criteria that break every delivery and the Subscriptions that are no longer managed, and lists
// those that nothing declares.
func (w *Watch) RunOnce(ctx context.Context, req WatchRequest) report.Run {
	reread, isPartial := w.suspects, !w.inventory.isStale()
	run := w.look(ctx, req)
	// A new suspect may be known only from an earlier run, and have been deleted since.
	hasNew := slices.ContainsFunc(w.suspects, func(id string) bool { return !slices.Contains(reread, id) })
	if isPartial && hasNew && run.Error == "" {
		return w.look(ctx, req)
	}
	return run
}

func (w *Watch) look(ctx context.Context, req WatchRequest) report.Run {
	run := report.Start(report.JobCriteria, false)
	if w.inventory.isStale() {
		w.accepted = map[string]acceptance{}
	}
	if err := w.inventory.refresh(ctx, w.FHIR, w.suspects); err != nil {
		return run.Finish(err)
	}
	if doubt := w.inventory.doubt(); doubt != nil {
		run.Flag(report.Incomplete.About(report.OfArea("Subscriptions"), "some could not be checked: %v", doubt))
	}
	var refused map[string]bool
	var err error
	if !req.TableOnly {
		untried := w.untried()
		if req.Sample != nil {
			var left int
			untried, left = req.Sample.choose(untried)
			if left > 0 {
				run.Unchecked = []string{
					"the criteria of " + report.Count(left, "Subscription") + ": run operator doctor",
				}
			}
		}
		refused, err = w.trySearches(ctx, untried)
	}
	run.Others = &report.Others{Subscriptions: []report.Other{}}
	var notable []listed
	for _, l := range w.inventory.byID {
		_, isDeclared := declarationOf(req.Declared, l.sample)
		isOfPlan := l.forOnePlan && !isDeclared
		if isOfPlan {
			run.Others.OfPlans++
		}
		if !isOfPlan || l.throws || refused[l.search] {
			notable = append(notable, l)
		}
	}
	slices.SortFunc(notable, func(a, b listed) int { return subscriptions.First(a.live(), b.live()) })
	w.judge(ctx, req, notable, refused, &run)
	return run.Finish(err)
}

// judge adds what there is to say of each Subscription to the run, and notes the suspects for the next.
func (w *Watch) judge(ctx context.Context, req WatchRequest, all []listed, refused map[string]bool, run *report.Run) {
	managed, _ := readManaged(ctx, w.Ledger) // Without it, the labels still tell of most.
	w.suspects = nil
	carriers := map[string][]string{}
	for _, l := range all {
		live := l.live()
		d, isDeclared := declarationOf(req.Declared, live)
		problems := judgeCriteria(l, d, refused[l.search])
		if isDeclared {
			carriers[d.Name] = append(carriers[d.Name], l.id)
		} else if !l.forOnePlan && !live.IsHeartbeat() {
			run.Others.Subscriptions = append(run.Others.Subscriptions, live.Describe())
			problems = append(problems, judgeUndeclared(live, managed, req.Reach)...)
		}
		if len(problems) > 0 {
			run.Problems = append(run.Problems, problems...)
			w.suspects = append(w.suspects, l.id)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(carriers)) {
		if len(carriers[name]) > 1 {
			w.suspects = append(w.suspects, carriers[name]...)
		}
	}
}

func declarationOf(declared []subscriptions.Declared, live subscriptions.Live) (subscriptions.Declared, bool) {
	i := slices.IndexFunc(declared, func(d subscriptions.Declared) bool { return live.Carries(d.Tag) })
	if i < 0 {
		return subscriptions.Declared{}, false
	}
	return declared[i], true
}

// untried returns one Subscription for each search that the server is not known to accept.
func (w *Watch) untried() []listed {
	bySearch := map[string]listed{}
	for _, l := range w.inventory.byID {
		_, isAccepted := w.accepted[l.search]
		// HAPI's lists are not searches, and it passes over what it cannot read.
		if !isAccepted && l.live().IsOn() && fhirpath.IsResource(subscriptions.TypeOf(l.sample.Criteria)) {
			bySearch[l.search] = l
		}
	}
	return slices.Collect(maps.Values(bySearch))
}

// trySearches returns the searches that the server refuses. A type that fails or hangs keeps no other untried.
func (w *Watch) trySearches(ctx context.Context, untried []listed) (map[string]bool, error) {
	refused, byType := map[string]bool{}, map[string][]listed{}
	for _, l := range untried {
		resourceType := subscriptions.TypeOf(l.sample.Criteria)
		byType[resourceType] = append(byType[resourceType], l)
	}
	var mu sync.Mutex
	try := func(ctx context.Context, _ int, l listed) error {
		c, _ := subscriptions.ParseCriteria(l.sample.Criteria)
		_, answer := count(ctx, w.FHIR.Once(), c, fhir.WithholdDiagnostics)
		if answer != nil && !fhir.Rejected(answer) {
			return fmt.Errorf("try the criteria of %s: %w", l.live().Ref(), answer)
		}
		mu.Lock()
		defer mu.Unlock()
		switch {
		case answer == nil:
			w.accepted[l.search] = answered
		case blamesCriteria(answer):
			refused[l.search] = true
		default:
			w.accepted[l.search] = forbidden
		}
		return nil
	}
	types := slices.Sorted(maps.Keys(byType))
	return refused, parallel.Each(len(types), types, func(_ int, resourceType string) error {
		return parallel.All(ctx, w.FHIR.Concurrency, byType[resourceType], try)
	})
}

// blamesCriteria tells a search that the server cannot run from one that this role may not, or that is too long
// to send.
func blamesCriteria(answer error) bool {
	refusals := []int{http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusUnprocessableEntity}
	return slices.Contains(refusals, fhir.Status(answer))
}

// judgeCriteria is given the zero declaration for a Subscription that has none.
func judgeCriteria(l listed, d subscriptions.Declared, refused bool) []report.Problem {
	live := l.live()
	isTrusted := d.TrustCriteria && subscriptions.SameCriteria(d.Criteria, live.Criteria)
	c, _ := subscriptions.ParseCriteria(live.Criteria)
	var cause string
	switch {
	case !live.IsOn():
		return nil
	case refused:
		cause = "the server refuses its criteria (" + c.Shape() + ") as a search"
	case l.throws && !isTrusted:
		cause = "its criteria (" + c.Shape() + ") have a form that makes HAPI's matcher fail"
	default:
		return nil
	}
	const detail = "%s, and that breaks every Subscription's deliveries: correct it, or stop it"
	return []report.Problem{report.BadCriteria.About(report.OfResource(live.Ref()), detail, cause)}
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
	return []report.Problem{report.Abandoned.About(report.OfResource(live.Ref()), "%s", detail)}
}
