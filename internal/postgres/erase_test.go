package postgres_test

import (
	"testing"

	"github.com/fhiroperator/fhir-operator/dev/memfhir"
	"github.com/fhiroperator/fhir-operator/dev/pgbed"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

func erase(b *pgbed.Bed, subject string) projection.Receipt {
	b.Helper()
	receipt, err := b.Erase(subject)
	rig.Must(b, err)
	return receipt
}

func TestWhatWasMovedToAnotherPatientComesBack(t *testing.T) {
	b := pgbed.New(t)
	moved := []string{"a", "b", "c", "d", "e"}
	for _, id := range append(moved, "stays", "orphaned") {
		amend(b, id, "dup")
	}
	b.Sweep()
	for _, id := range moved {
		amend(b, id, "real")
	}
	erase(b, "Patient/dup")
	b.Equal(b.SQL(`SELECT count(*) FROM bp_projection`), "0")
	b.FHIR.Put(rig.Edit(rig.BP("orphaned", "", "final", 120, 80), "subject", map[string]string{"display": "unknown"}))
	const want = "a|real b|real c|real d|real e|real"
	const rows = `SELECT resource_id, patient_id FROM bp_projection ORDER BY 1`
	b.Sweep()
	b.Equal(b.SQL(rows), want)

	b.Declare(b.ChangedBP())
	b.Sweep()
	b.Equal([]any{b.Verify(mirror.VerifyRequest{}).Tallies[0].Repaired, b.SQL(rows)}, []any{0, want})
	b.FHIR.OK("DELETE", "Observation/a", "")
	b.Equal(b.Hint("a"), projection.Result{Outcome: projection.Tombstoned})
}

func TestWhatAPersonNamedStaysOutWhoseverItBecomes(t *testing.T) {
	b := loaded(t, 2)
	erase(b, "Patient/p1")
	erase(b, "Observation/o1")
	amend(b, "o1", "real")
	b.Sweep()
	b.Equal(b.SQL(`SELECT resource_id FROM operator.versions_1`), "o0")
}

func TestAPatientWhoLinksToAnErasedOneIsKeptWithAllTheirData(t *testing.T) {
	b := pgbed.New(t)
	b.Declare(b.BP(), `{name: patients, resource: Patient, select: [{column: [{name: active, path: active}]}]}`)
	b.FHIR.Put(`{"resourceType":"Patient","id":"dup"}`)
	b.FHIR.Put(`{"resourceType":"Patient","id":"real",
		"link":[{"type":"replaces","other":{"reference":"Patient/dup"}}]}`)
	amend(b, "a", "real")
	b.Sweep()
	erase(b, "Patient/dup")
	amend(b, "b", "real")
	b.Sweep()
	b.Verify(mirror.VerifyRequest{})
	b.Equal(b.SQL(`SELECT resource_id FROM patients UNION ALL SELECT resource_id FROM bp ORDER BY 1`), "a b real")
}

func TestAnAbsoluteReferenceIsLocalOnlyUnderThisServersBase(t *testing.T) {
	b := pgbed.New(t)
	for id, base := range map[string]string{
		"relative":   "",
		"configured": b.URL + "/",
		"own":        memfhir.Base + "/",
		"other":      "https://other.example/fhir/",
		"below":      b.URL + "/tenant/",
	} {
		b.FHIR.Put(rig.Edit(rig.BP(id, "", "final", 120, 80), "subject.reference", base+"Patient/123"))
		b.Equal(b.Hint(id).Outcome, projection.Applied) // No sweep has told this replica the server's name.
	}
	b.Equal(b.SQL(`SELECT resource_id FROM bp WHERE patient_id = '123' ORDER BY 1`), "configured own relative")
	erase(b, "Patient/123")
	b.Sweep()
	b.Equal(b.Verify(mirror.VerifyRequest{}).Tallies[0].Repaired, 0)
	b.Equal(b.SQL(`SELECT resource_id FROM bp ORDER BY 1`), "below other")
}

func TestRowSecurityCannotMakeAReceiptFalse(t *testing.T) {
	admin := pgbed.New(t)
	service, url := admin.NewService("")
	b := admin.Replica(url)
	b.Fill(20)
	b.Sweep()
	b.SQL(`ALTER TABLE bp ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
		CREATE POLICY inserts ON bp FOR INSERT WITH CHECK (true)`)
	receipt, err := b.Erase("Patient/p1")
	b.Contains(err.Error(), "public.bp cannot be cleared", "row security")
	b.Equal([]any{receipt.Confirmed, b.SQL(`SELECT count(*) FROM operator.erasures`)}, []any{false, "0"})
	amend(b, "o2", "p2") // Its old row could not be deleted either.
	b.Contains(b.TrySweep().Error, "view bp", "row security")
	b.Equal(b.SQL(`SELECT count(*) FROM bp`), "20")

	b.SQL(`CREATE POLICY everything ON bp TO ` + service + ` USING (true)`)
	b.Sweep()
	b.Equal(erase(b, "Patient/p1").Confirmed, true)
	b.Equal(b.SQL(`SELECT count(*), max(systolic) FROM bp`), "18|130")
}

func TestATriggerThatKeepsRowsFailsTheReceipt(t *testing.T) {
	b := loaded(t, 2)
	b.SQL(`CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
		CREATE TRIGGER keep BEFORE DELETE ON bp FOR EACH ROW EXECUTE FUNCTION keep()`)
	receipt, err := b.Erase("Patient/p1")
	b.Contains(err.Error(), "still in public.bp")
	b.Equal(receipt.Confirmed, false)
	b.SQL(`DROP TRIGGER keep ON bp`)
	b.Equal([]any{erase(b, "Patient/p1").Confirmed, b.SQL(`SELECT resource_id FROM bp`)}, []any{true, "o0"})
}

func TestWhatIsSharedWithAnotherPatientIsCountedAndComesBackWithoutTheReference(t *testing.T) {
	b := pgbed.New(t)
	b.FHIR.Put(rig.Edit(rig.BP("a", "child", "final", 120, 80), "performer.0.reference", "Patient/mother"))
	amend(b, "b", "mother")
	b.Sweep()
	want := []projection.Cleared{{Table: "public.bp", Resources: 2, Rows: 2, Shared: 1}}
	b.Equal(erase(b, "Patient/mother").Tables, want)
	amend(b, "a", "child")
	b.Sweep()
	b.Equal(b.SQL(`SELECT resource_id FROM bp`), "a")
}

func TestAnErasureReachesARenamedTableUntilItIsDropped(t *testing.T) {
	b := loaded(t, 20)
	b.SQL(`ALTER TABLE bp RENAME TO kept`)
	b.Sweep()
	b.Equal(erase(b, "Patient/p1").Tables, []projection.Cleared{
		{Table: "public.kept", Resources: 2, Rows: 2},
		{Table: "public.bp", Resources: 2, Rows: 2},
	})
	b.SQL(`DROP TABLE kept`)
	b.Sweep()
	b.Equal(b.SQL(`SELECT to_regclass('operator.versions_1') IS NULL`), "t")
}

func TestAnOlderViewDoesNotTakeWhatIsNowAnotherPatients(t *testing.T) {
	b := pgbed.New(t)
	b.Declare(b.BPNamed("old"))
	amend(b, "to", "other")
	amend(b, "from", "p1")
	b.Sweep()
	b.Declare(b.BP())
	amend(b, "to", "p1")
	amend(b, "from", "other")
	b.Sweep(report.Undeclared)
	erase(b, "Patient/p1")
	b.Equal(b.SQL(`SELECT resource_id, (SELECT count(*) FROM old) FROM bp`), "from|0")
}

func TestAPreviewCountsWhatAnErasureThenRemoves(t *testing.T) {
	b := loaded(t, 20)
	b.SQL(`CREATE MATERIALIZED VIEW copy AS TABLE bp_projection`)
	subjects := []projection.Ref{{Type: "Patient", ID: "p1"}}
	preview, err := postgres.Projection{DB: b.DB}.Erase(t.Context(), subjects, "test", false)
	rig.Must(t, err)
	b.Equal([]any{preview.Confirmed, b.SQL(`SELECT count(*) FROM bp`)}, []any{false, "20"})
	b.Equal(preview.Tables, []projection.Cleared{{Table: "public.bp", Resources: 2, Rows: 2}})
	b.Equal(preview.NotCleared, []string{"the materialized view copy, until it is refreshed"})

	receipt := erase(b, "Patient/p1")
	b.Equal([]any{receipt.Tables, receipt.NotCleared}, []any{preview.Tables, preview.NotCleared})
}
