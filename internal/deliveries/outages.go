package deliveries

import (
	"context"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// maxUnrecorded is how many outages wait for the database. Past it, the newest are dropped.
const maxUnrecorded = 10_000

// outage is the start or the end, or both, of a cause of loss that many receivers share.
type outage struct {
	cause Cause
	about string
	Span
	// harms is given a receiver's criteria and queue.
	harms func(criteria subscriptions.Criteria, queue string) bool
}

func (o outage) isOnlyAnEnd() bool { return o.Since.IsZero() }

// note keeps an outage until Flush has recorded it, unless it says what the last of its kind did.
func (t *Tracker) note(o outage) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.Ledger == nil || len(t.unrecorded) == maxUnrecorded {
		return
	}
	for _, earlier := range slices.Backward(t.unrecorded) {
		if earlier.cause != o.cause || earlier.about != o.about {
			continue
		}
		if earlier.Since.Equal(o.Since) {
			return
		}
		break
	}
	t.unrecorded = append(t.unrecorded, o)
}

// Flush records the outages that have been noted. Those that it cannot record wait for the next time.
func (t *Tracker) Flush(ctx context.Context) error {
	t.flushing.Lock()
	defer t.flushing.Unlock()
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	t.mu.Lock()
	outages := slices.Clone(t.unrecorded)
	t.mu.Unlock()
	for _, o := range outages {
		if err := t.record(ctx, o); err != nil {
			return err
		}
		t.mu.Lock()
		t.unrecorded = t.unrecorded[1:]
		t.mu.Unlock()
	}
	return nil
}

func (t *Tracker) record(ctx context.Context, o outage) error {
	if o.isOnlyAnEnd() {
		return t.Ledger.EndGaps(ctx, o.cause, o.about, o.Until)
	}
	tracks, err := t.Ledger.Tracks(ctx)
	if err != nil {
		return err
	}
	var gaps []Gap
	for _, track := range append(tracks, Track{Receiver: everyPlan(), Criteria: dueTasks, Queue: t.DueQueue}) {
		criteria, _ := subscriptions.ParseCriteria(track.Criteria)
		since := latest(latest(o.Since, track.Since), t.now().Add(-LookBack))
		if o.harms(criteria, track.Queue) && o.holds(since) {
			gaps = append(gaps, Gap{
				Receiver: track.Receiver, Cause: o.cause, About: o.about, Since: since, Until: o.Until,
				Criteria: track.Criteria,
			})
		}
	}
	return t.Ledger.BeginGaps(ctx, gaps)
}

// Silent implements heartbeat.Witness.
func (t *Tracker) Silent(since time.Time) {
	isOnAQueue := func(_ subscriptions.Criteria, queue string) bool { return queue != "" }
	t.note(outage{cause: Silence, Since: since, harms: isOnAQueue})
}

// Heard implements heartbeat.Witness.
func (t *Tracker) Heard(at time.Time) { t.note(outage{cause: Silence, Until: at}) }
