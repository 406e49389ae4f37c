package postgres_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/pgbed"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/dev/stack"
	"github.com/fhiroperator/fhir-operator/internal/deliveries"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/reconcile"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

func TestMain(m *testing.M) { pgbed.Main(m) }

func amend(b *pgbed.Bed, id, patient string) { b.FHIR.Put(rig.BP(id, patient, "amended", 130, 85)) }

func loaded(t *testing.T, n int) *pgbed.Bed {
	b := pgbed.New(t)
	b.Fill(n)
	b.Sweep()
	return b
}

// atSchema1 is the database in testdata/schema1.sql, with the server that it was swept from.
func atSchema1(t *testing.T) *pgbed.Bed {
	b := pgbed.New(t)
	dump, err := os.ReadFile("testdata/schema1.sql")
	rig.Must(t, err)
	b.SQL(string(dump))
	for i := range 30 {
		id := "o" + strconv.Itoa(i)
		resource := rig.BP(id, "p"+strconv.Itoa(i%10), "final", 120, 80)
		b.Server.Load("Observation", id, resource, time.Date(2026, 1, 1, 0, i, 0, 0, time.UTC))
	}
	return b
}

func TestSchema1IsUpgradedInPlace(t *testing.T) {
	b := atSchema1(t)
	b.Mirror.PageSize = 2
	reader, _ := b.NewRole("reader", "")
	b.SQL(`CREATE VIEW theirs AS SELECT * FROM bp_projection`)
	b.SQL(`GRANT SELECT ON bp, bp_projection, old_projection TO ` + reader)
	everything := func() []string {
		return []string{
			b.SQL(`SELECT xmin, * FROM bp ORDER BY resource_id`),
			b.SQL(`TABLE theirs ORDER BY resource_id`),
			b.SQL(`TABLE old_projection ORDER BY resource_id`),
		}
	}
	before := everything()

	run := b.Sweep(report.Undeclared)
	b.Equal(everything(), before)
	// Only the windows around the three erased resources are read, to explain the count.
	if tally := run.Tallies[0]; tally.Applied+tally.Repaired > 0 || tally.Read > 3*b.Mirror.PageSize {
		t.Errorf("%+v", tally)
	}
	pauses, err := postgres.Control{DB: b.DB}.Pauses(t.Context())
	rig.Must(t, err)
	b.Equal(pauses["renew"].Reason, "maintenance")
	b.Equal(b.SQL(`SELECT actor, subjects FROM operator.erasures`), "on-call|1")
	b.Equal(b.Sweep(report.Undeclared).Changes, []report.Change{})
	b.Equal(b.Verify(mirror.VerifyRequest{}, report.Undeclared).Tallies[0].Repaired, 0)

	// What definition.sql has gained since has reached both views.
	b.SQL(`ALTER TABLE bp ENABLE ROW LEVEL SECURITY; ALTER TABLE old ENABLE ROW LEVEL SECURITY`)
	b.SQL(`CREATE PUBLICATION p FOR ALL TABLES`)
	const counts = `SELECT count(*), (SELECT count(*) FROM old_projection) FROM bp_projection`
	b.Equal(b.SQL(`SET ROLE `+reader+`; `+counts), "0|0")
	amend(b, "o1", "p1")
	amend(b, "o3", "p3")
	amend(b, "new", "p3")
	b.Sweep(report.Undeclared)
	b.Equal(b.SQL(`SELECT resource_id FROM bp WHERE systolic = 130`), "o1")

	// The changelog's way to let back in what an earlier erasure took from another patient.
	amend(b, "o13", "real")
	b.Sweep(report.Undeclared)
	b.SQL(`DELETE FROM operator.erased WHERE digest = operator.digest('Observation', 'o13')`)
	b.Verify(mirror.VerifyRequest{}, report.Undeclared)
	b.Equal(b.SQL(`SELECT resource_id FROM bp WHERE patient_id = 'real'`), "o13")
}

