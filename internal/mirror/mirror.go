package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/parallel"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// DefaultPartSize is the most resources of a type that a routine sweep counts, or a scheduled verify downloads.
const DefaultPartSize = 1_000_000

// Mirror runs sweeps and verifies. It is safe for concurrent use.
type Mirror struct {
	Registry *Registry
	Handler  *projection.Handler
	Store    Store
	// Dialect is nil to go by what the server says of itself.
	Dialect feed.Dialect
	// Now is the operator's own clock.
	Now      func() time.Time
	Overlap  time.Duration
	PageSize int
	// WindowSize and PartSize are feed.DefaultWindowSize and DefaultPartSize unless they are set.
	WindowSize, PartSize int
	// Progress, if set, is told how far a step has come. A negative total is unknown.
	Progress func(step string, done, total int)

	// historyRefusals is all that one run leaves in memory for the next.
	historyRefusals refusals
}

// typeWork is a job's work for the definitions of one type. After a failure of one, it is called again for the others.
type typeWork func(ctx context.Context, f feed.Feed, targets []projection.Target) error

// eachType does the work for all resource types side by side. A type or a view that fails does not stop the others.
func (m *Mirror) eachType(ctx context.Context, rec *record, s Snapshot, work typeWork) error {
	rec.open(s)
	var failures []error
	for _, name := range slices.Sorted(maps.Keys(s.failed)) {
		failures = append(failures, s.failed[name])
	}
	if len(s.targets) == 0 {
		return errors.Join(failures...)
	}
	dialect, err := m.dialect(ctx)
	if err != nil {
		return errors.Join(append(failures, err)...)
	}
	groups := s.byType()
	err = parallel.Each(len(groups), slices.Sorted(maps.Keys(groups)), func(_ int, resourceType string) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		f := feed.Feed{
			Dialect:    dialect,
			FHIR:       m.Handler.FHIR,
			Type:       resourceType,
			PageSize:   m.PageSize,
			WindowSize: cmp.Or(m.WindowSize, feed.DefaultWindowSize),
		}
		err := projection.Isolating(groups[resourceType], func(targets []projection.Target) error {
			return work(ctx, f, targets)
		})
		if err != nil {
			return fmt.Errorf("%s: %w", resourceType, err)
		}
		return nil
	})
	return errors.Join(append(failures, err)...)
}

func (m *Mirror) dialect(ctx context.Context) (feed.Dialect, error) {
	if m.Dialect != nil {
		return m.Dialect, nil
	}
	name, err := m.Store.Dialect(ctx, func() (string, error) { return feed.Detect(ctx, m.Handler.FHIR) })
	return feed.Named(name), err
}

// finish adds the problems that the store shows of the run's views, and closes the record.
func (m *Mirror) finish(ctx context.Context, rec *record, err error) report.Run {
	views, errViews := m.Store.Views(ctx)
	for _, v := range views {
		if rec.covers(v.Name) {
			rec.flag(v.Problems()...)
		}
	}
	return rec.finish(cmp.Or(err, errViews))
}

func idsOf(targets []projection.Target) []int {
	ids := make([]int, len(targets))
	for i, t := range targets {
		ids[i] = t.ID
	}
	return ids
}

// where returns the items that pass a test.
func where[T any](items []T, test func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !test(item) })
}
