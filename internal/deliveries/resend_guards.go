package deliveries

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/reconcile"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// clearWay returns the id of the receiver's Subscription, unless a resend could be lost too, or be a double.
func (r *resend) clearWay(ctx context.Context, f *file, to Receiver, since time.Time) (string, error) {
	subscription, err := r.soleSubscription(ctx, f, to)
	if gap := cmp.Or(r.lasting[to], r.lasting[everyPlan()]); gap != nil && err == nil {
		err = fmt.Errorf("%s: mend that first, as operator status says", gap)
	}
	if err == nil {
		err = r.Obstacle(ctx, Way{f.declared.Channel.Queue(), since, r.mended})
	}
	if err != nil {
		return "", fmt.Errorf("nothing more is sent to %s: %w", to.Name, err)
	}
	return subscription, nil
}

// soleSubscription must be asked, since HAPI accepts a trigger for one that is off, and sends nothing.
func (r *resend) soleSubscription(ctx context.Context, f *file, to Receiver) (string, error) {
	if plan, ok := to.plan(); ok {
		if r.covers[plan].Sole == "" || !r.covers[plan].Active {
			const message = "it is not an active plan with one active Subscription: see operator status %s"
			return "", fmt.Errorf(message, to.Name)
		}
		return r.covers[plan].Sole, r.checkActive(ctx, r.covers[plan].Sole)
	}
	observed, err := reconcile.Observe(ctx, r.tracker.FHIR, []subscriptions.Declared{f.declared}, nil)
	if err != nil {
		return "", err
	}
	copies := observed[0].Copies
	if slices.ContainsFunc(copies, func(l subscriptions.Live) bool { return l.Status == subscriptions.Off }) {
		const message = "the Subscription is off: once it may start again, run operator reconcile %s --reactivate"
		return "", fmt.Errorf(message, to.Name)
	}
	if observed[0].Doubt != nil || len(copies) != 1 || !f.declared.IsDeliveredBy(copies[0]) {
		const message = "the Subscription is not one active copy as declared: first run operator reconcile %s"
		return "", fmt.Errorf(message, to.Name)
	}
	return copies[0].ID, nil
}

// checkActive looks again at a plan's Subscription, since a resend to many plans outlasts their listing.
func (r *resend) checkActive(ctx context.Context, id string) error {
	if r.Preview {
		return nil
	}
	entry, err := r.tracker.FHIR.Read(ctx, "Subscription", id)
	if live, _ := subscriptions.ParseLive(entry.JSON); err == nil && live.Status != subscriptions.Active {
		return fmt.Errorf("its Subscription/%s is no longer active", id)
	}
	return err
}

// stillWanted passes over what has changed since it was listed, and so has been delivered.
func (r *resend) stillWanted(ctx context.Context, f *file, items []Item) ([]Version, error) {
	batch, err := r.notWaiting(ctx, f.declared.Channel.Queue(), items)
	if err != nil {
		return nil, err
	}
	matches, err := r.tracker.unchanged(ctx, f.declared.Criteria, batch)
	if err != nil {
		return nil, err
	}
	hasChanged := func(v Version) bool {
		return !slices.ContainsFunc(matches, func(m match) bool { return m.Version == v })
	}
	versions := slices.DeleteFunc(slices.Clone(batch), hasChanged)
	if f.declared.Channel.Queue() != r.tracker.DueQueue {
		return versions, nil
	}
	return r.withoutSubscribedPlans(ctx, versions)
}

// notWaiting passes over what is on the queue, as after a redrive. It comes before the look at the resources, so that
// one that is handled in between is passed over there.
func (r *resend) notWaiting(ctx context.Context, queue string, items []Item) ([]Version, error) {
	mayBeThere := slices.ContainsFunc(items, func(item Item) bool { return !item.isSure })
	if queue == "" || !mayBeThere || r.Again {
		return versionsOf(items), nil
	}
	waiting, err := r.Waiting(ctx, queue)
	if err != nil {
		return nil, err
	}
	if waiting.HasMore {
		const message = "nothing more is sent to %s: the queue %s holds more than can be seen, " +
			"so the first message may still come"
		return nil, fmt.Errorf(message, items[0].Receiver.Name, queue)
	}
	versions := slices.DeleteFunc(versionsOf(items), func(v Version) bool {
		return waiting.Versions[v.Resource] == v.Number || waiting.Versions[v.Resource] == "0"
	})
	if passed := len(items) - len(versions); passed > 0 {
		r.note("Passed over: %d whose message is waiting on %s.", passed, queue)
	}
	return versions, nil
}

// withoutSubscribedPlans is for the queue whose reader subscribes each CarePlan that it is sent.
func (r *resend) withoutSubscribedPlans(ctx context.Context, versions []Version) ([]Version, error) {
	var plans []string
	for _, v := range versions {
		if plan, ok := strings.CutPrefix(v.Resource, planPrefix); ok {
			plans = append(plans, plan)
		}
	}
	if len(plans) == 0 {
		return versions, nil
	}
	// A claim comes before its Subscription, and outlasts the read-back.
	covers, err := r.tracker.Renewer.Covers(ctx, plans)
	if err != nil {
		return nil, err
	}
	claimed, err := r.tracker.Ledger.Claimed(ctx, plans)
	if err != nil {
		return nil, err
	}
	for _, c := range covers {
		if len(c.Copies) > 0 || slices.Contains(claimed, c.Plan) {
			ref := planPrefix + c.Plan
			const why = "has a due-event Subscription or a claim, and would be subscribed again"
			r.note("Passed over: %s %s. Dismiss it.", ref, why)
			versions = slices.DeleteFunc(versions, func(v Version) bool { return v.Resource == ref })
		}
	}
	return versions, nil
}
