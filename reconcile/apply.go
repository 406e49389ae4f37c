package reconcile

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

func field(change report.Change, name string) (report.Field, bool) {
	if i := slices.IndexFunc(change.Fields, func(f report.Field) bool { return f.Name == name && f.After != "" }); i >= 0 {
		return change.Fields[i], true
	}
	return report.Field{}, false
}

// Try runs criteria as a search, and returns how many resources match if the server says.
func Try(ctx context.Context, client *fhir.Client, criteria string, plain bool) (*int, error) {
	c, err := subscriptions.ParseCriteria(criteria)
	if err != nil {
		return nil, err
	}
	count, err := client.Count(ctx, fhir.Query{Type: c.Type, Params: c.Params, Plain: plain})
	if err != nil || count < 0 {
		return nil, err
	}
	return &count, nil
}

// vet tries the criteria that a step would bring into force, and says whether it may go ahead.
func (p *pass) vet(ctx context.Context, d subscriptions.Declared, change *report.Change, a *attempt) bool {
	criteria, changed := field(*change, subscriptions.FieldCriteria)
	if !changed && change.Action != report.Reactivate {
		return true
	}
	after, err := Try(ctx, p.FHIR, d.Criteria, true)
	switch {
	case fhir.Rejected(err):
		a.problem = &report.Problem{Kind: report.Refused, Subject: d.Name, Next: "operator diff",
			Detail: "the server refuses the criteria as a search, so they are not written: " + err.Error()}
	case err != nil:
		a.err = fmt.Errorf("try the criteria: %w", err)
	case changed && p.DryRun:
		change.Matches = &report.Matches{After: after}
		if criteria.Before != "" {
			change.Matches.Before, _ = Try(ctx, p.FHIR, criteria.Before, false) // The old ones may well be bad.
		}
	}
	return err == nil
}

func (p *pass) preview(ctx context.Context, d subscriptions.Declared, steps []subscriptions.Step, a *attempt) {
	for _, step := range steps {
		p.vet(ctx, d, &step.Change, a)
		p.run.Changes = append(p.run.Changes, step.Change)
	}
}

// apply stops at the first step that finds the server changed, since the rest were planned on the same reading.
func (p *pass) apply(ctx context.Context, d subscriptions.Declared, steps []subscriptions.Step, a *attempt) {
	uncorrected := false
	for _, step := range steps {
		if !p.vet(ctx, d, &step.Change, a) {
			uncorrected = true
			continue
		}
		if uncorrected && subscriptions.SameCriteria(step.Target.Criteria, d.Criteria) {
			continue // Until the first copy is right, this duplicate is the one that works.
		}
		done, err := p.write(ctx, d, step)
		if fhir.Conflict(err) || fhir.Gone(err) && step.Change.Action != report.Create {
			return
		}
		if err != nil {
			a.err = fmt.Errorf("%s: %w", step.Change.Action, err)
			return
		}
		if done {
			p.run.Changes = append(p.run.Changes, step.Change)
		}
		_, wroteEnd := field(step.Change, subscriptions.FieldEnd)
		a.wroteEnd = a.wroteEnd || wroteEnd
		a.reactivated = a.reactivated || step.Change.Action == report.Reactivate
		if step.Change.Action == report.Update {
			p.memory(d).noteEdit(step.Change, time.Now())
		}
	}
}

// write is not done when another writer has already created the Subscription.
func (p *pass) write(ctx context.Context, d subscriptions.Declared, step subscriptions.Step) (done bool, err error) {
	intent := fhir.Intent{Reason: p.Reason, Change: step.Change, Plain: !d.Channel.HoldsSecret() && !step.Target.Channel.HoldsSecret()}
	switch step.Change.Action {
	case report.Create:
		return p.FHIR.CreateSubscription(ctx, step.Body, url.Values{"_tag": {d.Tag.String()}}.Encode(), intent)
	case report.Delete:
		return true, p.FHIR.DeleteSubscription(ctx, step.Target.ID, step.Target.Version, intent)
	default:
		return true, p.FHIR.UpdateSubscription(ctx, step.Target.ID, step.Target.Version, step.Body, intent)
	}
}
