package mirror

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// swapUnlessTooSmall keeps to the rule on mass removal: a rebuilt view that agrees with the server can still lack most
// of the old one, if the server has lost that or the role may no longer see it.
func (m *Mirror) swapUnlessTooSmall(ctx context.Context, rec *record, t projection.Target) error {
	lack, err := m.Store.Lacking(ctx, t.ID)
	if err != nil {
		return err
	}
	if !isMassRemoval(lack.Count, lack.Stored) {
		if err := m.fillIn(ctx, rec, t, lack.IDs); err != nil {
			return err
		}
		return m.swap(ctx, rec, t)
	}
	const detail = "the rebuilt view lacks %d of the old one's %d resources, which is more than a tenth, " +
		"so it was not swapped in: make sure that the server has all its data, and that the role sees it"
	blocked := report.Blocked.About(report.OfView(t.View.Name), detail, lack.Count, lack.Stored)
	rec.flag(blocked.WithNext("operator verify --yes"))
	return nil
}

// fillIn asks the server for what only the old table has. In a count, a skipped resource can cancel with an expunged one.
func (m *Mirror) fillIn(ctx context.Context, rec *record, t projection.Target, ids []string) error {
	for batch := range slices.Chunk(ids, projection.FetchBatch) {
		writes, unread, err := m.Handler.Repair(ctx, []projection.Target{t}, batch)
		rec.wrote(writes)
		if err := cmp.Or(err, unread.Outage()); err != nil {
			return err
		}
	}
	return nil
}

func (m *Mirror) swap(ctx context.Context, rec *record, t projection.Target) error {
	subject := report.OfView(t.View.Name)
	blockers, err := m.Store.Swap(ctx, t)
	if err != nil {
		return err
	}
	if len(blockers) > 0 {
		const detail = "the rebuilt view is ready, and the old one is kept current, but the swap waits for: %s. " +
			"Drop each, sweep, and create it again"
		rec.flag(report.Blocked.About(subject, detail, strings.Join(blockers, "; ")))
		return nil
	}
	m.Registry.Forget()
	rec.changed(report.Change{Action: report.Swap, Subject: subject})
	rec.edit(func(run *report.Run) {
		run.Problems = slices.DeleteFunc(
			run.Problems,
			func(p report.Problem) bool { return p.Is(report.Damaged, subject) },
		)
	})
	return nil
}
