package postgres_test

import (
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/projection"
)

func TestReadShowsWhatALiveViewHoldsAndNothingRedacted(t *testing.T) {
	b := loaded(t, 2)
	erase(b, "Patient/p1")
	read := func(view, id string) *projection.Stored {
		stored, err := postgres.Projection{DB: b.DB}.Read(t.Context(), view, id)
		rig.Must(t, err)
		return stored
	}
	stored := read("bp", "o0")
	b.Equal([]any{stored.ResourceType, stored.Version}, []any{"Observation", int64(1)})
	b.Contains(string(stored.Rows), `"systolic": 120`)
	b.Equal([]*projection.Stored{read("bp", "o1"), read("bp", "never"), read("other", "o0")},
		[]*projection.Stored{nil, nil, nil})
}

func TestTheDialectIsDetectedOnce(t *testing.T) {
	b := loaded(t, 1)
	for _, detected := range []string{"first", "second"} {
		dialect, err := b.Mirror.Store.Dialect(t.Context(), func() (string, error) { return detected, nil })
		b.Equal([]any{dialect, err}, []any{"first", nil})
	}
}

func TestARefusalOfHistoryKeepsItsFirstCheckpointUntilHistoryIsRead(t *testing.T) {
	b := loaded(t, 1)
	store, ids := b.Mirror.Store, []int{1}
	first := b.SQL(`SELECT checkpoint FROM operator.views`)
	rig.Must(t, store.NoteHistoryRefused(t.Context(), ids))
	rig.Must(t, store.AdvanceCheckpoint(t.Context(), ids, time.Now().Add(time.Minute)))
	rig.Must(t, store.NoteHistoryRefused(t.Context(), ids))
	b.Equal(b.SQL(`SELECT history_from FROM operator.views`), first)
	rig.Must(t, store.NoteHistoryRead(t.Context(), ids, nil))
	b.Equal(b.SQL(`SELECT history_from FROM operator.views`), "")
}
