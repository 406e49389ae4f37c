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
)

const (
	// resendBatch is how many go in one trigger. Each is looked at again just before that.
	resendBatch = 500
	// againWithin keeps a second try at one incident from repeating the resends of earlier ones.
	againWithin = time.Hour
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
	Waiting  func(ctx context.Context, queue string) (Waiting, error)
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

// Waiting is what can be seen on a queue.
type Waiting struct {
	// Versions has, by Type/id, the version of the last message about it, or "0" if that names none.
	Versions map[string]string
	HasMore  bool
}

// resend is one command's.
type resend struct {
	tracker *Tracker
	Resending
	answer *Answer
	// covers holds those of the plans that get Tasks, by id.
	covers map[string]duevents.Cover
	// lasting holds a gap that lasts for each receiver that has one, and mended is that of all the gaps.
	lasting map[Receiver]*Gap
	mended  time.Time
	// triggered is when the last trigger was sent.
	triggered   time.Time
	done, total int
}

// Resend has the server deliver, to their receiver only, the items that are lost, and those that may be and are named.
// One receiver that is refused stops no other.
func (t *Tracker) Resend(ctx context.Context, q Question, how Resending) (Answer, error) {
	a, err := t.answer(ctx, q, report.AccessFor(how.Preview))
	if err != nil {
		return a, err
	}
	if !how.Preview {
		if err := t.awaitRetries(ctx, a.Gaps); err != nil {
			return a, err
		}
	}
	r := resend{tracker: t, Resending: how, answer: &a, lasting: map[Receiver]*Gap{}, mended: mended(a.Gaps)}
	for _, gap := range a.Gaps {
		if gap.lasts() {
			r.lasting[gap.Receiver] = &gap
		}
	}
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
	var repeats, old, doubts int
	for _, item := range r.answer.Items {
		switch {
		case item.mark.Resent && !r.Again:
			repeats++
		case item.Verdict == Resent && !areNamed && r.tracker.now().Sub(item.mark.Confirmed) > againWithin:
			old++
		case item.Verdict == Maybe && !areNamed:
			doubts++
		default:
			chosen = append(chosen, item)
		}
	}
	if repeats > 0 {
		r.note("Passed over: %d with a resend on record. Only --again sends such a one.", repeats)
	}
	if old > 0 {
		r.note("Passed over: %d that went over an hour ago. Such a one is sent again only when it is named.", old)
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
	for batch := range slices.Chunk(items, resendBatch) {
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
	if err := ledger.ConfirmResends(ctx, to, recorded, r.tracker.now()); err != nil {
		return err
	}
	r.answer.mark(to, recorded, Mark{Resent: true, Confirmed: r.tracker.now()})
	return nil
}
