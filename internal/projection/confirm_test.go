package projection_test

import (
	"context"
	"slices"
	"testing"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

// storedIDs is a store that can only say which resources it has.
type storedIDs struct {
	projection.Store
	states map[string]projection.State
}

func (s storedIDs) States(context.Context, projection.Target, []string) (map[string]projection.State, error) {
	return s.states, nil
}

func TestWhatAHistoryIsTakenAtItsWordFor(t *testing.T) {
	// The server has only the resource "there".
	for name, c := range map[string]struct {
		id     string
		says   fhir.State
		status int
		want   []fhir.State
	}{
		"a resource":                {id: "gone", says: fhir.Present, want: []fhir.State{fhir.Present}},
		"a stored one's delete":     {id: "stored", says: fhir.Deleted, want: []fhir.State{fhir.Deleted}},
		"an unknown one's delete":   {id: "gone", says: fhir.Deleted},
		"a delete of what is there": {id: "there", says: fhir.Deleted, want: []fhir.State{fhir.Present}},
		"a delete, and a refusal":   {id: "gone", says: fhir.Deleted, status: 403, want: []fhir.State{fhir.Deleted}},
		"unclear, and there":        {id: "there", says: fhir.Unclear, want: []fhir.State{fhir.Present}},
		"unclear, stored and gone":  {id: "stored", says: fhir.Unclear, want: []fhir.State{fhir.Absent}},
		"unclear, and a refusal":    {id: "there", says: fhir.Unclear, status: 403},
	} {
		t.Run(name, func(t *testing.T) {
			entries, err := confirm(t, fhir.Entry{ID: c.id, State: c.says, Version: "2"}, c.status)
			rig.Must(t, err)
			var got []fhir.State
			for _, entry := range entries {
				got = append(got, entry.State)
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}

func TestAnOutageConfirmsNothing(t *testing.T) {
	_, err := confirm(t, fhir.Entry{ID: "gone", State: fhir.Deleted, Version: "2"}, 503)
	if fhir.Status(err) != 503 {
		t.Errorf("got %v", err)
	}
}

// confirm asks a server that answers every request with a status, if one is given.
func confirm(t *testing.T, entry fhir.Entry, status int) ([]fhir.Entry, error) {
	server := rig.NewInMemory(t)
	server.FHIR.Put(rig.BP("there", "p1", "final", 120, 80))
	if status != 0 {
		server.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: status})
	}
	store := storedIDs{states: map[string]projection.State{"stored": {Version: 1}}}
	handler := projection.Handler{FHIR: server.Client().Once(), Store: store}
	targets := []projection.Target{{ID: 1, View: &view.View{Resource: "Observation"}}}
	return handler.Confirm(t.Context(), targets, []fhir.Entry{entry})
}
