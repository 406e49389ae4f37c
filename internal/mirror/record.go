package mirror

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// record is the report of one sweep or verify, while it is being made. It is safe for concurrent use.
type record struct {
	// progress may be nil.
	progress func(step string, done, total int)

	mu      sync.Mutex
	run     report.Run
	tallies map[string]*report.Tally
	// done counts the entries read, of an expected total.
	done, total int
}

// unknownTotal is what Mirror.Progress is told until a count has come back.
const unknownTotal = -1

func (m *Mirror) newRecord(run report.Run) *record {
	return &record{progress: m.Progress, run: run, tallies: map[string]*report.Tally{}, total: unknownTotal}
}

// edit changes the run.
func (r *record) edit(change func(*report.Run)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.run)
}

// tally changes a view's tally.
func (r *record) tally(t projection.Target, change func(*report.Tally)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(r.tallies[t.View.Name])
}

func (r *record) open(s Snapshot) {
	r.flag(s.problems...)
	r.changed(s.mended...)
	for _, t := range s.targets {
		r.tallies[t.View.Name] = &report.Tally{View: t.View.Name}
	}
}

func (r *record) covers(view string) bool { return r.tallies[view] != nil }

func (r *record) finish(err error) report.Run {
	for _, name := range slices.Sorted(maps.Keys(r.tallies)) {
		r.run.Tallies = append(r.run.Tallies, *r.tallies[name])
	}
	return r.run.Finish(err)
}

// flag adds problems, unless the run has one of that kind about that view.
func (r *record) flag(problems ...report.Problem) {
	r.edit(func(run *report.Run) { run.Problems = report.AppendNew(run.Problems, problems...) })
}

// unflag drops a problem that the run has gone on to solve.
func (r *record) unflag(kind report.Kind, subject report.Subject) {
	r.edit(func(run *report.Run) {
		run.Problems = slices.DeleteFunc(run.Problems, func(p report.Problem) bool { return p.Is(kind, subject) })
	})
}

func (r *record) changed(changes ...report.Change) {
	r.edit(func(run *report.Run) { run.Changes = append(run.Changes, changes...) })
}

func (r *record) read(targets []projection.Target, entries int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range targets {
		r.tallies[t.View.Name].Read += entries
	}
	r.done += entries
	if r.progress != nil {
		r.progress(r.run.Job, r.done, r.total)
	}
}

func (r *record) wrote(writes []projection.Write) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, write := range writes {
		tally := r.tallies[write.Target.View.Name]
		switch {
		case write.Repair:
			tally.Repaired++
		case write.Outcome == projection.Applied:
			tally.Applied++
		case write.Outcome == projection.Tombstoned:
			tally.Tombstoned++
		}
		if write.Failed {
			tally.Failed++
		}
	}
}

// expect adds to the total that progress is shown against, from a count that runs beside the work and may fail.
func (r *record) expect(ctx context.Context, s feed.Source, span feed.Window) {
	if r.progress == nil {
		return
	}
	s.FHIR = s.FHIR.Once()
	timer := time.AfterFunc(2*time.Second, func() { // What ends sooner is not worth a request.
		if n, err := s.Count(ctx, span); err == nil {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.total = max(r.total, 0) + n
		}
	})
	context.AfterFunc(ctx, func() { timer.Stop() })
}
