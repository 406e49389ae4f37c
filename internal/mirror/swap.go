package mirror

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// swapUnlessTooSmall keeps to the rule on mass removal: a rebuilt view that agrees with the server can still lack most
// of the old one, if the server has lost that or the role may no longer see it.
func (m *Mirror) swapUnlessTooSmall(ctx context.Context, rec *record, t projection.Target) error {
	lacking, stored, err := m.Store.Lacking(ctx, t.ID)
	if err != nil {
		return err
	}
	if !isMassRemoval(lacking, stored) {
		return m.swap(ctx, rec, t)
	}
	rec.flag(report.Problem{
		Kind: report.Blocked, Subject: t.View.Name, Next: "operator verify --yes",
		Detail: fmt.Sprintf("the rebuilt view lacks %d of the old one's %d resources, which is more than a tenth, so it was not "+
			"swapped in: make sure that the server has all its data, and that the role sees it", lacking, stored),
	})
	return nil
}

func (m *Mirror) swap(ctx context.Context, rec *record, t projection.Target) error {
	name := t.View.Name
	blockers, err := m.Store.Swap(ctx, t)
	if err != nil {
		return err
	}
	if len(blockers) > 0 {
		rec.flag(report.Problem{
			Kind: report.Blocked, Subject: name, Next: "operator sweep",
			Detail: "the rebuilt view is ready, and the old one is kept current, but the swap waits for: " +
				strings.Join(blockers, "; ") + ". Drop each, sweep, and create it again",
		})
		return nil
	}
	m.Registry.Forget()
	rec.changed(report.Change{Action: report.Swap, Subject: name})
	rec.edit(func(run *report.Run) {
		run.Problems = slices.DeleteFunc(run.Problems, func(p report.Problem) bool { return p.Kind == report.Damaged && p.Subject == name })
	})
	return nil
}
