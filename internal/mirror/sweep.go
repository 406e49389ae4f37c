package mirror

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// SweepRequest says what one sweep is to do.
type SweepRequest struct {
	Declared Declared
	// Type, if set, limits the sweep to the views of one resource type.
	Type string
	// Since, if before a view's checkpoint, reads the changes from then again.
	Since time.Time
	// Rebuild goes back to an older definition without waiting for the newer to be abandoned.
	Rebuild bool
	// Slice, if set, is how long one type may load before the run ends as unfinished, so that the views that are
	// already loaded get their turn.
	Slice time.Duration
}

// Sweep brings every view up to date, loading it first if it is new, and proves it by count.
func (m *Mirror) Sweep(ctx context.Context, req SweepRequest) report.Run {
	rec := m.newRecord(report.JobSweep, false)
	snapshot, err := m.Registry.mend(ctx, req)
	if err != nil {
		return rec.finish(err)
	}
	err = m.eachType(ctx, rec, snapshot, func(ctx context.Context, f feed.Feed, targets []projection.Target) error {
		s := sweep{
			mirror:      m,
			record:      rec,
			request:     req,
			feed:        f,
			definitions: snapshot.definitions,
			progress:    map[int]Progress{},
		}
		return s.run(ctx, targets)
	})
	return m.finish(ctx, rec, errors.Join(err, m.Registry.Catalog.Tidy(ctx)))
}

// sweep is the sweep of one type.
type sweep struct {
	mirror      *Mirror
	record      *record
	request     SweepRequest
	feed        feed.Feed
	definitions map[int]Definition

	// now is the server's time at which progress was read, and up to which the sweep reads and counts.
	now      time.Time
	progress map[int]Progress
	// changes reads by history, or by search where that is refused.
	changes func(context.Context, feed.Window, feed.Sink) error
	// entries counts what has been read.
	entries    atomic.Int64
	unreadable unreadables
}

func (s *sweep) isLoaded(t projection.Target) bool { return s.progress[t.ID].Loaded }

func (s *sweep) isBuilding(t projection.Target) bool { return s.definitions[t.ID].State == Building }

func (s *sweep) run(ctx context.Context, targets []projection.Target) error {
	if err := s.begin(ctx, targets); err != nil {
		return err
	}
	loading := where(targets, func(t projection.Target) bool { return !s.isLoaded(t) })
	if len(loading) == 0 {
		return s.finish(ctx, targets)
	}
	errLoad := s.load(ctx, loading)
	if errLoad != nil {
		targets = where(targets, s.isLoaded)
	}
	if errors.Is(errLoad, feed.ErrUnfinished) {
		s.record.edit(func(run *report.Run) { run.Unfinished = true })
		errLoad = nil
	}
	if _, oneViewFailed := errors.AsType[projection.TargetError](errLoad); oneViewFailed || len(targets) == 0 {
		return errLoad
	}
	if err := s.begin(ctx, targets); err != nil {
		return errors.Join(errLoad, err)
	}
	return errors.Join(errLoad, s.finish(ctx, targets))
}

// finish brings views that hold every resource up to date, proves them, and swaps in those that were rebuilt.
func (s *sweep) finish(ctx context.Context, targets []projection.Target) error {
	if err := s.catchUp(ctx, targets); err != nil {
		return err
	}
	if err := s.prove(ctx, targets); err != nil {
		return err
	}
	var failures []error
	for _, t := range targets {
		if !s.isLoaded(t) {
			s.record.changed(report.Change{Action: report.Load, Subject: report.OfView(t.View.Name)})
		}
		if s.isBuilding(t) {
			failures = append(failures, s.mirror.swapUnlessTooSmall(ctx, s.record, t))
		}
	}
	return errors.Join(failures...)
}

// begin reads the server's clock, and the targets' progress by that clock.
func (s *sweep) begin(ctx context.Context, targets []projection.Target) error {
	now, err := s.feed.Clock(ctx)
	if err != nil {
		return err
	}
	s.now = now
	clock := Clock{Now: now, Lead: now.Sub(s.mirror.Now())}
	for _, t := range targets {
		s.progress[t.ID], err = s.mirror.Store.Begin(ctx, t.ID, clock)
		if err != nil {
			return err
		}
	}
	return nil
}

