package mirror

import (
	"context"
	"slices"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Preparation is what a person may have done before a verify.
type Preparation struct {
	// Rebind binds the database to this server, whichever it was bound to.
	Rebind bool
	// Load sweeps if a view is not loaded yet, since there would be nothing to compare.
	Load bool
}

// PrepareAndVerify creates the definitions that are new, prepares them, and verifies.
func (m *Mirror) PrepareAndVerify(ctx context.Context, preparation Preparation, req VerifyRequest) report.Run {
	views, err := m.prepare(ctx, preparation, req.Declared)
	if err != nil {
		return report.Start(report.JobVerify, false).Finish(err)
	}
	isLoading := slices.ContainsFunc(views, func(v report.View) bool { return !v.Loaded })
	if preparation.Load && isLoading {
		if swept := m.Sweep(ctx, SweepRequest{Declared: req.Declared}); swept.Error != "" {
			return swept
		}
	}
	return m.Verify(ctx, req)
}

func (m *Mirror) prepare(ctx context.Context, preparation Preparation, declared Declared) ([]report.View, error) {
	if preparation.Rebind {
		if err := m.Registry.Catalog.Rebind(ctx, m.Registry.URL); err != nil {
			return nil, err
		}
	}
	if _, err := m.Registry.Sync(ctx, declared); err != nil {
		return nil, err
	}
	return m.Store.Views(ctx)
}
