package mirror

import (
	"context"
	"errors"

	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// IndexAction is what is done to a column's index.
type IndexAction string

// The actions.
const (
	BuildIndex IndexAction = "build"
	DropIndex  IndexAction = "drop"
)

// IndexChange is one to the index of one column.
type IndexChange struct {
	Column string
	Action IndexAction
}

func indexChanges(view string, changes []IndexChange) []report.Change {
	if len(changes) == 0 {
		return nil
	}
	change := report.Change{Action: report.Index, Subject: report.OfView(view)}
	for _, c := range changes {
		change.Notes = append(change.Notes, string(c.Action)+" the index on "+c.Column)
	}
	return []report.Change{change}
}

// Index gives each loaded table the indexes that its view declares. It downloads nothing, and holds up no reader or
// writer, but waits for every transaction that began before it.
func (m *Mirror) Index(ctx context.Context, declared Declared) report.Run {
	run := report.Start(report.JobIndexes, false)
	definitions, err := m.Registry.definitions(ctx)
	for _, v := range declared.Views {
		for _, d := range definitions {
			if !d.defines(v) || !declared.mayIndex(d) {
				continue
			}
			made, errIndex := m.Registry.Catalog.Index(ctx, projection.Target{ID: d.ID, View: v})
			run.Changes = append(run.Changes, indexChanges(v.Name, made)...)
			err = errors.Join(err, errIndex)
		}
	}
	return run.Finish(err)
}
