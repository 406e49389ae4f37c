package mirror

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"sync/atomic"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

const (
	buckets = 1 << 17
	// largeView is the size from which removing more than a tenth needs a person's word.
	largeView = 100
)

// VerifyRequest says what one verify is to do.
type VerifyRequest struct {
	Views  []*view.View
	DryRun bool
	// Yes allows removing more than a tenth of a large view.
	Yes bool
}

// Verify compares every loaded view with the server, version by version and row by row, and repairs it.
func (m *Mirror) Verify(ctx context.Context, req VerifyRequest) report.Run {
	j := job{Mirror: m, run: report.Start(report.JobVerify, req.DryRun)}
	snapshot, err := m.Registry.Look(ctx, req.Views)
	if err == nil {
		err = j.eachType(ctx, snapshot, func(ctx context.Context, f feed.Feed, targets []target) error {
			targets = slices.DeleteFunc(targets, func(t target) bool {
				if !t.Definition.Loaded {
					j.flag(report.Lagging, t.View.Name, "it is still loading, so it was not verified", "operator sweep")
				}
				return !t.Definition.Loaded
			})
			if len(targets) == 0 {
				return nil
			}
			v := verification{job: &j, VerifyRequest: req, Feed: f, seed: maphash.MakeSeed(), listed: make([]atomic.Uint64, buckets)}
			return v.verify(ctx, targets)
		})
	}
	for _, tally := range j.run.Tallies {
		if tally.Repaired > 0 {
			j.run.Changes = append(j.run.Changes, report.Change{Action: report.Repair, Subject: tally.View, Notes: []string{report.Count(tally.Repaired, "difference")}})
		}
	}
	return j.run.Finish(err)
}

// verification is the verify of one type.
//
// What the server lists is compared page by page. To find what is stored and not listed, without holding either set,
// each id is hashed into a bucket and the buckets' sums are compared. Only the ids in a bucket that differs are read again.
type verification struct {
	*job
	VerifyRequest
	feed.Feed
	seed   maphash.Seed
	listed []atomic.Uint64
}

func (v *verification) hash(id string) (bucket int, sum uint64) {
	sum = maphash.String(v.seed, id)
	return int(sum % buckets), sum
}

func (v *verification) verify(ctx context.Context, targets []target) error {
	now, err := v.Clock(ctx)
	if err != nil {
		return err
	}
	v.expect(ctx, v.Feed, feed.Beginning(), now)
	err = v.Current(ctx, feed.Beginning(), now, feed.Sink{Page: func(ctx context.Context, entries []fhir.Entry) error {
		erased, err := v.compare(ctx, targets, entries)
		for _, entry := range entries {
			if bucket, sum := v.hash(entry.ID); !slices.Contains(erased, entry.ID) {
				v.listed[bucket].Add(sum)
			}
		}
		v.count(targets, len(entries), nil)
		return err
	}})
	for _, t := range targets {
		if err == nil {
			err = v.removeUnlisted(ctx, t)
		}
	}
	return err
}

// compare repairs the entries that differ from what is stored, and returns those that are erased.
func (v *verification) compare(ctx context.Context, targets []target, entries []fhir.Entry) (erased []string, err error) {
	verdicts, err := v.Handler.Differing(ctx, plain(targets), entries)
	for i, verdict := range verdicts {
		erased = verdict.Erased
		err = errors.Join(err, v.repair(ctx, targets[i], verdict.Accepted))
	}
	return erased, err
}

func (v *verification) repair(ctx context.Context, t target, ids []string) error {
	if v.DryRun || len(ids) == 0 {
		v.addRepaired(t, len(ids))
		return nil
	}
	writes, unread, err := v.Handler.Repair(ctx, []projection.Target{t.Target}, ids, true)
	v.count(nil, 0, writes)
	return errors.Join(err, v.flagUnread(t, unread))
}

func (v *verification) addRepaired(t target, n int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.tallies[t.View.Name].Repaired += n
}

// flagUnread reports resources that the server will not show. A refusal is not proof that they are gone.
func (v *verification) flagUnread(t target, unread map[string]error) error {
	for id, err := range unread {
		if fhir.Unavailable(err) {
			return err
		}
		v.flag(report.Unreadable, t.View.Name, fmt.Sprintf("%s/%s, and perhaps others, could not be read, and so are kept: %v", v.Type, id, err), "operator doctor")
	}
	return nil
}

var errMassRemoval = errors.New("too much is gone")

// removeUnlisted first counts what is gone, and only then removes it.
func (v *verification) removeUnlisted(ctx context.Context, t target) error {
	sums, stored := make([]uint64, buckets), 0
	for ids, err := range v.Store.LiveIDs(ctx, t.ID) {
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
		if gone += len(ids); stored >= largeView && gone > stored/10 && !v.Yes {
			return errMassRemoval
		}
		return nil
	})
	switch {
	case errors.Is(err, errMassRemoval):
		v.flag(report.MassRemoval, t.View.Name, fmt.Sprintf("at least %d of its %d resources are gone from the server, which is more than a tenth, "+
			"so none was removed: make sure that this is the right server, with all its data", gone, stored), "operator verify --yes")
		return nil
	case err == nil && v.DryRun:
		v.addRepaired(t, gone)
	case err == nil:
		err = v.reread(ctx, t, holdsGone, func(ids []string) error { return v.repair(ctx, t, ids) })
	}
	if err != nil {
		return err
	}
	strays, err := v.Store.Strays(ctx, t.ID, !v.DryRun)
	v.addRepaired(t, strays)
	return err
}

// reread reads the stored resources in the chosen buckets from the server, and hands on those that are gone.
func (v *verification) reread(ctx context.Context, t target, chosen []bool, onGone func(ids []string) error) error {
	if !slices.Contains(chosen, true) {
		return nil
	}
	check := func(ids []string) error {
		entries, unread := v.Handler.Fetch(ctx, v.Type, ids)
		var gone []string
		entries = slices.DeleteFunc(entries, func(e fhir.Entry) bool {
			if e.JSON == "" {
				gone = append(gone, e.ID)
			}
			return e.JSON == ""
		})
		var err error
		if !v.DryRun { // One that was left out of the listing has not been compared. A dry run would count others twice.
			_, err = v.compare(ctx, []target{t}, entries)
		}
		if err = errors.Join(err, v.flagUnread(t, unread)); err != nil {
			return err
		}
		return onGone(gone)
	}
	var pending []string
	for ids, err := range v.Store.LiveIDs(ctx, t.ID) {
		if err != nil {
			return err
		}
		for _, id := range ids {
			if bucket, _ := v.hash(id); chosen[bucket] {
				pending = append(pending, id)
			}
			if len(pending) == projection.FetchBatch*v.FHIR.Concurrency {
				if err := check(pending); err != nil {
					return err
				}
				pending = nil
			}
		}
	}
	return check(pending)
}
