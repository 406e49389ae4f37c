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
	// done counts the entries read. total is negative until it is known.
	done, total int
}

func (m *Mirror) newRecord(job string, dryRun bool) *record {
	return &record{progress: m.Progress, run: report.Start(job, dryRun), tallies: map[string]*report.Tally{}, total: -1}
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

// unreadables collects what a feed could not read. It is safe for concurrent use.
type unreadables struct {
	mu      sync.Mutex
	named   []string
	unnamed bool
}

func (u *unreadables) add(id string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if id == "" {
		u.unnamed = true
	} else if at, known := slices.BinarySearch(u.named, id); !known {
		u.named = slices.Insert(u.named, at, id)
	}
}

// count is how many there are at least.
func (u *unreadables) count() int {
	if u.unnamed {
		return len(u.named) + 1
	}
	return len(u.named)
}

// report flags the targets, if anything was unreadable.
func (u *unreadables) report(rec *record, targets ...projection.Target) {
	if u.count() == 0 {
		return
	}
	for _, t := range targets {
		rec.flag(report.UnreadableProblem(t.View.Name, t.View.Resource, u.count(), u.named))
	}
}
