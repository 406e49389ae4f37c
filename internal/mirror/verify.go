package mirror

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// VerifyRequest says what one verify is to do.
type VerifyRequest struct {
	Declared Declared
	DryRun   bool
	// AllowMassRemoval is for removing more than a tenth of a large view, or swapping in a rebuild that lacks as much.
	AllowMassRemoval bool
	// InParts takes only one part of a very large type, and the next one the next time.
	InParts bool
}

// Verify compares every loaded view with the server, version by version and row by row, and repairs it.
func (m *Mirror) Verify(ctx context.Context, req VerifyRequest) report.Run {
	rec := m.newRecord(report.Start(report.JobVerify, req.DryRun))
	snapshot, err := m.Registry.Look(ctx, req.Declared)
	if err != nil {
		return rec.finish(err)
	}
	err = m.eachType(ctx, rec, snapshot, func(ctx context.Context, f feed.Feed, targets []projection.Target) error {
		v := verification{mirror: m, record: rec, request: req, snapshot: snapshot, feed: f}
		return v.run(ctx, targets)
	})
	run := m.finish(ctx, rec, err)
	for _, tally := range run.Tallies {
		if tally.Repaired > 0 {
			run.Changes = append(run.Changes, repairOf(tally.View, report.Count(tally.Repaired, "difference")))
		}
	}
	return run
}

// verification is the verify of one type.
type verification struct {
	// mirror outlives the run.
	mirror *Mirror

	// These last for the run, and the verifications of all its types share them.
	record   *record
	request  VerifyRequest
	snapshot Snapshot

	// The rest is this type's own.
	feed feed.Feed
	// span is the times of the resources that are verified, and now is the server's at the start.
	span feed.Window
	now  time.Time
	// listed sums up the ids that the server has listed, and that are not kept out.
	listed     *idSums
	unreadable unreadables
}

// run compares what the server lists page by page, and then looks for what is stored and was not listed.
func (v *verification) run(ctx context.Context, targets []projection.Target) error {
	targets = v.skipLoading(targets)
	if len(targets) == 0 {
		return nil
	}
	span, err := v.chooseSpan(ctx, targets)
	if err != nil {
		return err
	}
	v.span = span
	if err := v.compareListed(ctx, targets); err != nil {
		return err
	}
	for _, t := range targets {
		if err := v.removeUnlisted(ctx, t); err != nil {
			return err
		}
	}
	if !v.request.AllowMassRemoval || v.request.DryRun {
		return nil
	}
	return putInService(ctx, v.record, targets, v.snapshot, v.mirror.swap)
}

// skipLoading flags the targets that are still loading, and returns the others.
func (v *verification) skipLoading(targets []projection.Target) []projection.Target {
	const detail = "it is still loading, so it was not verified"
	for _, t := range targets {
		if !v.snapshot.isLoaded(t) {
			v.record.flag(report.Lagging.About(report.OfView(t.View.Name), detail))
		}
	}
	return where(targets, v.snapshot.isLoaded)
}

// compareListed reads every current resource in the span.
func (v *verification) compareListed(ctx context.Context, targets []projection.Target) error {
	now, err := v.feed.Clock(ctx)
	if err != nil {
		return err
	}
	v.now = now
	listable := v.span
	if now.Before(listable.To) {
		listable.To = now
	}
	v.record.expect(ctx, v.feed.Source, listable)
	v.listed = newIDSums(maphash.MakeSeed())
	page := func(ctx context.Context, entries []fhir.Entry) error {
		keptOut, err := v.compare(ctx, targets, entries)
		for _, entry := range entries {
			if !slices.Contains(keptOut, entry.ID) {
				v.listed.add(entry.ID)
			}
		}
		v.record.read(targets, len(entries))
		return err
	}
	return v.feed.Current(ctx, listable, feed.Sink{Page: page, Unreadable: v.unreadable.add})
}

// compare rewrites the entries that differ from what is stored, and returns the ids that an erasure keeps out.
func (v *verification) compare(
	ctx context.Context, targets []projection.Target, entries []fhir.Entry,
) (keptOut []string, err error) {
	if len(entries) == 0 {
		return nil, nil
	}
	comparisons, err := v.mirror.Handler.Compare(ctx, targets, entries)
	for i, comparison := range comparisons {
		keptOut = comparison.KeptOut // It is the same for every target.
		errRewrite := v.rewrite(ctx, targets[i], comparison.Differing)
		err = errors.Join(err, errRewrite)
	}
	return keptOut, err
}

// rewrite stores resources afresh. A dry run only counts them.
func (v *verification) rewrite(ctx context.Context, t projection.Target, ids []string) error {
	if v.request.DryRun {
		v.addRepaired(t, len(ids))
		return nil
	}
	done, err := repair(ctx, v.mirror.Handler.Rewrite, v.record, t, ids)
	if err != nil {
		return err
	}
	for _, id := range done.refused {
		v.unreadable.add(id)
	}
	return nil
}

func (v *verification) addRepaired(t projection.Target, n int) {
	v.record.tally(t, func(tally *report.Tally) { tally.Repaired += n })
}
