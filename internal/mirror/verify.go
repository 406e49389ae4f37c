package mirror

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"sync/atomic"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

const buckets = 1 << 17

// VerifyRequest says what one verify is to do.
type VerifyRequest struct {
	Declared Declared
	DryRun   bool
	// Yes allows removing more than a tenth of a large view, and swapping in a rebuilt one that lacks as much.
	Yes bool
}

// Verify compares every loaded view with the server, version by version and row by row, and repairs it.
func (m *Mirror) Verify(ctx context.Context, req VerifyRequest) report.Run {
	rec := m.newRecord(report.JobVerify, req.DryRun)
	snapshot, err := m.Registry.Look(ctx, req.Declared)
	if err != nil {
		return rec.finish(err)
	}
	err = m.eachType(ctx, rec, snapshot, func(ctx context.Context, f feed.Feed, targets []projection.Target) error {
		var loaded []projection.Target
		for _, t := range targets {
			if snapshot.definitions[t.ID].Loaded {
				loaded = append(loaded, t)
				continue
			}
			rec.flag(report.Lagging.About(report.OfView(t.View.Name), "it is still loading, so it was not verified"))
		}
		if len(loaded) == 0 {
			return nil
		}
		v := verification{
			mirror:  m,
			record:  rec,
			request: req,
			feed:    f,
			seed:    maphash.MakeSeed(),
			listed:  make([]atomic.Uint64, buckets),
		}
		if err := v.run(ctx, loaded); err != nil || !req.Yes || req.DryRun {
			return err
		}
		var failures []error
		for _, t := range loaded {
			if snapshot.definitions[t.ID].State == Building {
				failures = append(failures, m.swap(ctx, rec, t))
			}
		}
		return errors.Join(failures...)
	})
	run := m.finish(ctx, rec, err)
	for _, tally := range run.Tallies {
		if tally.Repaired > 0 {
			run.Changes = append(
				run.Changes,
				report.Change{
					Action:  report.Repair,
					Subject: report.OfView(tally.View),
					Notes:   []string{report.Count(tally.Repaired, "difference")},
				},
			)
		}
	}
	return run
}

// verification is the verify of one type.
//
// What the server lists is compared page by page. To find what is stored and not listed, without holding either set,
// each id is hashed into a bucket and the buckets' sums are compared. Only the ids in a bucket that differs are read again.
type verification struct {
	mirror  *Mirror
	record  *record
	request VerifyRequest
	feed    feed.Feed

	seed       maphash.Seed
	listed     []atomic.Uint64
	unreadable unreadables
}

func (v *verification) hash(id string) (bucket int, sum uint64) {
	sum = maphash.String(v.seed, id)
	return int(sum % buckets), sum
}

func (v *verification) run(ctx context.Context, targets []projection.Target) error {
	now, err := v.feed.Clock(ctx)
	if err != nil {
		return err
	}
	everything := feed.Window{From: feed.Beginning(), To: now}
	v.record.expect(ctx, v.feed.Source, everything)
	err = v.feed.Current(
		ctx,
		everything,
		feed.Sink{Unreadable: v.unreadable.add, Page: func(ctx context.Context, entries []fhir.Entry) error {
			erased, err := v.compare(ctx, targets, entries)
			for _, entry := range entries {
				if bucket, sum := v.hash(entry.ID); !slices.Contains(erased, entry.ID) {
					v.listed[bucket].Add(sum)
				}
			}
			v.record.read(targets, len(entries))
			return err
		}},
	)
	if err != nil {
		return err
	}
	for _, t := range targets {
		if err := v.removeUnlisted(ctx, t); err != nil {
			return err
		}
	}
	v.unreadable.report(v.record, targets...)
	return nil
}

// compare repairs the entries that differ from what is stored, and returns those that are erased.
func (v *verification) compare(
	ctx context.Context,
	targets []projection.Target,
	entries []fhir.Entry,
) (erased []string, err error) {
	if len(entries) == 0 {
		return nil, nil
	}
	verdicts, err := v.mirror.Handler.Compare(ctx, targets, entries)
	for i, verdict := range verdicts {
		erased = verdict.KeptOut
		err = errors.Join(err, v.repair(ctx, targets[i], verdict.Differing))
	}
	return erased, err
}

