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
	// verifiedWithin is how far back a sweep looks for deletes that it has missed. Verify has covered what is older.
	verifiedWithin = 48 * time.Hour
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
	if asked := s.request.Since; !asked.IsZero() && asked.Before(since) {
		return asked
	}
	return since
}

func (s *sweep) catchUpByHistory(ctx context.Context, targets []projection.Target, since time.Time) error {
	if err := s.readChanges(ctx, targets, s.historyStart(targets, since)); err != nil {
		return err
	}
	return s.mirror.Store.NoteHistoryRead(ctx, idsOf(targets))
}

// catchUpBySearch sees no deletes, which leaves them to the count.
func (s *sweep) catchUpBySearch(ctx context.Context, targets []projection.Target, since time.Time) error {
	if err := s.mirror.Store.NoteHistoryRefused(ctx, idsOf(targets)); err != nil {
		return err
	}
	s.bySearch = true
	return s.readChanges(ctx, targets, since)
}

// readChanges moves the checkpoint as it goes.
func (s *sweep) readChanges(ctx context.Context, targets []projection.Target, since time.Time) error {
	sink := s.sink(targets)
	sink.Reached = func(ctx context.Context, t time.Time) error {
		return s.mirror.Store.AdvanceCheckpoint(ctx, idsOf(targets), t)
	}
	return s.changes(ctx, feed.Window{From: since, To: s.now}, sink)
}

func (s *sweep) changes(ctx context.Context, span feed.Window, sink feed.Sink) error {
	if s.bySearch {
		return s.feed.Current(ctx, span, sink)
	}
	return s.feed.Changes(ctx, span, sink)
}

// historyStart goes back over the time in which _history was refused, to find its deletes.
func (s *sweep) historyStart(targets []projection.Target, since time.Time) time.Time {
	limit := since.Add(-verifiedWithin)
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
