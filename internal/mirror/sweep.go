package mirror

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

// SweepRequest says what one sweep is to do.
type SweepRequest struct {
	Views []*view.View
	// Since, if before a view's checkpoint, reads the changes from then again.
	Since time.Time
	// Rebuild goes back to an older definition without waiting for the newer to be abandoned.
	Rebuild bool
	// Slice, if set, is how long one type may load before the run ends as unfinished, so that the views that are
	// already loaded get their turn.
	Slice time.Duration
}

// Sweep brings every view up to date, loading it first if it is new.
func (m *Mirror) Sweep(ctx context.Context, req SweepRequest) report.Run {
	j := job{Mirror: m, run: report.Start(report.JobSweep, false)}
	snapshot, err := m.Registry.Sync(ctx, req.Views, req.Rebuild)
	if err == nil {
		err = j.eachType(ctx, snapshot, func(ctx context.Context, f feed.Feed, targets []target) error {
			err := j.sweep(ctx, f, targets, req)
			if errors.Is(err, feed.ErrUnfinished) {
				j.mu.Lock()
				defer j.mu.Unlock()
				j.run.Unfinished, err = true, nil
			}
			return err
		})
	}
	return j.run.Finish(err)
}

func (j *job) sweep(ctx context.Context, f feed.Feed, targets []target, req SweepRequest) error {
	if req.Slice > 0 {
		f.Until = time.Now().Add(req.Slice)
	}
	isLoaded := func(t target) bool { return t.Definition.Loaded }
	loading := slices.DeleteFunc(slices.Clone(targets), isLoaded)
	loadErr := j.load(ctx, f, loading)
	if loadErr != nil {
		loading = nil
	}
	ready := append(slices.DeleteFunc(slices.Clone(targets), func(t target) bool { return !isLoaded(t) }), loading...)
	slices.SortFunc(ready, func(a, b target) int { return a.ID - b.ID })
	f.Until = time.Time{}
	if err := j.catchUp(ctx, f, ready, req.Since); err != nil {
		return err
	}
	for _, t := range ready {
		if t.Definition.State == Building {
			if err := j.swap(ctx, t); err != nil {
				return err
			}
		}
	}
	return loadErr
}

// sink stores pages in the targets, and their progress as it is reached.
func (j *job) sink(targets []target, progress func(time.Time) Progress) feed.Sink {
	return feed.Sink{
		Page: func(ctx context.Context, entries []fhir.Entry) error {
			writes, err := j.Handler.Apply(ctx, plain(targets), entries)
			j.count(targets, len(entries), writes)
			return err
		},
		Reached: func(ctx context.Context, t time.Time) error { return j.Store.Advance(ctx, ids(targets), progress(t)) },
	}
}

// load reads every current resource. History then covers the time from the checkpoint that was taken first.
func (j *job) load(ctx context.Context, f feed.Feed, targets []target) error {
	if len(targets) == 0 {
		return nil
	}
	now, err := f.Clock(ctx)
	if err != nil {
		return err
	}
	from := now
	for i, t := range targets {
		progress, err := j.Store.BeginLoad(ctx, t.ID, now)
		if err != nil {
			return err
		}
		targets[i].Definition.Progress = progress
		from = slices.MinFunc([]time.Time{from, progress.LoadedUntil}, time.Time.Compare)
	}
	if f.Until.IsZero() { // Counting what is left again for each slice would cost a large server more than it tells.
		j.expect(ctx, f, from, now)
	}
	if err := f.Current(ctx, from, now, j.sink(targets, func(t time.Time) Progress { return Progress{LoadedUntil: t} })); err != nil {
		return err
	}
	for _, t := range targets {
		j.changed(report.Load, t.View.Name)
	}
	return j.Store.Advance(ctx, ids(targets), Progress{Loaded: true})
}

func (j *job) catchUp(ctx context.Context, f feed.Feed, targets []target, asked time.Time) error {
	if len(targets) == 0 {
		return nil
	}
	behind := slices.MinFunc(targets, func(a, b target) int { return a.Definition.Checkpoint.Compare(b.Definition.Checkpoint) })
	since := behind.Definition.Checkpoint.Add(-j.Overlap)
	if !asked.IsZero() && asked.Before(since) {
		since = asked
	}
	sink := j.sink(targets, func(t time.Time) Progress { return Progress{Checkpoint: t} })

	refused, known := j.historyRefused.Load(f.Type)
	ask := !known || time.Since(refused.(time.Time)) > time.Hour
	if ask {
		err := f.Changes(ctx, historyStart(targets, since, j.Overlap), sink)
		if err == nil {
			return j.Store.NoteHistory(ctx, ids(targets), false)
		}
		if !errors.Is(err, feed.ErrNoHistory) {
			return err
		}
		if err := j.Store.NoteHistory(ctx, ids(targets), true); err != nil {
			return err
		}
	}
	// A search shows no deletes, which leaves them to hints and to verify.
	err := f.Updated(ctx, since, sink)
	if err == nil && ask {
		j.historyRefused.Store(f.Type, time.Now())
	}
	return err
}

// historyStart goes back over the time in which _history was refused, to find its deletes. Verify has covered what is
// more than two days back.
func historyStart(targets []target, since time.Time, overlap time.Duration) time.Time {
	earliest := since.Add(-48 * time.Hour)
	for _, t := range targets {
		if from := t.Definition.HistoryFrom; !from.IsZero() && from.Add(-overlap).Before(since) {
			since = slices.MaxFunc([]time.Time{from.Add(-overlap), earliest}, time.Time.Compare)
		}
	}
	return since
}

func (j *job) swap(ctx context.Context, t target) error {
	blockers, err := j.Store.Swap(ctx, t.Target)
	switch {
	case err != nil:
		return err
	case len(blockers) > 0:
		j.flag(report.Blocked, t.View.Name, "the rebuilt view is ready, and the old one is kept current, but the swap waits for: "+
			strings.Join(blockers, "; ")+". Drop each, sweep, and create it again", "operator sweep")
	default:
		j.Registry.Forget()
		j.changed(report.Swap, t.View.Name)
	}
	return nil
}
