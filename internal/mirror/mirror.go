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

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Store is what sweeps and verifies need beyond the handler.
type Store interface {
	// Dialect returns the dialect stored for the server. If there is none, it stores what detect returns.
	Dialect(ctx context.Context, detect func() (string, error)) (string, error)
	Advance(ctx context.Context, ids []int, progress Progress) error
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

	// noHistoryUntil spares a server that has refused _history the same question on every pass.
	noHistoryUntil map[string]time.Time
}

// job is the state of one sweep or verify.
type job struct {
	*Mirror
	run report.Run

	mu      sync.Mutex
	tallies map[string]*report.Tally
}

// eachType calls work for each resource type. One that fails does not stop the others.
func (j *job) eachType(ctx context.Context, s Snapshot, work func(feed.Feed, []target) error) (err error) {
	j.run.Problems, j.tallies = append(j.run.Problems, s.problems...), map[string]*report.Tally{}
	for _, t := range s.targets {
		j.tallies[t.View.Name] = &report.Tally{View: t.View.Name}
	}
	dialect := j.Dialect
	if dialect == "auto" && len(s.targets) > 0 {
		if dialect, err = j.Store.Dialect(ctx, func() (string, error) { return j.detectDialect(ctx) }); err != nil {
			return err
		}
	}
	groups := s.byType()
	for _, resourceType := range slices.Sorted(maps.Keys(groups)) {
		f := feed.Feed{FHIR: j.Handler.FHIR, Type: resourceType, PageSize: j.PageSize, Microsoft: dialect == "microsoft"}
		if failure := work(f, groups[resourceType]); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", resourceType, failure))
		}
	}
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

// meter reports the progress of one step. Its total comes from a count that runs beside the step and may fail.
func (j *job) meter(ctx context.Context, step string, count func(context.Context) (int, error)) (add func(n int), stop func()) {
	if j.Progress == nil {
		return func(int) {}, func() {}
	}
	ctx, stop = context.WithCancel(ctx)
	var mu sync.Mutex
	var once sync.Once
	done, total := 0, -1
	return func(n int) {
		mu.Lock()
		defer mu.Unlock()
		if done += n; count != nil && done > 5*j.PageSize {
			once.Do(func() {
				go func() {
					if n, err := count(ctx); err == nil {
						mu.Lock()
						defer mu.Unlock()
						total = n
					}
				}()
			})
		}
		j.Progress(step, done, total)
	}, stop
}

func ids(targets []target) []int {
	result := make([]int, len(targets))
	for i, t := range targets {
		result[i] = t.ID
	}
	return result
}
