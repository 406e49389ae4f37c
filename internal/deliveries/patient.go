package deliveries

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// Chart is how one patient's messages stand.
type Chart struct {
	Patient string                 `json:"patient"`
	Plans   []duevents.Explanation `json:"plans"`
	// Requests are the CommunicationRequests about them or to them that changed in the last seven days, oldest first.
	Requests []Request `json:"requests"`
	Items    []Item    `json:"items"`
	// Unchecked says why Items may lack some.
	Unchecked string `json:"unchecked,omitempty"`
}

// Request is the present version of a CommunicationRequest.
type Request struct {
	Version
	Status string `json:"status"`
}

// IsTroubled reports whether anything on it needs a person.
func (c Chart) IsTroubled() bool {
	hasProblems := func(e duevents.Explanation) bool { return len(e.Problems) > 0 }
	return slices.ContainsFunc(c.Plans, hasProblems) || slices.ContainsFunc(c.Items, Item.IsOpen)
}

// Chart only reads. One that comes with an error is not whole.
func (t *Tracker) Chart(ctx context.Context, scope Scope, id string) (Chart, error) {
	c := Chart{Patient: "Patient/" + id, Plans: []duevents.Explanation{}, Requests: []Request{}}
	errRequests := t.addRequests(ctx, &c)
	errPlans := t.addPlans(ctx, &c)
	a, err := t.Ask(ctx, Question{Scope: scope})
	c.Items = slices.DeleteFunc(a.Items, func(item Item) bool {
		isRequest := slices.ContainsFunc(c.Requests, func(r Request) bool { return r.Resource == item.Resource })
		isItsPlan := func(e duevents.Explanation) bool { return e.Plan == item.Receiver.Name }
		return item.Patient != c.Patient && !isRequest && !slices.ContainsFunc(c.Plans, isItsPlan)
	})
	if errors.Is(err, ErrNoLedger) {
		c.Unchecked = "without a database no gap is known"
		err = nil
	}
	if err := errors.Join(errRequests, errPlans, err); err != nil || len(c.Plans)+len(c.Requests)+len(c.Items) > 0 {
		return c, err
	}
	return c, t.checkPatient(ctx, id)
}

// checkPatient keeps a mistyped id from reading as a patient who has missed nothing. A role may not be shown Patients.
func (t *Tracker) checkPatient(ctx context.Context, id string) error {
	count, err := t.FHIR.Count(ctx, fhir.Query{Type: "Patient", Params: url.Values{"_id": {id}}})
	switch {
	case fhir.Rejected(err):
		return nil
	case err == nil && count == 0:
		return errors.New("the server shows no such Patient, and no plan or recent request of theirs")
	}
	return err
}

func (t *Tracker) addPlans(ctx context.Context, c *Chart) error {
	q := fhir.Query{Type: "CarePlan", Params: url.Values{"subject": {c.Patient}, "_elements": {"status"}}}
	plans, err := fhir.List(ctx, t.FHIR, q, func(e fhir.Entry) (string, error) { return e.ID, nil }, nil)
	if err := cmp.Or(err, plans.Doubt()); err != nil || len(plans.Items) == 0 {
		return err
	}
	explanations, err := t.Renewer.Explain(ctx, plans.Items...)
	c.Plans = append(c.Plans, explanations...)
	return err
}

func (t *Tracker) addRequests(ctx context.Context, c *Chart) error {
	const resourceType = "CommunicationRequest"
	parse := func(e fhir.Entry) (Request, error) {
		return Request{parseMatch(resourceType, e).Version, strings.Clone(gjson.Get(e.JSON, "status").Str)}, nil
	}
	since := "ge" + fhir.Instant(lookedAt(t.now()).Since)
	for _, role := range []string{"subject", "recipient"} {
		params := url.Values{role: {c.Patient}, "_lastUpdated": {since}, "_elements": {"status"}}
		found, err := fhir.List(ctx, t.FHIR, fhir.Query{Type: resourceType, Params: params}, parse, nil)
		if err := cmp.Or(err, found.Doubt()); err != nil {
			return err
		}
		c.Requests = append(c.Requests, found.Items...)
	}
	slices.SortFunc(c.Requests, func(a, b Request) int {
		return cmp.Or(a.Written.Compare(b.Written), cmp.Compare(a.Resource, b.Resource))
	})
	c.Requests = slices.Compact(c.Requests)
	return nil
}
