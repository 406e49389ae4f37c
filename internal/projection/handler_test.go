package projection_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/pgbed"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/projection"
)

func TestMain(m *testing.M) { pgbed.Main(m) }

func put(b *pgbed.Bed, id, status string, systolic int) {
	b.FHIR.Put(rig.BP(id, "p1", status, systolic, 80))
}

func targets(b *pgbed.Bed) []projection.Target {
	found, err := b.Mirror.Registry.Targets(b.Context(), mirror.Declared{Views: b.Views}, "Observation")
	rig.Must(b, err)
	return found
}

func row(b *pgbed.Bed, id string) string {
	return b.SQL(`SELECT version, deleted, retracted, systolic FROM bp_projection WHERE resource_id = '` + id + `'`)
}

func read(b *pgbed.Bed, id string) fhir.Entry {
	entry, err := b.Mirror.Handler.FHIR.Read(b.Context(), "Observation", id)
	rig.Must(b, err)
	return entry
}

func TestTheOutcomesOfHints(t *testing.T) {
	b := pgbed.New(t)
	deliver := func(hint projection.Hint, outcome projection.Outcome, want string) {
		t.Helper()
		hint.Type = "Observation"
		result := b.Mirror.Handler.Handle(t.Context(), targets(b), []projection.Hint{hint})[0]
		b.Equal([]any{result, row(b, hint.ID)}, []any{projection.Result{Outcome: outcome}, want})
	}
	put(b, "a", "final", 142)
	put(b, "a", "amended", 138)
	deliver(projection.Hint{ID: "a", Version: 1}, projection.Applied, "2|f|f|138")
	deliver(projection.Hint{ID: "a", Version: 2}, projection.SkippedNotNewer, "2|f|f|138")
	deliver(projection.Hint{ID: "a", Version: 9, Deleted: true}, projection.SkippedNotNewer, "2|f|f|138")
	put(b, "a", "entered-in-error", 138)
	deliver(projection.Hint{ID: "a"}, projection.Applied, "3|f|t|")
	b.FHIR.OK("DELETE", "Observation/a", "")
	deliver(projection.Hint{ID: "a", Version: 3, Deleted: true}, projection.Tombstoned, "4|t|f|")
	deliver(projection.Hint{ID: "never", Version: 1}, projection.SkippedGone, "")
}

func TestAnOlderEntryNeverReplacesANewer(t *testing.T) {
	b := pgbed.New(t)
	put(b, "a", "final", 120)
	older := read(b, "a")
	b.Tick()
	put(b, "a", "amended", 130)
	for _, entries := range [][]fhir.Entry{{read(b, "a"), older}, {older}} {
		_, _, err := b.Mirror.Handler.Apply(t.Context(), targets(b), entries)
		b.Equal([]any{err, row(b, "a")}, []any{nil, "2|f|f|130"})
	}
}

// recreated stores version 2 of a resource, which the server then expunges and has again at version 1.
func recreated(t *testing.T) *pgbed.Bed {
	b := pgbed.New(t)
	put(b, "a", "final", 120)
	put(b, "a", "amended", 130)
	b.Hint("a")
	b.FHIR.Expunge("Observation/a")
	b.Tick()
	put(b, "a", "final", 99)
	return b
}

func TestAHintWhoseRepairCannotReadMustBeTriedAgain(t *testing.T) {
	b := recreated(t)
	b.StandIn.Inject(
		firearrow.Fault{Contains: "Observation/a", Times: 1},
		firearrow.Fault{Contains: "Observation/a", Kind: firearrow.Status, Status: 403},
	)
	b.Equal([]any{fhir.Status(b.Hint("a").Err), row(b, "a")}, []any{403, "2|f|f|130"})
	b.StandIn.Inject()
	b.Equal([]any{b.Hint("a").Outcome, row(b, "a")}, []any{projection.Applied, "1|f|f|99"})
}

func TestARepairLosesToAWriteOfWhatWasReadLater(t *testing.T) {
	b := recreated(t)
	rival := b.Replica(b.Database)
	b.StandIn.Inject(firearrow.Fault{Contains: "Observation/a", Times: 1, Then: func() {
		put(b, "a", "amended", 100)
		rival.Hint("a")
	}})
	_, _, err := b.Mirror.Handler.Repair(t.Context(), targets(b), []string{"a"})
	b.Equal([]any{err, row(b, "a")}, []any{nil, "2|f|f|100"})
}

func TestAValueThatDoesNotFitFailsOnlyItsResource(t *testing.T) {
	b := pgbed.New(t)
	b.Declare(b.BP(), `{name: small, resource: Observation, select: [{column: [
		{name: n, path: component.first().valueQuantity.value, tag: [{name: ansi/type, value: SMALLINT}]}]}]}`)
	var entries []fhir.Entry
	for id, systolic := range map[string]int{"a": 1, "b": 99_999, "c": 3} {
		put(b, id, "final", systolic)
		entries = append(entries, read(b, id))
	}
	_, _, err := b.Mirror.Handler.Apply(t.Context(), targets(b), entries)
	rig.Must(t, err)
	b.Equal(b.SQL(`SELECT sum(n), (SELECT count(*) FROM bp) FROM small`), "4|3")
	failed := b.SQL(`SELECT resource_id, failure FROM operator.versions_2 WHERE failure IS NOT NULL`)
	if !strings.HasPrefix(failed, "b|PostgreSQL refuses") || strings.Contains(failed, "99999") {
		t.Error(failed)
	}
}

func TestFetchReadsWhatASearchLeavesOut(t *testing.T) {
	b := pgbed.New(t)
	b.Fill(5)
	b.Server.Load("Observation", "o1", "", time.Now())
	b.Server.Damage("Observation", "o2")
	entries, unread := b.Mirror.Handler.Fetch(t.Context(), "Observation", []string{"o0", "o1", "o2", "never"})
	states := map[string]fhir.State{}
	for _, entry := range entries {
		states[entry.ID] = entry.State
	}
	b.Equal(states, map[string]fhir.State{"o0": fhir.Present, "o1": fhir.Deleted, "never": fhir.Absent})
	b.Equal([]any{len(unread), fhir.Damaged(unread["o2"]), unread.Outage()}, []any{1, "o2", nil})
}

func TestADeleteThatCannotBeConfirmedStandsAndAnUnclearEntryDoesNot(t *testing.T) {
	b := pgbed.New(t)
	deleted := fhir.Entry{ID: "a", State: fhir.Deleted, Version: "2"}
	history := []fhir.Entry{deleted, {ID: "b", State: fhir.Unclear, Version: "2"}}
	b.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 403})
	entries, err := b.Mirror.Handler.Confirm(t.Context(), targets(b), history)
	b.Equal([]any{entries, err}, []any{[]fhir.Entry{deleted}, nil})
	b.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 503})
	_, err = b.Mirror.Handler.Confirm(t.Context(), targets(b), history)
	b.Equal(fhir.Status(err), 503)
}

func TestIsolatingStopsAtAFailureThatIsNoTargetsOwn(t *testing.T) {
	b := pgbed.New(t)
	b.Declare(b.BPNamed("first"), b.BPNamed("second"), b.BPNamed("third"))
	var calls int
	err := projection.Isolating(targets(b), func(left []projection.Target) error {
		calls++
		if len(left) == 3 {
			return projection.TargetError{IDs: []int{left[1].ID}, Cause: projection.ErrRetired}
		}
		return context.Canceled
	})
	b.Equal([]any{calls, errors.Is(err, projection.ErrRetired), errors.Is(err, context.Canceled)}, []any{2, true, true})
	b.Contains(err.Error(), "view second")
}
