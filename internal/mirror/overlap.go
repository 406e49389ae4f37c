package mirror

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/parallel"
	"github.com/fhiroperator/fhir-operator/internal/projection"
)

// overlap is the stretches of recent history that the targets have all stored, and that are as they were then. Only the
// rest is downloaded. It is safe for concurrent use.
type overlap struct {
	mu        sync.Mutex
	stretches []feed.Stretch
}

func (o *overlap) add(stretches []feed.Stretch) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stretches = append(o.stretches, stretches...)
}

// gapsIn returns what is left to read of a span.
func (o *overlap) gapsIn(span feed.Window) []feed.Window {
	windows := make([]feed.Window, len(o.stretches))
	for i, s := range o.stretches {
		windows[i] = s.Window
	}
	return span.Without(windows)
}

// since returns those that reach past a time, in order, with no time twice, and with the empty ones joined.
func (o *overlap) since(t time.Time) (kept []feed.Stretch) {
	slices.SortFunc(o.stretches, func(a, b feed.Stretch) int { return a.From.Compare(b.From) })
	for _, s := range o.stretches {
		last := len(kept) - 1
		switch {
		case !s.To.After(t) || last >= 0 && s.From.Before(kept[last].To):
		case last >= 0 && s.Versions+kept[last].Versions == 0 && s.From.Equal(kept[last].To):
			kept[last].To = s.To
		case s.Versions == 0 && s.From.Before(t):
			s.From = t
			kept = append(kept, s)
		default:
			kept = append(kept, s)
		}
	}
	return kept
}

// checkOverlap asks the server which of the stored stretches still stand.
func (s *sweep) checkOverlap(ctx context.Context, targets []projection.Target) (*overlap, error) {
	var standing overlap
	stored := s.storedOverlap(targets)
	if s.proves {
		hasExpunge, err := s.hasExpunge(ctx, targets[0], stored)
		if err != nil || hasExpunge {
			return &standing, err
		}
		stored = where(stored, func(st feed.Stretch) bool { return !st.ManyDeleted })
	}
	for _, run := range unbrokenRuns(stored) {
		if feed.Joined(run).Versions == 0 { // Reading it along with what is new costs no request.
			continue
		}
		unchanged, err := s.unchanged(ctx, run)
		if err != nil {
			return nil, err
		}
		standing.add(unchanged)
	}
	return &standing, nil
}

// storedOverlap leaves out what lies past the checkpoint, which may have gone back with the server's clock. A person
// who asks for changes again gets them again.
func (s *sweep) storedOverlap(targets []projection.Target) []feed.Stretch {
	if !s.request.Since.IsZero() {
		return nil
	}
	checkpoint := s.earliest(targets, func(p Progress) time.Time { return p.Checkpoint })
	shared := where(s.progress[targets[0].ID].Overlap, func(st feed.Stretch) bool { return !st.To.After(checkpoint) })
	for _, t := range targets[1:] {
		own := s.progress[t.ID].Overlap
		shared = where(shared, func(st feed.Stretch) bool {
			i, found := slices.BinarySearchFunc(own, st.From, func(s feed.Stretch, t time.Time) int {
				return s.From.Compare(t)
			})
			return found && own[i].To.Equal(st.To) && own[i].Versions == st.Versions
		})
	}
	return shared
}

// unbrokenRuns parts stretches wherever one does not follow on the last.
func unbrokenRuns(stretches []feed.Stretch) (runs [][]feed.Stretch) {
	for i, s := range stretches {
		if i == 0 || !s.From.Equal(stretches[i-1].To) {
			runs = append(runs, nil)
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], s)
	}
	return runs
}

// unchanged finds, by halving an unbroken run, the stretches that have as many versions as they had.
func (s *sweep) unchanged(ctx context.Context, run []feed.Stretch) ([]feed.Stretch, error) {
	differs := s.feed.HasGrown
	if s.proves {
		differs = s.feed.HasChanged
	}
	isDifferent, err := differs(ctx, feed.Joined(run))
	switch {
	case err != nil || isDifferent && len(run) == 1:
		return nil, err
	case !isDifferent:
		return run, nil
	}
	older, err := s.unchanged(ctx, run[:len(run)/2])
	if err != nil {
		return nil, err
	}
	newer, err := s.unchanged(ctx, run[len(run)/2:])
	return slices.Concat(older, newer), err
}

// hasExpunge reports whether a resource that the stretches have brought may have gone without a trace. Its versions
// may have been in any of them, and a late commit there would cancel in every count.
func (s *sweep) hasExpunge(ctx context.Context, t projection.Target, stretches []feed.Stretch) (bool, error) {
	if len(stretches) == 0 || feed.Joined(stretches).Versions == 0 {
		return false, nil
	}
	doubtful, err := s.uncountedSince(ctx, t, stretches[0].From)
	if err != nil {
		return false, err
	}
	for _, stretch := range stretches {
		doubtful = append(doubtful, stretch.Deleted...)
	}
	entries, unread := s.mirror.Handler.Fetch(ctx, s.feed.Type, slices.Compact(slices.Sorted(slices.Values(doubtful))))
	for _, entry := range entries {
		if entry.State == fhir.Absent {
			s.expunged = append(s.expunged, entry.ID)
		}
	}
	return len(unread)+len(s.expunged) > 0, unread.Outage()
}

// uncountedSince returns the resources that are stored as having changed since a time, and that no search finds.
func (s *sweep) uncountedSince(ctx context.Context, t projection.Target, since time.Time) ([]string, error) {
	stored, err := s.mirror.Store.Within(ctx, t.ID, feed.Window{From: since, To: feed.End()})
	if err != nil {
		return nil, err
	}
	ids := make([]string, len(stored))
	for i, version := range stored {
		ids[i] = version.ID
	}
	batches := slices.Collect(slices.Chunk(ids, projection.FetchBatch))
	uncounted := make([][]string, len(batches))
	count := func(ctx context.Context, i int, ids []string) (err error) {
		uncounted[i], err = s.feed.Uncounted(ctx, ids)
		return err
	}
	err = parallel.All(ctx, s.feed.FHIR.Concurrency, batches, count)
	return slices.Concat(uncounted...), err
}
