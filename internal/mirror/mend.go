package mirror

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/parallel"
	"github.com/fhiroperator/fhir-operator/internal/projection"
)

// mending is one book's part in the mending of some windows.
type mending struct {
	census *census
	book   *book
	// findings has one for each window.
	findings []finding
	// gone counts all that is known to be gone: removed by this census, held in other windows, or found now.
	gone       atomic.Int64
	tookRepair atomic.Bool
}

// finding is what is left to do about one window.
type finding struct {
	difference Difference
	gone       []string
}

// mend makes windows, which are in order, equal to the server.
func (c *census) mend(ctx context.Context, windows []feed.Window) error {
	var mendings []*mending
	for _, b := range c.books {
		m := &mending{census: c, book: b, findings: make([]finding, len(windows))}
		m.gone.Store(int64(b.removed + b.heldOutside(windows)))
		mendings = append(mendings, m)
	}
	limit := c.sweep.feed.FHIR.Concurrency
	err := parallel.All(ctx, limit, windows, func(ctx context.Context, i int, w feed.Window) error {
		l, err := c.list(ctx, w)
		if err != nil {
			return err
		}
		for _, m := range mendings {
			m.findings[i], err = m.compare(ctx, l)
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, m := range mendings {
		if err := m.conclude(ctx, windows); err != nil {
			return err
		}
		if m.tookRepair.Load() {
			c.restore.noteRepair(windows)
		}
	}
	return nil
}

// compare mends all in a window but what is gone, of which it must first be known how much there is.
func (m *mending) compare(ctx context.Context, l *listing) (finding, error) {
	f := finding{difference: l.shortfall()}
	stored, err := m.census.ledger.Within(ctx, m.book.target.ID, l.window)
	if err != nil {
		return f, err
	}
	unplaced := maps.Clone(l.updated)
	unlisted := map[string]Stored{}
	for _, s := range stored {
		updated, listed := l.updated[s.ID]
		if !listed {
			unlisted[s.ID] = s
		} else if isSameTime(updated, s.Updated) {
			delete(unplaced, s.ID)
		}
	}
	if err := m.place(ctx, slices.Collect(maps.Keys(unplaced)), &f); err != nil {
		return f, err
	}
	return f, m.trace(ctx, unlisted, &f)
}

// isSameTime allows for the store, which keeps microseconds.
func isSameTime(a, b time.Time) bool { return a.Sub(b).Abs() < time.Microsecond }

// place repairs the resources that were listed, and that the version guard has not let in at that time.
func (m *mending) place(ctx context.Context, ids []string, f *finding) error {
	done, err := m.repair(ctx, ids)
	if err != nil {
		return err
	}
	var keptOut []string
	for _, write := range done.writes {
		if write.Outcome == projection.Ignored {
			keptOut = append(keptOut, write.ID)
		}
	}
	f.difference.Unreadable = append(f.difference.Unreadable, done.refused...)
	// Some of both have a version in this window all the same, which is counted as stored.
	outside := slices.Compact(slices.Sorted(slices.Values(slices.Concat(keptOut, done.refused))))
	if len(outside) == 0 {
		return nil
	}
	states, err := m.census.sweep.mirror.Handler.Store.States(ctx, m.book.target, outside)
	for _, id := range outside {
		if state := states[id]; state.Deleted || !f.difference.Window.Contains(state.Updated) {
			f.difference.Surplus++
		}
	}
	return err
}

// trace asks the server for the resources that are stored and were not listed. Absence from a listing proves nothing.
func (m *mending) trace(ctx context.Context, unlisted map[string]Stored, f *finding) error {
	s := m.census.sweep
	d := &f.difference
	ids := slices.Sorted(maps.Keys(unlisted))
	if m.isMassRemoval() { // None will be removed, so none needs the proof.
		f.gone = ids
		return nil
	}
	entries, unread := s.mirror.Handler.Fetch(ctx, s.feed.Type, ids)
	if err := unread.Outage(); err != nil {
		return err
	}
	d.Surplus -= len(unread)
	d.Unreadable = slices.AppendSeq(d.Unreadable, maps.Keys(unread))
	var present []fhir.Entry
	var doubtful []string
	for _, entry := range entries {
		was := unlisted[entry.ID]
		switch {
		case entry.Gone() && !was.Redacted:
			f.gone = append(f.gone, entry.ID)
			m.gone.Add(1)
		case entry.Gone() || entry.Updated.Before(d.Window.From):
			doubtful = append(doubtful, entry.ID)
		default:
			present = append(present, entry)
			if d.Window.Contains(entry.Updated) { // The server gives it, and does not list it.
				d.Surplus--
			}
		}
	}
	if err := s.store(ctx, []projection.Target{m.book.target}, present); err != nil {
		return err
	}
	_, err := m.repair(ctx, doubtful)
	return err
}

// conclude removes what is gone, unless that is too much, and stores what is left to explain.
func (m *mending) conclude(ctx context.Context, windows []feed.Window) error {
	var gone []string
	var differences []Difference
	for _, f := range m.findings {
		if m.isMassRemoval() {
			f.difference.Held = len(f.gone)
			f.difference.Surplus -= len(f.gone)
		} else {
			gone = append(gone, f.gone...)
		}
		if !f.difference.isNone() {
			differences = append(differences, f.difference)
		}
	}
	for ids := range slices.Chunk(gone, projection.FetchBatch*m.census.sweep.feed.FHIR.Concurrency) {
		if _, err := m.repair(ctx, ids); err != nil {
			return err
		}
	}
	m.book.removed += len(gone)
	return m.explain(ctx, windows, differences)
}

// explain replaces the explanations of the windows.
func (m *mending) explain(ctx context.Context, windows []feed.Window, differences []Difference) error {
	if len(differences) == 0 && len(m.book.explained) == 0 {
		return nil
	}
	stored, err := m.census.ledger.Count(ctx, m.book.target.ID, windowsOf(differences))
	if err != nil {
		return err
	}
	for i := range differences {
		differences[i].Stored = stored[i]
	}
	if err := m.census.ledger.Explain(ctx, m.book.target.ID, windows, differences); err != nil {
		return err
	}
	return m.book.open(ctx, m.census.ledger)
}

// repair also notes whether anything had to be written, which may call for another count.
func (m *mending) repair(ctx context.Context, ids []string) (repaired, error) {
	s := m.census.sweep
	done, err := repair(ctx, s.mirror.Handler.Repair, s.record, m.book.target, ids)
	if slices.ContainsFunc(done.writes, func(w projection.Write) bool { return w.Repair }) {
		m.tookRepair.Store(true)
	}
	return done, err
}

func (m *mending) isMassRemoval() bool { return isMassRemoval(int(m.gone.Load()), m.book.counted) }
