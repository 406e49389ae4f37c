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

// field finds one that a change sets.
func field(change report.Change, name string) (report.Field, bool) {
	isSet := func(f report.Field) bool { return f.Name == name && f.After != "" }
	if i := slices.IndexFunc(change.Fields, isSet); i >= 0 {
		return change.Fields[i], true
	}
	return report.Field{}, false
}

// Try runs declared criteria as a search, and returns how many resources match if the server says.
func Try(ctx context.Context, client *fhir.Client, criteria string) (*int, error) {
	c, err := subscriptions.ParseCriteria(criteria)
	if err != nil {
		return nil, err
	}
	return count(ctx, client, c, fhir.QuoteDiagnostics)
}

// count gives up after the time that one request may take, so that a type that hangs is not asked over and over.
func count(
	ctx context.Context,
	client *fhir.Client,
	c subscriptions.Criteria,
	diagnostics fhir.Diagnostics,
) (*int, error) {
	var sum *int
	for _, search := range c.Searches() {
		ctx, cancel := context.WithTimeout(ctx, client.Timeout)
		n, err := client.Count(ctx, fhir.Query{Type: search.Type, Params: search.Params, Diagnostics: diagnostics})
		cancel()
		if err != nil || n < 0 {
			return nil, err
		}
		if sum != nil {
			n += *sum
		}
		sum = &n
	}
	return sum, nil
}

// vet tries the criteria that a change would bring into force. It is ok if the change may go ahead.
func (p *pass) vet(ctx context.Context, a *attempt, change report.Change) (matches *int, ok bool) {
	if _, changed := field(change, subscriptions.FieldCriteria); !changed && change.Action != report.Reactivate {
		return nil, true
	}
	matches, err := Try(ctx, p.reconciler.FHIR, a.declared.Criteria)
	if fhir.Rejected(err) {
		a.refusal = err
	} else if err != nil {
		a.err = fmt.Errorf("try the criteria: %w", err)
	}
	return matches, err == nil
}

// describe notes the changes that steps would make, with how many resources the old and the new criteria match.
func (p *pass) describe(ctx context.Context, a *attempt, steps []subscriptions.Step) {
	for _, step := range steps {
		change := step.Change
		after, ok := p.vet(ctx, a, change)
		if criteria, changed := field(change, subscriptions.FieldCriteria); changed && ok {
			change.Matches = &report.Matches{After: after}
			if before, err := subscriptions.ParseCriteria(criteria.Before); err == nil {
				// The old ones may well be bad.
				change.Matches.Before, _ = count(ctx, p.reconciler.FHIR, before, fhir.WithholdDiagnostics)
			}
		}
		a.changes = append(a.changes, change)
	}
}

// apply stops at the first step that is refused or finds the server changed, since the rest were worked out with it.
func (p *pass) apply(ctx context.Context, a *attempt, steps []subscriptions.Step) {
	for _, step := range steps {
		if _, ok := p.vet(ctx, a, step.Change); !ok {
			return
		}
		done, err := p.write(ctx, a.declared, step)
		if fhir.Conflict(err) || fhir.Gone(err) && step.Change.Action != report.Create {
			return
		}
		if err != nil {
			a.err = fmt.Errorf("%s: %w", step.Change.Action, err)
			return
		}
		if done {
			a.changes = append(a.changes, step.Change)
		}
		_, wroteEnd := field(step.Change, subscriptions.FieldEnd)
		a.wroteEnd = a.wroteEnd || wroteEnd
		a.reactivated = a.reactivated || step.Change.Action == report.Reactivate
		if step.Change.Action == report.Update && !a.declared.Overrules(step.Target) {
			a.memory.noteEdit(step.Change, time.Now())
		}
	}
}

// write is not done when another writer has already created the Subscription.
func (p *pass) write(ctx context.Context, d subscriptions.Declared, step subscriptions.Step) (done bool, err error) {
	intent := fhir.Intent{Reason: p.request.Reason, Change: step.Change}
	if d.HoldsNoSecret(step.Target) {
		intent.Diagnostics = fhir.QuoteDiagnostics
	}
	switch step.Change.Action {
	case report.Create:
		unlessTagged := url.Values{"_tag": {d.Tag.String()}}.Encode()
		return p.reconciler.FHIR.CreateSubscription(ctx, step.Body, unlessTagged, intent)
	case report.Delete:
		return true, p.reconciler.FHIR.DeleteSubscription(ctx, step.Target.ID, step.Target.Version, intent)
	default:
		return true, p.reconciler.FHIR.UpdateSubscription(ctx, step.Target.ID, step.Target.Version, step.Body, intent)
	}
}
