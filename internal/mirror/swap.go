package mirror

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// stages says how far each target had come before a run proved it.
type stages interface {
	isLoaded(projection.Target) bool
	isBuilding(projection.Target) bool
}

// swapFunc is Mirror.swapUnlessTooSmall, or with a person's word, Mirror.swap.
type swapFunc func(context.Context, *record, projection.Target) error

// putInService reports the first loads of proven targets, and swaps in those that were rebuilt. A swap that fails holds
// up no other.
func putInService(ctx context.Context, rec *record, proven []projection.Target, before stages, swap swapFunc) error {
	var failures []error
	for _, t := range proven {
		if !before.isLoaded(t) {
			rec.changed(report.Change{Action: report.Load, Subject: report.OfView(t.View.Name)})
		}
		if before.isBuilding(t) {
			failures = append(failures, swap(ctx, rec, t))
		}
	}
	return errors.Join(failures...)
}

// swapUnlessTooSmall keeps to the rule on mass removal: a rebuilt view that agrees with the server can still lack most
// of the old one, if the server has lost that or the role may no longer see it.
func (m *Mirror) swapUnlessTooSmall(ctx context.Context, rec *record, t projection.Target) error {
	lack, err := m.Store.Lacking(ctx, t.ID)
	if err != nil {
		return err
	}
	if isMassRemoval(lack.Count, lack.Stored) {
		const detail = "the rebuilt view lacks %d of the old one's %d resources, which is more than a tenth, " +
			"so it was not swapped in: make sure that the server has all its data, and that the role sees it"
		problem := report.Blocked.About(report.OfView(t.View.Name), detail, lack.Count, lack.Stored)
		rec.flag(problem.WithNext("operator verify --yes"))
		return nil
	}
	// In a count, a skipped resource can cancel with an expunged one. So ask for what only the old table has.
	for ids := range slices.Chunk(lack.IDs, projection.FetchBatch) {
		if _, err := repair(ctx, m.Handler.Repair, rec, t, ids); err != nil {
			return err
		}
	}
	return m.swap(ctx, rec, t)
}

func (m *Mirror) swap(ctx context.Context, rec *record, t projection.Target) error {
	subject := report.OfView(t.View.Name)
	obstacles, err := m.Store.Swap(ctx, t)
	if err != nil {
		return err
	}
	if len(obstacles) > 0 {
		const what = "the rebuilt view is ready, and the old one is kept current, but the swap waits"
		rec.flag(blocked(subject, what, obstacles))
		return nil
	}
	m.Registry.Forget()
	rec.changed(report.Change{Action: report.Swap, Subject: subject})
	rec.unflag(report.Damaged, subject)
	return nil
}

func blocked(subject report.Subject, what string, obstacles []string) report.Problem {
	return report.Blocked.About(subject, "%s for: %s", what, strings.Join(obstacles, "; "))
}
