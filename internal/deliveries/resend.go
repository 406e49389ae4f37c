package deliveries

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/reconcile"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

const (
	// resendBatch is how many go in one trigger. Each is looked at again just before that.
	resendBatch = 500
	// TriggerPace is the time between two triggers that leaves room for a beat. HAPI carries out one every 5 s, and
	// keeps the others in line, where they would hold up the beats, and be lost in a restart.
	TriggerPace = 6500 * time.Millisecond
)

// Resending says how far a resend goes.
type Resending struct {
	// Again lets a version go that has gone before.
	Again   bool
	Preview bool
	// Obstacle says why a first message may still come that way, or a second be lost, or is nil.
	Obstacle func(context.Context, Way) error
	// Pace is the least time between two triggers.
	Pace time.Duration
	// Progress, if set, is told how many items have had their turn.
	Progress func(done, total int)
	// Reason goes into the audit trail.
	Reason string
}

// Way is where a resend would go.
type Way struct {
	// Queue is empty for another channel.
	Queue string
	// Since is when the first of its items was written.
	Since time.Time
	// Mended is when the last of its outages ended. It is zero if it has had none.
	Mended time.Time
}

// resend is one command's.
type resend struct {
	tracker *Tracker
	Resending
	answer *Answer
	// covers holds those of the plans that get Tasks, by id.
	covers map[string]duevents.Cover
	// triggered is when the last trigger was sent.
	triggered   time.Time
	done, total int
}

// Resend has the server deliver, to their receiver only, the items that are lost, and those that may be and are named.
// One receiver that is refused stops no other.
func (t *Tracker) Resend(ctx context.Context, q Question, how Resending) (Answer, error) {
	a, err := t.answer(ctx, q, accessFor(how.Preview))
	if err != nil {
		return a, err
	}
	if !how.Preview {
		if err := t.awaitRetries(ctx, a.Gaps); err != nil {
			return a, err
		}
	}
	r := resend{tracker: t, Resending: how, answer: &a}
	chosen := r.choose(len(q.Only) > 0)
	r.total = len(chosen)
	groups := byReceiver(chosen)
	if err := r.readCovers(ctx, groups); err != nil {
		return a, err
	}
	for _, f := range a.files {
		if len(groups) == 0 && !f.forPlans { // A person is told what stands in the way, also with nothing to send.
			_, err = r.clearWay(ctx, f, ofDeclared(f.declared), t.now())
		}
		for _, group := range groups {
			if f.concerns(group[0].Receiver) && ctx.Err() == nil {
				err = errors.Join(err, r.send(ctx, f, group))
			}
		}
	}
	if how.Preview {
		return a, err
	}
	resent := slices.Sorted(slices.Values(a.Resent))
	for i, item := range a.Items {
		if _, isResent := slices.BinarySearch(resent, item.Resource); isResent {
			a.Items[i].Verdict = Resent
		}
	}
	return a, errors.Join(err, t.closeSettled(ctx, q, a))
}

// retriesWithin is how long after an outage HAPI may make its next try at a message that it is still holding.
const retriesWithin = 15 * time.Second

// mended is when the last of the outages ended in which the server may have held messages up.
func mended(gaps []Gap) (last time.Time) {
	for _, gap := range gaps {
		if gap.Cause == Silence || gap.Cause == BadCriteria {
			last = latest(last, gap.Until)
		}
	}
	return last
}

// awaitRetries gives those messages time to arrive and be handled, after which they are passed over.
func (t *Tracker) awaitRetries(ctx context.Context, gaps []Gap) error {
	return pause(ctx, min(mended(gaps).Add(retriesWithin).Sub(t.now()), retriesWithin))
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *resend) note(format string, args ...any) {
	r.answer.Notes = append(r.answer.Notes, fmt.Sprintf(format, args...))
}

func (r *resend) choose(areNamed bool) (chosen []Item) {
	repeats, doubts := 0, 0
	for _, item := range r.answer.Items {
		switch {
		case item.hasResend && !r.Again:
			repeats++
		case item.Verdict == Maybe && !areNamed:
			doubts++
		default:
			chosen = append(chosen, item)
		}
	}
	if repeats > 0 {
		r.note("Passed over: %d with a resend on record. Only --again sends such a one.", repeats)
	}
	if doubts > 0 {
		r.note("Passed over: %d that may have arrived. Such a one is sent only when it is named.", doubts)
	}
	return chosen
}

