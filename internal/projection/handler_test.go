package projection_test

import (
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

const small = `{name: small, resource: Observation, select: [{column: [
	{name: n, path: component.first().valueQuantity.value, tag: [{name: ansi/type, value: SMALLINT}]}]}]}`

func TestAValueThatTheTableRefusesFailsOnlyItsResource(t *testing.T) {
	b := pgbed.New(t)
	b.Declare(b.BP(), small)
	b.Sweep()
	b.SQL(`ALTER TABLE small ADD CHECK (n < 9999)`)
	var entries []fhir.Entry
	for id, systolic := range map[string]int{"a": 1, "b": 9999, "c": 3} {
		put(b, id, "final", systolic)
		entries = append(entries, read(b, id))
	}
	_, _, err := b.Mirror.Handler.Apply(t.Context(), targets(b), entries)
	rig.Must(t, err)
	b.Equal(b.SQL(`SELECT sum(n), (SELECT count(*) FROM bp) FROM small`), "4|3")
	failed := b.SQL(`SELECT resource_id, failure FROM operator.versions_2 WHERE failure IS NOT NULL`)
	if !strings.HasPrefix(failed, "b|PostgreSQL refuses") || strings.Contains(failed, "9999") {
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

func TestARowChangedByHandIsFoundByAComparisonAndMendedOnlyByARewrite(t *testing.T) {
	b := pgbed.New(t)
	b.Declare(b.BP(), small)
	handler := b.Mirror.Handler
	var entries []fhir.Entry
	for id, systolic := range map[string]int{"a": 1, "too-large": 99_999, "c": 3} {
		put(b, id, "final", systolic)
		b.Hint(id)
		entries = append(entries, read(b, id))
	}
	compare := func() []projection.Comparison {
		comparisons, err := handler.Compare(t.Context(), targets(b), entries)
		rig.Must(t, err)
		return comparisons
	}
	b.SQL(`UPDATE small SET n = 0 WHERE resource_id = 'c'`)
	_, _, err := handler.Repair(t.Context(), targets(b), []string{"c"})
	rig.Must(t, err)
	b.Equal(compare(), []projection.Comparison{{}, {Differing: []string{"c"}}})

	_, _, err = handler.Rewrite(t.Context(), targets(b), []string{"c"})
	rig.Must(t, err)
	b.Equal(compare(), []projection.Comparison{{}, {}})
}

func TestAHintTombstonesWhatWasExpungedAndIgnoresWhatIsErased(t *testing.T) {
	b := pgbed.New(t)
	b.Fill(2)
	b.Sweep()
	b.FHIR.Expunge("Observation/o0")
	b.Equal([]any{b.Hint("o0").Outcome, row(b, "o0")}, []any{projection.Tombstoned, "1|t|f|"})
	_, err := b.Erase("Observation/o1")
	rig.Must(t, err)
	b.Equal([]any{b.Hint("o1").Outcome, row(b, "o1")}, []any{projection.Ignored, ""})
}