func TestSchema1sPausesAndGapsComeToBelongToTheirTags(t *testing.T) {
	b := atSchema1(t)
	b.SQL(`INSERT INTO operator.pauses VALUES ('a', 'on-call', 'by hand', now(), NULL);
		INSERT INTO operator.sightings VALUES ('a', '7', now());
		INSERT INTO operator.gaps VALUES ('a', '2026-01-01Z', '2026-01-02Z'), ('a', now() - interval '1h', now())`)
	deployments, ledger := postgres.Deployments{DB: b.DB}, postgres.Deliveries{DB: b.DB}
	found, err := deployments.Deployments(t.Context())
	b.Equal([]any{len(found), err, b.SQL(`SELECT max(version) FROM operator.migrations`)}, []any{0, nil, "1"})

	holds := func(d subscriptions.Declared) string {
		pauses, err := postgres.Control{DB: b.DB}.Pauses(t.Context())
		rig.Must(t, err)
		pause, _ := d.Pause(pauses)
		gaps, err := ledger.GapsSince(t.Context(), time.Time{})
		rig.Must(t, err)
		text := pause.Reason + "|"
		for _, gap := range gaps {
			if gap.Receiver.Tag.Same(d.Tag) || gap.Receiver == (deliveries.Receiver{Name: d.Name}) {
				text += fmt.Sprint(gap.Cause, " is open: ", gap.Closed.IsZero(), ". ")
			}
		}
		return text
	}
	before := subscriptions.Declared{Name: "a", Tag: subscriptions.Tag{Code: "t"}}
	renamed := subscriptions.Declared{Name: "b", Tag: subscriptions.Tag{System: "urn:s", Code: "t"}}
	namesake := subscriptions.Declared{Name: "a", Tag: subscriptions.Tag{Code: "other"}}
	const held = "by hand|unknown is open: false. unknown is open: true. "
	b.Equal(holds(before), held)
	deployment := manifests.Deployment{Files: manifests.Folder{}, Settings: map[string]string{}}
	rig.Must(t, deployments.Record(t.Context(), deployment, []subscriptions.Declared{before}))
	// The server has no Subscription/7, which was seen delivering before the upgrade.
	tracker := &deliveries.Tracker{FHIR: b.Client(), Ledger: ledger}
	gone := reconcile.Sighting{Declared: renamed, Observed: subscriptions.Observed{Now: time.Now()}}
	tracker.Saw(t.Context(), []reconcile.Sighting{gone})
	b.Equal(holds(renamed), held+"deleted is open: true. ")
	b.Equal(holds(namesake), "|")
	managed, err := postgres.Managed{DB: b.DB}.Managed(t.Context())
	b.Equal([]any{managed, err}, []any{[]reconcile.Managed{{ID: "7", Name: "a"}}, nil})
}

func TestSchema1CanBeErasedFromBeforeAnySweep(t *testing.T) {
	b := atSchema1(t)
	b.SQL(`DROP INDEX operator_rows_1; ALTER TABLE old RENAME TO older`)
	_, err := b.Erase("Patient/p4")
	rig.Must(t, err)
	b.Equal(b.SQL(`SELECT count(*), (SELECT count(*) FROM older) FROM bp`), "24|24")
}

func TestAChangeToTheDefinitionsObjectsRaisesTheirVersion(t *testing.T) {
	text, err := os.ReadFile("definition.sql")
	rig.Must(t, err)
	objects, err := os.ReadFile("objects.go")
	rig.Must(t, err)
	const version, digest = "3", "0e1b174b9682a244"
	got := fmt.Sprintf("%.8x", sha256.Sum256(text))
	if got != digest || !strings.Contains(string(objects), "const objectsVersion = "+version+"\n") {
		t.Errorf("definition.sql is now %s: raise objectsVersion if it has been released, and note both here", got)
	}
}

func TestADumpIsRestoredWithItsViewsIntact(t *testing.T) {
	b := loaded(t, 20)
	dump, err := exec.Command(stack.Program("pg_dump"), "-Fc", "-d", b.Database).Output()
	rig.Must(t, err)
	b.Database = rig.NewDatabase(t, pgbed.Cluster(t))
	restore := exec.Command(stack.Program("pg_restore"), "-d", b.Database)
	restore.Stdin = strings.NewReader(string(dump))
	rig.Must(t, restore.Run())
	b = b.Replica(b.Database)
	amend(b, "o1", "p1")
	b.Equal(b.Sweep().Changes, []report.Change{})
	b.EqualsServer()
}
