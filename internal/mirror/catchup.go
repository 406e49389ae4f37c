package mirror

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/projection"
)

const (
	// askHistoryAgain is how long a refusal of _history is taken to stand.
	askHistoryAgain = time.Hour
	// countedWithin is how far back a sweep looks for deletes that it has missed. Counts have found the older ones.
	countedWithin = 48 * time.Hour
)

// catchUp stores the changes since the checkpoint, by _history, or by search where that is refused.
func (s *sweep) catchUp(ctx context.Context, targets []projection.Target) error {
	since := s.catchUpStart(targets)
	if s.mirror.historyRefusals.stands(s.feed.Type) {
		return s.catchUpBySearch(ctx, targets, since)
	}
	err := s.catchUpByHistory(ctx, targets, since)
	if !errors.Is(err, feed.ErrNoHistory) {
		return err
	}
	if err := s.catchUpBySearch(ctx, targets, since); err != nil {
		return err
	}
	s.mirror.historyRefusals.note(s.feed.Type)
	return nil
}

func (s *sweep) catchUpStart(targets []projection.Target) time.Time {
	checkpoint := s.earliest(targets, func(p Progress) time.Time { return p.Checkpoint })
	since := checkpoint.Add(-s.mirror.Overlap)
	for _, t := range targets { // A stretch that turns out to have changed is read whole.
		if overlap := s.progress[t.ID].Overlap; len(overlap) > 0 && overlap[0].From.Before(since) {
			since = overlap[0].From
		}
	}
	if asked := s.request.Since; !asked.IsZero() && asked.Before(since) {
		return asked
	}
	return since
}

// catchUpByHistory reads again of the overlap only what has changed.
func (s *sweep) catchUpByHistory(ctx context.Context, targets []projection.Target, since time.Time) error {
	known, err := s.checkOverlap(ctx, targets)
	if err != nil {
		return err
	}
	sink := s.advancingSink(targets)
	sink.Listed = known.add
	for _, gap := range known.gapsIn(feed.Window{From: s.historyStart(targets, since), To: s.now}) {
		if err := s.feed.Changes(ctx, gap, sink); err != nil {
			return err
		}
	}
	if s.proves { // What is dated ahead of the clock is in no count.
		if err := s.feed.Glance(ctx, feed.Onward(s.now), s.sink(targets)); err != nil {
			return err
		}
	}
	overlapStart := s.lastProof(targets).Add(-s.mirror.Overlap)
	return s.mirror.Store.NoteHistoryRead(ctx, idsOf(targets), known.since(overlapStart))
}

// lastProof is the time of this sweep if it proves the targets. Only such a one lets stretches leave the overlap.
func (s *sweep) lastProof(targets []projection.Target) time.Time {
	if s.proves {
		return s.now
	}
	return s.earliest(targets, func(p Progress) time.Time { return p.Counted })
}

// catchUpBySearch sees no deletes, which leaves them to the count.
func (s *sweep) catchUpBySearch(ctx context.Context, targets []projection.Target, since time.Time) error {
	if err := s.mirror.Store.NoteHistoryRefused(ctx, idsOf(targets)); err != nil {
		return err
	}
	s.bySearch = true
	return s.feed.Current(ctx, feed.Window{From: since, To: s.now}, s.advancingSink(targets))
}

// advancingSink moves the checkpoint as it goes.
func (s *sweep) advancingSink(targets []projection.Target) feed.Sink {
	sink := s.sink(targets)
	sink.Reached = func(ctx context.Context, t time.Time) error {
		return s.mirror.Store.AdvanceCheckpoint(ctx, idsOf(targets), t)
	}
	return sink
}

func (s *sweep) changes(ctx context.Context, span feed.Window, sink feed.Sink) error {
	if s.bySearch {
		return s.feed.Current(ctx, span, sink)
	}
	return s.feed.Changes(ctx, span, sink)
}

// historyStart goes back over the time in which _history was refused, to find its deletes.
func (s *sweep) historyStart(targets []projection.Target, since time.Time) time.Time {
	limit := since.Add(-countedWithin)
	for _, t := range targets {
		refusedFrom := s.progress[t.ID].HistoryFrom
		if refusedFrom.IsZero() {
			continue
		}
		if from := refusedFrom.Add(-s.mirror.Overlap); from.Before(since) {
			since = from
		}
	}
	if since.Before(limit) {
		return limit
	}
	return since
}

// refusals holds, by type, when the server last refused _history, to spare it the same question on every pass. It is
// safe for concurrent use.
type refusals struct{ times sync.Map }

func (r *refusals) note(resourceType string) { r.times.Store(resourceType, time.Now()) }

func (r *refusals) stands(resourceType string) bool {
	refused, known := r.times.Load(resourceType)
	return known && time.Since(refused.(time.Time)) <= askHistoryAgain
}
