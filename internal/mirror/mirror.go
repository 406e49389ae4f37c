package mirror

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Store is what sweeps and verifies need beyond the handler.
type Store interface {
	// Dialect returns the dialect stored for the server. If there is none, it stores what detect returns.
	Dialect(ctx context.Context, detect func() (string, error)) (string, error)
	// BeginLoad gives a definition its first checkpoint, unless it has one, and returns its progress. That is now, or the time
	// of the oldest version that hints have already stored: a load cannot see that such a one has since been deleted.
	BeginLoad(ctx context.Context, id int, now time.Time) (Progress, error)
	Advance(ctx context.Context, ids []int, progress Progress) error
	// NoteHistory remembers the checkpoints at which _history was first refused, or forgets them.
	NoteHistory(ctx context.Context, ids []int, refused bool) error
	// Swap makes a building definition live. If objects of the users' stand in the way, it names them instead.
	Swap(ctx context.Context, target projection.Target) (blockers []string, err error)
	Views(ctx context.Context) ([]report.View, error)
	// LiveIDs yields, in batches, the ids of the resources that are stored and not deleted.
	LiveIDs(ctx context.Context, id int) iter.Seq2[[]string, error]
	// Strays counts, and may remove, the rows that belong to no stored live resource.
	Strays(ctx context.Context, id int, remove bool) (int, error)
}

// Mirror runs sweeps and verifies. One of each may run at a time.
type Mirror struct {
	Registry *Registry
	Handler  *projection.Handler
	Store    Store
	Overlap  time.Duration
	PageSize int
	// Dialect is hapi, microsoft or auto.
	Dialect string
	// Progress, if set, is told how far a step has come. A negative total is unknown.
	Progress func(step string, done, total int)

	// historyRefused holds, by type, when the server last refused _history, to spare it the same question on every pass.
	historyRefused sync.Map
}

// job is the state of one sweep or verify.
type job struct {
	*Mirror
	run report.Run

	mu      sync.Mutex
	tallies map[string]*report.Tally
	// done counts the entries read. total is negative until it is known.
	done, total int
}

// eachType calls work for the resource types side by side. One that fails does not stop the others.
func (j *job) eachType(ctx context.Context, s Snapshot, work func(context.Context, feed.Feed, []target) error) (err error) {
	j.run.Problems, j.tallies = append(j.run.Problems, s.problems...), map[string]*report.Tally{}
	j.total = -1
	for _, t := range s.targets {
		j.tallies[t.View.Name] = &report.Tally{View: t.View.Name}
	}
	dialect := j.Dialect
	if dialect == "auto" && len(s.targets) > 0 {
		if dialect, err = j.Store.Dialect(ctx, func() (string, error) { return j.detectDialect(ctx) }); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.failed)) {
		err = errors.Join(err, s.failed[name])
	}
	groups, workers := s.byType(), feed.NewWorkers(j.Handler.FHIR)
	types := slices.Sorted(maps.Keys(groups))
	failures := make([]error, len(types))
	var running errgroup.Group
	running.SetLimit(j.Handler.FHIR.Concurrency)
	for i, resourceType := range types {
		running.Go(func() error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			f := feed.Feed{FHIR: j.Handler.FHIR, Workers: workers, Type: resourceType, PageSize: j.PageSize, Microsoft: dialect == "microsoft"}
			if err := work(ctx, f, groups[resourceType]); err != nil {
				failures[i] = fmt.Errorf("%s: %w", resourceType, err)
			}
			return nil
		})
	}
	err = errors.Join(err, running.Wait(), errors.Join(failures...))
	for _, name := range slices.Sorted(maps.Keys(j.tallies)) {
		j.run.Tallies = append(j.run.Tallies, *j.tallies[name])
	}
	return errors.Join(err, j.reportFailures(ctx))
}

func (j *job) detectDialect(ctx context.Context) (string, error) {
	capabilities, err := j.Handler.FHIR.Capabilities(ctx)
	software := strings.ToLower(capabilities.Software)
	switch {
	case strings.Contains(software, "medplum") || strings.Contains(software, "google"):
		return "", fmt.Errorf("%s has neither integer versions nor a history for each type, so it cannot be projected", capabilities.Software)
	case strings.Contains(software, "microsoft") || strings.Contains(software, "azure"):
		return "microsoft", err
	}
	return "hapi", err
}

func (j *job) reportFailures(ctx context.Context) error {
	views, err := j.Store.Views(ctx)
	for _, v := range views {
		if v.Failed > 0 && j.tallies[v.Name] != nil {
			j.run.Problems = append(j.run.Problems, v.FailureProblem())
		}
	}
	return err
}

// count adds to the tallies.
func (j *job) count(targets []target, read int, writes []projection.Write) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, t := range targets {
		j.tallies[t.View.Name].Read += read
	}
	if j.done += read; j.Progress != nil && read > 0 {
		j.Progress(j.run.Job, j.done, j.total)
	}
	for _, write := range writes {
		tally := j.tallies[write.Target.View.Name]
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
func (j *job) expect(ctx context.Context, f feed.Feed, from, to time.Time) {
	if j.Progress == nil {
		return
	}
	go func() {
		select {
		case <-time.After(2 * time.Second): // What ends sooner is not worth a request.
		case <-ctx.Done():
			return
		}
		if n, err := f.Count(ctx, from, to); err == nil {
			j.mu.Lock()
			defer j.mu.Unlock()
			j.total = max(j.total, 0) + n
		}
	}()
}

// flag adds a problem, unless the run has one of that kind about that view.
func (j *job) flag(kind report.Kind, view, detail, next string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !slices.ContainsFunc(j.run.Problems, func(p report.Problem) bool { return p.Kind == kind && p.Subject == view }) {
		j.run.Flag(kind, view, detail, next)
	}
}

func (j *job) changed(action report.Action, view string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.run.Changes = append(j.run.Changes, report.Change{Action: action, Subject: view})
}

func ids(targets []target) []int {
	result := make([]int, len(targets))
	for i, t := range targets {
		result[i] = t.ID
	}
	return result
}
