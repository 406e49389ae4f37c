package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

// Forecast is what a declared view would do to a live table.
type Forecast struct {
	// Columns has the type of each that changes, before and after.
	Columns []report.Field
	Indexes []IndexChange
	// Obstacles describe the users' objects that would block the swap.
	Obstacles []string
	// ForSubscribers says what must be run where the table is replicated to.
	ForSubscribers []string
}

// Diff returns what sweeps would change about the tables, once these views were deployed. It only reads. It has nothing
// to say of a database that holds no copy of any server.
func (m *Mirror) Diff(ctx context.Context, declared Declared) (report.Run, error) {
	var run report.Run
	bound, definitions, err := m.Registry.Catalog.Peek(ctx)
	if err != nil || bound == "" {
		return run, err
	}
	if bound != m.Registry.URL {
		return run, fmt.Errorf("the database is bound to the FHIR server %s, not %s", bound, m.Registry.URL)
	}
	if declared.Origin == Trial {
		declared.Origin = Chosen
	}
	for _, v := range declared.Views {
		if !declared.mustLeave(v.Name, definitions) {
			own := where(definitions, func(d Definition) bool { return d.Name == v.Name })
			err = errors.Join(err, m.diffView(ctx, &run, declared, v, own))
		}
	}
	return run, err
}

func (m *Mirror) diffView(
	ctx context.Context,
	run *report.Run,
	declared Declared,
	v *view.View,
	own []Definition,
) error {
	subject := report.OfView(v.Name)
	at := slices.IndexFunc(own, func(d Definition) bool { return d.State == Live })
	if at < 0 {
		run.Changes = append(run.Changes, report.Change{
			Action: report.Load, Subject: subject, Notes: []string{"a new table; " + m.describeLoad(ctx, v)},
		})
		return nil
	}
	live := own[at]
	f, err := m.Registry.Catalog.Forecast(ctx, live.ID, v)
	if err != nil {
		return err
	}
	if !live.defines(v) {
		load := "its rebuild is ready"
		if !slices.ContainsFunc(own, func(d Definition) bool { return d.defines(v) && d.Loaded }) {
			load = m.describeLoad(ctx, v) + " again"
		}
		notes := append([]string{"the definition changes; " + load}, f.ForSubscribers...)
		run.Changes = append(run.Changes, report.Change{
			Action: report.Swap, Subject: subject, Fields: f.Columns, Notes: notes,
		})
		if len(f.Obstacles) > 0 {
			run.Flag(blocked(subject, "the swap would wait", f.Obstacles).WithNext("operator diff"))
		}
	}
	if declared.mayIndex(live) {
		run.Changes = append(run.Changes, indexChanges(v.Name, f.Indexes)...)
	}
	return nil
}

func (m *Mirror) describeLoad(ctx context.Context, v *view.View) string {
	count, err := m.Handler.FHIR.Once().Count(ctx, fhir.Query{Type: v.Resource})
	if err != nil || count < 0 {
		return "every " + v.Resource + ", which the server did not count, will be loaded"
	}
	return report.Count(count, v.Resource+" resource") + " will be loaded"
}
