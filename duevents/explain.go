package duevents

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Explanation is the state of one plan's due events.
type Explanation struct {
	Plan          string           `json:"plan"`
	Status        string           `json:"status"`
	Tagged        bool             `json:"tagged"`
	Subscriptions []Item           `json:"subscriptions"`
	NextTask      *Item            `json:"nextTask"`
	Problems      []report.Problem `json:"problems"`
}

// Item is a Subscription with its end, or a Task with the time that it is due.
type Item struct {
	Resource string `json:"resource"`
	Status   string `json:"status"`
	Time     string `json:"time,omitempty"`
}

// Explain reads plans, their Subscriptions and their next Tasks.
func (r *Renewer) Explain(ctx context.Context, ids ...string) ([]Explanation, error) {
	s, err := r.surveyOf(ctx, ids)
	if err != nil {
		return nil, err
	}
	explanations := make([]Explanation, len(s.plans))
	for i, p := range s.plans {
		explanations[i], err = r.explain(ctx, s, p)
		if err != nil {
			return nil, err
		}
	}
	return explanations, nil
}

func (r *Renewer) explain(ctx context.Context, s *survey, p *plan) (e Explanation, err error) {
	if p.status == "" {
		return Explanation{}, fmt.Errorf("the server has no %s", p.ref())
	}
	e = Explanation{
		Plan: p.ref(), Status: p.status, Tagged: p.tagged, Subscriptions: []Item{}, Problems: []report.Problem{},
	}
	for _, sub := range p.subs {
		item := Item{Resource: sub.ref(), Status: sub.status}
		if !sub.end.IsZero() {
			item.Time = report.Time(sub.end)
		}
		e.Subscriptions = append(e.Subscriptions, item)
	}
	if problem, found := r.planner(s, Request{}).judge(p).problem(p, r.Queue); found && p.active {
		e.Problems = append(e.Problems, problem)
	}
	if doubt := s.doubt(); doubt != nil {
		const detail = "it may have a Subscription that was not listed: %v"
		e.Problems = append(e.Problems, report.Incomplete.About(p.subject(), detail, doubt))
	}
	e.NextTask, err = r.nextTask(ctx, p)
	return e, err
}

// nextTask is nil if none is waiting.
func (r *Renewer) nextTask(ctx context.Context, p *plan) (*Item, error) {
	waiting := url.Values{"based-on": {p.ref()}, "status": {"draft,requested,received,accepted,ready"}}
	tasks, err := fhir.List(ctx, r.FHIR, fhir.Query{Type: "Task", Params: waiting}, describeTask, nil)
	if err := cmp.Or(err, tasks.Doubt()); err != nil || len(tasks.Items) == 0 {
		return nil, err
	}
	const undated = "~" // It sorts after every date.
	next := slices.MinFunc(tasks.Items, func(a, b Item) int {
		return cmp.Compare(cmp.Or(a.Time, undated), cmp.Or(b.Time, undated))
	})
	return &next, nil
}

func describeTask(task fhir.Entry) (Item, error) {
	due := cmp.Or(
		gjson.Get(task.JSON, "executionPeriod.start").Str,
		gjson.Get(task.JSON, "restriction.period.start").Str,
	)
	if t, err := time.Parse(time.RFC3339, due); err == nil {
		due = report.Time(t)
	}
	return Item{Resource: "Task/" + task.ID, Status: gjson.Get(task.JSON, "status").Str, Time: due}, nil
}

// Visibility is what the operator's role is shown. A narrow role gets answers that succeed and are incomplete.
type Visibility struct {
	Plans, Tagged, WithSubscription int
	// Untraceable lists the Task Subscriptions on the queue that name no single plan.
	Untraceable []string
	// Doubt, if set, says why a listing is not whole.
	Doubt error
}

// Visibility reads every active plan and its Subscriptions.
func (r *Renewer) Visibility(ctx context.Context) (Visibility, error) {
	s, err := r.takeSurvey(ctx, nil)
	if err != nil {
		return Visibility{}, err
	}
	v := Visibility{Plans: len(s.plans), Untraceable: s.untraceable, Doubt: s.doubt()}
	for _, p := range s.plans {
		if p.tagged {
			v.Tagged++
		}
		if len(p.subs) > 0 {
			v.WithSubscription++
		}
	}
	return v, nil
}
