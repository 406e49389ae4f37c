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
	"github.com/fhiroperator/fhir-operator/internal/view"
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
	// ProofLasts, if set, spares the count to views that were counted within that time, as most are when a ping comes.
	ProofLasts time.Duration
}

// leavesOut reports whether a view is declared with another type than the one that the sweep is limited to.
func (req SweepRequest) leavesOut(name string) bool {
	isOtherType := func(v *view.View) bool { return v.Name == name && v.Resource != req.Type }
	return req.Type != "" && slices.ContainsFunc(req.Declared.Views, isOtherType)
}

// Sweep brings every view up to date, loading it first if it is new, and proves it by count.
func (m *Mirror) Sweep(ctx context.Context, req SweepRequest) report.Run {
	rec := m.newRecord(report.Start(report.JobSweep, false))
	snapshot, err := m.Registry.syncForSweep(ctx, req)
	if err != nil {
		return rec.finish(err)
	}
	err = m.eachType(ctx, rec, snapshot, func(ctx context.Context, f feed.Feed, targets []projection.Target) error {
		s := sweep{mirror: m, record: rec, request: req, snapshot: snapshot, feed: f, progress: map[int]Progress{}}
		return s.run(ctx, targets)
	})
	errTidy := m.Registry.Catalog.Tidy(ctx)
	return m.finish(ctx, rec, errors.Join(err, errTidy))
}

// sweep is the sweep of one type.
type sweep struct {
	// mirror outlives the run.
	mirror *Mirror

	// These last for the run, and the sweeps of all its types share them.
	record   *record
	request  SweepRequest
	snapshot Snapshot

	// The rest is this type's own.
	feed feed.Feed
	// now is the server's time at which progress was read, and up to which the sweep reads and counts.
	now      time.Time
	progress map[int]Progress
	// proves says that the catch-up is to be followed by a count.
	proves bool
	// bySearch says that the server refuses _history, which catchUp finds out.
	bySearch    bool
	entriesRead atomic.Int64
	unreadable  unreadables
	// expunged are the resources of the overlap that the catch-up has found gone without a trace.
	expunged []string
}

// run loads the targets that are new, and then catches up and proves all that hold every resource.
func (s *sweep) run(ctx context.Context, targets []projection.Target) error {
	if err := s.begin(ctx, targets); err != nil {
		return err
	}
	loading := where(targets, func(t projection.Target) bool { return !s.isLoaded(t) })
	if len(loading) == 0 {
		return s.catchUpAndProve(ctx, targets)
	}
	errLoad := s.load(ctx, loading)
	if errLoad != nil {
		targets = where(targets, s.isLoaded)
	}
	if errors.Is(errLoad, feed.ErrUnfinished) {
		s.record.edit(func(run *report.Run) { run.Unfinished = true })
		errLoad = nil
	}
	_, oneViewFailed := errors.AsType[projection.TargetError](errLoad) // The others then get a sweep without it.
	if oneViewFailed || len(targets) == 0 {
		return errLoad
	}
	// The load took time, so the catch-up needs a later clock.
	if err := s.begin(ctx, targets); err != nil {
		return errors.Join(errLoad, err)
	}
	return errors.Join(errLoad, s.catchUpAndProve(ctx, targets))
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
		progress, err := s.mirror.Store.Begin(ctx, t.ID, clock)
		if err != nil {
			return err
		}
		s.progress[t.ID] = progress
	}
	return nil
}

// load reads every current resource, but for the spans that are finished. History then covers the time from
// the checkpoint that was taken first.
func (s *sweep) load(ctx context.Context, targets []projection.Target) error {
	everything := feed.Window{From: feed.Beginning(), To: s.now}
	var lacking []feed.Window
	for _, t := range targets {
		lacking = append(lacking, everything.Without(s.progress[t.ID].LoadedSpans)...)
	}
	spans := everything.Without(everything.Without(lacking)) // That is in order, with no time twice.
	f := s.feed
	if s.request.Slice > 0 {
		f.Until = time.Now().Add(s.request.Slice)
	} else { // Counting what is left again for each slice would cost a large server more than it tells.
		for _, span := range spans {
			s.record.expect(ctx, f.Source, span)
		}
	}
	sink := s.sink(targets)
	sink.Finished = func(ctx context.Context, w feed.Window) error {
		return s.mirror.Store.NoteLoaded(ctx, idsOf(targets), w)
	}
	for _, span := range spans {
		if err := f.Current(ctx, span, sink); err != nil {
			return err
		}
	}
	return nil
}

// catchUpAndProve is for views that hold every resource. It also swaps in those that were rebuilt.
func (s *sweep) catchUpAndProve(ctx context.Context, targets []projection.Target) error {
	s.proves = slices.ContainsFunc(targets, s.needsProof)
	if err := s.catchUp(ctx, targets); err != nil || !s.proves {
		return err
	}
	if err := s.prove(ctx, targets); err != nil {
		return err
	}
	return putInService(ctx, s.record, targets, s, s.mirror.swapUnlessTooSmall)
}

func (s *sweep) needsProof(t projection.Target) bool {
	sinceProof := s.now.Sub(s.progress[t.ID].Counted)
	return sinceProof < 0 || sinceProof >= s.request.ProofLasts || !s.isLoaded(t) || s.isBuilding(t)
}

func (s *sweep) sink(targets []projection.Target) feed.Sink {
	return feed.Sink{
		Unreadable: s.unreadable.add,
		Page:       func(ctx context.Context, entries []fhir.Entry) error { return s.store(ctx, targets, entries) },
	}
}

// store applies entries. A resource that is refused for a reason of its own is left to the count, and holds up no
// other.
func (s *sweep) store(ctx context.Context, targets []projection.Target, entries []fhir.Entry) error {
	s.entriesRead.Add(int64(len(entries)))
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

// earliest returns the earliest of one of the targets' times, and no later one than now.
func (s *sweep) earliest(targets []projection.Target, of func(Progress) time.Time) time.Time {
	times := []time.Time{s.now}
	for _, t := range targets {
		times = append(times, of(s.progress[t.ID]))
	}
	return slices.MinFunc(times, time.Time.Compare).Truncate(feed.Tick)
}

func (s *sweep) isLoaded(t projection.Target) bool { return s.progress[t.ID].Loaded }

func (s *sweep) isBuilding(t projection.Target) bool { return s.snapshot.isBuilding(t) }
