package deliveries

import (
	"context"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// QueueSighting is the last look at a main queue. Its times are the server's.
type QueueSighting struct {
	Name, Identity string
	Seen           time.Time
	// HoldsSince is when the oldest message that it may have held was put there.
	HoldsSince time.Time
}

// FollowQueues opens gaps for each queue that a run of the queues job has found missing, or replaced by a new one.
// Nothing says when that was, or what it held, so they reach from its oldest message at the last look until now.
func (t *Tracker) FollowQueues(ctx context.Context, run report.Run) error {
	if t.Ledger == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	stored, err := t.Ledger.QueueSightings(ctx)
	if err != nil {
		return err
	}
	earlier := map[string]QueueSighting{}
	for _, sighting := range stored {
		earlier[sighting.Name] = sighting
	}
	now := t.now()
	var sightings []QueueSighting
	for _, q := range run.Queues {
		if q.Poison {
			continue
		}
		last, wasSeen := earlier[q.Name]
		seen := QueueSighting{q.Name, q.Identity, now, now.Add(-report.Seconds(q.OldestSeconds + run.Seconds))}
		wasCreated := slices.ContainsFunc(run.Changes, func(c report.Change) bool { return c.Subject == q.Subject() })
		// Whatever manages the account may have taken the identity away, which an older message shows.
		isAnother := last.Identity != "" && q.Identity != last.Identity && !holdsOlder(q, last.Seen, now)
		if wasSeen && (wasCreated || isAnother) {
			isOnIt := func(_ subscriptions.Criteria, queue string) bool { return queue == q.Name }
			if err := t.record(ctx, outage{QueueVanished, q.Name, Span{last.HoldsSince, now}, isOnIt}); err != nil {
				return err
			}
		} else if areAllHidden := q.Depth > 0 && q.OldestSeconds == 0; areAllHidden && wasSeen {
			seen.HoldsSince = last.HoldsSince
		}
		sightings = append(sightings, seen)
	}
	return t.Ledger.SaveQueueSightings(ctx, sightings)
}

// holdsOlder allows for a queue that gives its times in whole seconds, on a clock of its own.
func holdsOlder(q report.Queue, than, now time.Time) bool {
	return now.Add(-report.Seconds(q.OldestSeconds)).Before(than.Add(-edge))
}