func (r *resend) readCovers(ctx context.Context, groups [][]Item) error {
	var plans []string
	for _, group := range groups {
		if plan, ok := group[0].Receiver.plan(); ok {
			plans = append(plans, plan)
		}
	}
	if len(plans) == 0 {
		return nil
	}
	covers, err := r.tracker.Renewer.Covers(ctx, plans)
	r.covers = map[string]duevents.Cover{}
	for _, c := range covers {
		r.covers[c.Plan] = c
	}
	return err
}

// send takes one receiver's items, oldest first.
func (r *resend) send(ctx context.Context, f *file, items []Item) error {
	to := items[0].Receiver
	for batch := range slices.Chunk(versionsOf(items), resendBatch) {
		if err := pause(ctx, r.Pace-time.Since(r.triggered)); err != nil {
			return err
		}
		subscription, err := r.clearWay(ctx, f, to, items[0].Written)
		if err != nil {
			return err
		}
		versions, err := r.stillWanted(ctx, f, batch)
		if err != nil {
			return err
		}
		if r.Preview {
			r.answer.ToResend = append(r.answer.ToResend, resourcesOf(versions)...)
			continue
		}
		if err := r.trigger(ctx, to, subscription, versions); err != nil {
			return err
		}
		r.done += len(batch)
		if r.Progress != nil {
			r.Progress(r.done, r.total)
		}
	}
	return nil
}

// clearWay returns the id of the receiver's Subscription, unless a resend could be lost too, or be a double.
func (r *resend) clearWay(ctx context.Context, f *file, to Receiver, since time.Time) (string, error) {
	subscription, err := r.soleSubscription(ctx, f, to)
	for _, gap := range f.gaps {
		if err == nil && gap.lasts() && (gap.Receiver == to || gap.Receiver == everyPlan()) {
			err = fmt.Errorf("%s: mend that first, as operator status says", gap)
		}
	}
	if err == nil {
		err = r.Obstacle(ctx, Way{f.declared.Channel.Queue(), since, mended(f.gaps)})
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
		return r.covers[plan].Sole, nil
	}
	observed, err := reconcile.Observe(ctx, r.tracker.FHIR, []subscriptions.Declared{f.declared}, nil)
	if err != nil {
		return "", err
	}
	copies := observed[0].Copies
	if observed[0].Doubt != nil || len(copies) != 1 || !f.declared.IsDeliveredBy(copies[0]) {
		const message = "the Subscription is not one active copy as declared: first run operator reconcile %s"
		return "", fmt.Errorf(message, to.Name)
	}
	return copies[0].ID, nil
}

// stillWanted passes over what has changed since it was listed, and so has been delivered.
func (r *resend) stillWanted(ctx context.Context, f *file, batch []Version) ([]Version, error) {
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

func (r *resend) trigger(ctx context.Context, to Receiver, subscription string, versions []Version) error {
	ledger := r.tracker.Ledger
	recorded, err := ledger.RecordResends(ctx, to, versions, r.Again)
	if len(recorded) < len(versions) && err == nil {
		r.note("Passed over: %d that someone else has just resent.", len(versions)-len(recorded))
	}
	if err != nil || len(recorded) == 0 {
		return err
	}
	// An interrupt must not come between a record and its outcome.
	ctx = context.WithoutCancel(ctx)
	r.triggered = time.Now()
	intent := fhir.Intent{Reason: r.Reason, Change: change(report.Resend, to, recorded)}
	intent.Change.Resource = "Subscription/" + subscription
	switch err := r.tracker.FHIR.Trigger(ctx, subscription, resourcesOf(recorded), intent); {
	case fhir.NotRun(err):
		return errors.Join(err, ledger.RetractResends(ctx, to, recorded))
	case err != nil:
		r.answer.mark(to, recorded, Mark{Resent: true})
		return fmt.Errorf("%s may or may not have been sent: %w", strings.Join(intent.Change.Notes, " "), err)
	}
	r.answer.Resent = append(r.answer.Resent, resourcesOf(recorded)...)
	if err := ledger.ConfirmResends(ctx, to, recorded); err != nil {
		return err
	}
	r.answer.mark(to, recorded, Mark{Resent: true, Confirmed: true})
	return nil
}
