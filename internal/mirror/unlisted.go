package mirror

import (
	"context"
	"errors"
	"slices"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/projection"
)

// removeUnlisted is the second half of a verify. It first counts what is gone, and only then removes it.
func (v *verification) removeUnlisted(ctx context.Context, t projection.Target) error {
	gone, err := v.findGone(ctx, t)
	if errors.Is(err, errMassRemoval) {
		return v.noteVerified(ctx, t, gone.count)
	}
	if err != nil {
		return err
	}
	remove := v.remove
	if v.request.DryRun {
		remove = v.previewRemoval
	}
	if err := remove(ctx, t, gone); err != nil {
		return err
	}
	return v.noteVerified(ctx, t, 0)
}

// goneIDs stands for the stored resources that the server no longer has.
type goneIDs struct {
	count   int
	buckets bucketSet
}

var errMassRemoval = errors.New("too much is gone")

// findGone reads again the buckets in which the stored ids differ from the listed. It stops with errMassRemoval, and
// the count so far, once that is too much to remove unasked.
func (v *verification) findGone(ctx context.Context, t projection.Target) (goneIDs, error) {
	stored := newIDSums(v.listed.seed)
	storedCount := 0
	for ids, err := range v.mirror.Store.LiveIDs(ctx, t.ID, v.span) {
		if err != nil {
			return goneIDs{}, err
		}
		for _, id := range ids {
			stored.add(id)
		}
		storedCount += len(ids)
	}
	if v.span.From.After(feed.Beginning()) { // The last part may be a sliver of the view.
		storedCount = max(storedCount, v.mirror.partSize())
	}
	gone := goneIDs{buckets: newBucketSet(v.listed.seed)}
	err := v.reread(ctx, t, stored.differingFrom(v.listed), func(ids []string) error {
		for _, id := range ids {
			gone.buckets.add(id)
		}
		gone.count += len(ids)
		if isMassRemoval(gone.count, storedCount) && !v.request.AllowMassRemoval {
			return errMassRemoval
		}
		return nil
	})
	return gone, err
}

func (v *verification) previewRemoval(ctx context.Context, t projection.Target, gone goneIDs) error {
	v.addRepaired(t, gone.count)
	strays, err := v.mirror.Store.CountStrays(ctx, t.ID)
	if err != nil {
		return err
	}
	v.addRepaired(t, strays)
	return nil
}

func (v *verification) remove(ctx context.Context, t projection.Target, gone goneIDs) error {
	err := v.reread(ctx, t, gone.buckets, func(ids []string) error { return v.rewrite(ctx, t, ids) })
	if err != nil {
		return err
	}
	if v.span.From.Equal(feed.Beginning()) { // They have no time, so they go with the first part.
		strays, err := v.mirror.Store.RemoveStrays(ctx, t.ID)
		if err != nil {
			return err
		}
		v.addRepaired(t, strays)
	}
	return v.dropSolvedDifferences(ctx, t)
}

// dropSolvedDifferences drops the explanations that report a problem which this verify has found to be over.
func (v *verification) dropSolvedDifferences(ctx context.Context, t projection.Target) error {
	differences, err := v.mirror.Store.Differences(ctx, t.ID)
	if err != nil {
		return err
	}
	allReadable := v.unreadable.count() == 0
	solved := where(differences, func(d Difference) bool {
		return v.span.Contains(d.Window.From) && (d.Held > 0 || d.hasUnreadable() && allReadable)
	})
	if len(solved) == 0 {
		return nil
	}
	return v.mirror.Store.Explain(ctx, t.ID, windowsOf(solved), nil)
}

// goneFunc takes ids that a direct read has shown to be gone.
type goneFunc func(ids []string) error

// reread reads the stored resources in some buckets from the server, and hands on those that are gone.
func (v *verification) reread(ctx context.Context, t projection.Target, chosen bucketSet, onGone goneFunc) error {
	if chosen.isEmpty() {
		return nil
	}
	batchSize := projection.FetchBatch * v.feed.FHIR.Concurrency
	var pending []string
	for ids, err := range v.mirror.Store.LiveIDs(ctx, t.ID, v.span) {
		if err != nil {
			return err
		}
		for _, id := range ids {
			if chosen.covers(id) {
				pending = append(pending, id)
			}
			if len(pending) < batchSize {
				continue
			}
			if err := v.rereadBatch(ctx, t, pending, onGone); err != nil {
				return err
			}
			pending = nil
		}
	}
	return v.rereadBatch(ctx, t, pending, onGone)
}

func (v *verification) rereadBatch(ctx context.Context, t projection.Target, ids []string, onGone goneFunc) error {
	entries, unread := v.mirror.Handler.Fetch(ctx, v.feed.Type, ids)
	var gone []string
	for _, entry := range entries {
		if entry.Gone() {
			gone = append(gone, entry.ID)
		}
	}
	var errCompare error
	// One that was left out of the listing has not been compared. A dry run would count the others twice.
	if !v.request.DryRun {
		present := slices.DeleteFunc(entries, fhir.Entry.Gone)
		_, errCompare = v.compare(ctx, []projection.Target{t}, present)
	}
	if err := errors.Join(errCompare, unread.Outage()); err != nil {
		return err
	}
	for id := range unread { // A refusal is no proof that it is gone.
		v.unreadable.add(id)
	}
	return onGone(gone)
}