// earliest returns the earliest of one of the targets' times, and no later one than now.
func (s *sweep) earliest(targets []projection.Target, of func(Progress) time.Time) time.Time {
	times := []time.Time{s.now}
	for _, t := range targets {
		times = append(times, of(s.progress[t.ID]))
	}
	return slices.MinFunc(times, time.Time.Compare).Truncate(feed.Tick)
}

// store applies entries. A resource that is refused for a reason of its own is left to the count, and holds up no other.
func (s *sweep) store(ctx context.Context, targets []projection.Target, entries []fhir.Entry) error {
	s.entries.Add(int64(len(entries)))
	s.record.read(targets, len(entries))
	entries, err := s.mirror.Handler.Confirm(ctx, targets, entries)
	if err != nil {
		return err
	}
	writes, unread, err := s.mirror.Handler.Apply(ctx, targets, entries)
	s.record.wrote(writes)
	if err != nil {
		return err
	}
	return unread.Outage()
}

func (s *sweep) sink(targets []projection.Target) feed.Sink {
	return feed.Sink{
		Unreadable: s.unreadable.add,
		Page:       func(ctx context.Context, entries []fhir.Entry) error { return s.store(ctx, targets, entries) },
	}
}

// load reads every current resource. History then covers the time from the checkpoint that was taken first.
func (s *sweep) load(ctx context.Context, targets []projection.Target) error {
	span := feed.Window{From: s.earliest(targets, func(p Progress) time.Time { return p.LoadedUntil }), To: s.now}
	f := s.feed
	if s.request.Slice > 0 {
		f.Until = time.Now().Add(s.request.Slice)
	} else { // Counting what is left again for each slice would cost a large server more than it tells.
		s.record.expect(ctx, f.Source, span)
	}
	sink := s.sink(targets)
	sink.Reached = func(ctx context.Context, t time.Time) error {
		return s.mirror.Store.AdvanceLoad(ctx, idsOf(targets), t)
	}
	return f.Current(ctx, span, sink)
}

// askHistoryAgain is how long a refusal of _history is taken to stand.
const askHistoryAgain = time.Hour

func (s *sweep) catchUp(ctx context.Context, targets []projection.Target) error {
	ids, store := idsOf(targets), s.mirror.Store
	since := s.earliest(targets, func(p Progress) time.Time { return p.Checkpoint }).Add(-s.mirror.Overlap)
	if asked := s.request.Since; !asked.IsZero() && asked.Before(since) {
		since = asked
	}
	sink := s.sink(targets)
	sink.Reached = func(ctx context.Context, t time.Time) error { return store.AdvanceCheckpoint(ctx, ids, t) }

	refused, known := s.mirror.historyRefused.Load(s.feed.Type)
	askHistory := !known || time.Since(refused.(time.Time)) > askHistoryAgain
	if askHistory {
		s.changes = s.feed.Changes
		err := s.changes(ctx, feed.Window{From: s.historyStart(targets, since), To: s.now}, sink)
		if err == nil {
			return store.NoteHistory(ctx, ids, false)
		}
		if !errors.Is(err, feed.ErrNoHistory) {
			return err
		}
	}
	if err := store.NoteHistory(ctx, ids, true); err != nil {
		return err
	}
	s.changes = s.feed.Current // A search shows no deletes, which leaves them to the count.
	err := s.changes(ctx, feed.Window{From: since, To: s.now}, sink)
	if err == nil && askHistory {
		s.mirror.historyRefused.Store(s.feed.Type, time.Now())
	}
	return err
}

// historyStart goes back over the time in which _history was refused, to find its deletes. Verify has covered what is
// more than two days back.
func (s *sweep) historyStart(targets []projection.Target, since time.Time) time.Time {
	limit := since.Add(-48 * time.Hour)
	for _, t := range targets {
		refusedFrom := s.progress[t.ID].HistoryFrom
		if from := refusedFrom.Add(-s.mirror.Overlap); !refusedFrom.IsZero() && from.Before(since) {
			since = slices.MaxFunc([]time.Time{from, limit}, time.Time.Compare)
		}
	}
	return since
}