func (v *verification) repair(ctx context.Context, t projection.Target, ids []string) error {
	if v.request.DryRun || len(ids) == 0 {
		v.addRepaired(t, len(ids))
		return nil
	}
	writes, unread, err := v.mirror.Handler.Rewrite(ctx, []projection.Target{t}, ids)
	v.record.wrote(writes)
	return errors.Join(err, v.noteUnread(unread))
}

func (v *verification) addRepaired(t projection.Target, n int) {
	v.record.tally(t, func(tally *report.Tally) { tally.Repaired += n })
}

// noteUnread remembers the resources that the server will not show. A refusal is not proof that they are gone.
func (v *verification) noteUnread(unread projection.Unread) error {
	if err := unread.Outage(); err != nil {
		return err
	}
	for id := range unread {
		v.unreadable.add(id)
	}
	return nil
}

// reopen drops the explanations that report a problem which this verify has found to be over.
func (v *verification) reopen(ctx context.Context, t projection.Target) error {
	if v.request.DryRun {
		return nil
	}
	differences, err := v.mirror.Store.Differences(ctx, t.ID)
	troubled := where(
		differences,
		func(d Difference) bool { return d.Held > 0 || d.hasUnreadable() && v.unreadable.count() == 0 },
	)
	if err != nil || len(troubled) == 0 {
		return err
	}
	return v.mirror.Store.Explain(ctx, t.ID, windowsOf(troubled), nil)
}

var errMassRemoval = errors.New("too much is gone")

// removeUnlisted first counts what is gone, and only then removes it.
func (v *verification) removeUnlisted(ctx context.Context, t projection.Target) error {
	sums, stored := make([]uint64, buckets), 0
	for ids, err := range v.mirror.Store.LiveIDs(ctx, t.ID) {
		if err != nil {
			return err
		}
		for _, id := range ids {
			bucket, sum := v.hash(id)
			sums[bucket] += sum
		}
		stored += len(ids)
	}
	differs := make([]bool, buckets)
	for i := range sums {
		differs[i] = sums[i] != v.listed[i].Load()
	}

	holdsGone, gone := make([]bool, buckets), 0
	err := v.reread(ctx, t, differs, func(ids []string) error {
		for _, id := range ids {
			bucket, _ := v.hash(id)
			holdsGone[bucket] = true
		}
		gone += len(ids)
		if isMassRemoval(gone, stored) && !v.request.Yes {
			return errMassRemoval
		}
		return nil
	})
	switch {
	case errors.Is(err, errMassRemoval):
		v.record.flag(report.MassRemovalProblem(t.View.Name, gone))
		return nil
	case err == nil && v.request.DryRun:
		v.addRepaired(t, gone)
	case err == nil:
		err = v.reread(ctx, t, holdsGone, func(ids []string) error { return v.repair(ctx, t, ids) })
	}
	if err != nil {
		return err
	}
	strays, err := v.mirror.Store.Strays(ctx, t.ID, !v.request.DryRun)
	if err != nil {
		return err
	}
	v.addRepaired(t, strays)
	return v.reopen(ctx, t)
}

// reread reads the stored resources in the chosen buckets from the server, and hands on those that are gone.
func (v *verification) reread(
	ctx context.Context,
	t projection.Target,
	chosen []bool,
	onGone func(ids []string) error,
) error {
	if !slices.Contains(chosen, true) {
		return nil
	}
	check := func(ids []string) error {
		entries, unread := v.mirror.Handler.Fetch(ctx, v.feed.Type, ids)
		var gone []string
		entries = slices.DeleteFunc(entries, func(e fhir.Entry) bool {
			if e.Gone() {
				gone = append(gone, e.ID)
			}
			return e.Gone()
		})
		var err error
		if !v.request.DryRun { // One that was left out of the listing has not been compared. A dry run would count others twice.
			_, err = v.compare(ctx, []projection.Target{t}, entries)
		}
		if err = errors.Join(err, v.noteUnread(unread)); err != nil {
			return err
		}
		return onGone(gone)
	}
	var pending []string
	for ids, err := range v.mirror.Store.LiveIDs(ctx, t.ID) {
		if err != nil {
			return err
		}
		for _, id := range ids {
			if bucket, _ := v.hash(id); chosen[bucket] {
				pending = append(pending, id)
			}
			if len(pending) == projection.FetchBatch*v.feed.FHIR.Concurrency {
				if err := check(pending); err != nil {
					return err
				}
				pending = nil
			}
		}
	}
	return check(pending)
}
