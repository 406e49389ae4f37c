package postgres_test

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/fhiroperator/fhir-operator/dev/pgbed"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

const tasks = `{name: tasks, resource: Task, select: [{column: [{name: status, path: status}]}]}`

func TestEveryTableCanBePublished(t *testing.T) {
	b := pgbed.New(t)
	b.SQL(`CREATE PUBLICATION p FOR ALL TABLES`)
	b.Fill(5)
	b.Sweep()
	amend(b, "o1", "p1")
	rig.Must(t, postgres.Jobs{DB: b.DB}.RecordRun(t.Context(), "sweep", b.Sweep()))
	b.Declare(b.ChangedBP())
	b.Sweep()
	erase(b, "Patient/p2")
	b.Equal(b.SQL(`SELECT count(*), max(systolic) FROM bp`), "4|130")
	const withoutIdentity = `
		SELECT tablename FROM pg_publication_tables
		JOIN pg_class c ON c.oid = format('%I.%I', schemaname, tablename)::regclass
		WHERE relreplident = 'd' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)`
	b.Equal(b.SQL(withoutIdentity), "")
}

func TestTheProjectionKeepsToTheTablesPolicies(t *testing.T) {
	b := loaded(t, 20)
	b.FHIR.OK("DELETE", "Observation/o2", "")
	b.Sweep()
	nurse, _ := b.NewRole("nurse", "")
	outsider, _ := b.NewRole("outsider", "")
	b.SQL(`GRANT SELECT ON bp TO ` + nurse + `; GRANT SELECT ON bp_projection TO ` + nurse + `, ` + outsider)
	seenBy := func(role string) string {
		return b.SQL(`SET ROLE ` + role + `; SELECT count(*), min(patient_id), max(patient_id) FROM bp_projection`)
	}
	b.Equal([]string{seenBy(nurse), seenBy(outsider)}, []string{"20|p0|p9", "20|p0|p9"})
	b.SQL(`ALTER TABLE bp ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON bp USING (patient_id = 'p1')`)
	b.Equal([]string{seenBy(nurse), seenBy(outsider), seenBy("postgres")}, []string{"2|p1|p1", "0||", "20|p0|p9"})

	// A condition of the reader's own sees no other row either, however cheap it claims to be.
	b.Equal(b.SQL(`SET ROLE `+nurse+`; SET spy.seen = '';
		CREATE FUNCTION pg_temp.spy(text) RETURNS boolean LANGUAGE plpgsql STABLE COST 0.001
			AS $$ BEGIN RETURN set_config('spy.seen', current_setting('spy.seen') || $1, false) <> ''; END $$;
		SELECT FROM bp_projection WHERE pg_temp.spy(resource_id);
		SELECT current_setting('spy.seen') IN ('o1o11', 'o11o1')`), "t")
}

func TestASwapKeepsTheGrantsAndAddsNone(t *testing.T) {
	b := pgbed.New(t)
	analyst, _ := b.NewRole("analyst", "")
	b.SQL(`ALTER DEFAULT PRIVILEGES GRANT SELECT, INSERT ON TABLES TO ` + analyst)
	b.Sweep()
	grants := func() string {
		return b.SQL(`SELECT table_name, privilege_type FROM information_schema.role_table_grants
			WHERE grantee = '` + analyst + `' AND table_schema = 'public' ORDER BY 1, 2`)
	}
	b.SQL(`REVOKE ALL ON bp_projection FROM ` + analyst + `; REVOKE INSERT ON bp FROM ` + analyst)
	b.Declare(b.ChangedBP())
	b.Sweep()
	b.Declare(without(b.BP(), "diastolic"))
	b.Sweep()
	b.Equal(grants(), "bp|SELECT")
	b.SQL(`DROP VIEW bp_projection`)
	b.Sweep()
	b.Equal(grants(), "bp|SELECT")

	b.SQL(`ALTER TABLE bp RENAME TO kept; CREATE VIEW theirs AS TABLE bp_projection`)
	b.Contains(b.TrySweep().Error, "first drop", "view theirs")
	b.SQL(`DROP VIEW theirs`)
	b.Sweep()
	b.Equal(grants(), "kept|SELECT")
}

func TestAViewOfSomeoneElsesIsNeverReplaced(t *testing.T) {
	b := loaded(t, 2)
	b.SQL(`DROP VIEW bp_projection; CREATE VIEW bp_projection AS SELECT 'theirs'`)
	b.Contains(b.TrySweep().Error, "the operator did not make it")
	b.Declare(b.ChangedBP())
	b.Contains(b.TrySweep().Error, "the operator did not make it")
	b.Equal(b.SQL(`SELECT *, (SELECT count(*) FROM bp) FROM bp_projection`), "theirs|2")
}

func awaitWaiter(b *pgbed.Bed) {
	const waiters = `SELECT count(*) FROM pg_stat_activity
		WHERE datname = current_database() AND wait_event = 'relation'`
	rig.Eventually(b, "it waits for the table", func() bool { return b.SQL(waiters) != "0" })
}

// viewsLockHolders counts those who have, or wait for, the lock on all views.
func viewsLockHolders(b *pgbed.Bed) string {
	return b.SQL(`SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE datname = current_database() AND locktype = 'advisory' AND objsubid = 1`)
}

func TestAnErasureThatWaitsForATableHoldsUpNoView(t *testing.T) {
	b := pgbed.New(t)
	b.Declare(tasks, b.BP())
	b.Fill(20)
	b.Sweep()
	release := b.Hold(`CREATE INDEX ON tasks (status)`)
	var erasing sync.WaitGroup
	var err error
	erasing.Go(func() { _, err = b.Erase("Patient/p1") })
	awaitWaiter(b)
	b.Equal(viewsLockHolders(b), "0")
	amend(b, "o2", "p2")
	b.Equal(b.Hint("o2"), projection.Result{Outcome: projection.Applied})
	release()
	erasing.Wait()
	b.Equal([]any{err, b.SQL(`SELECT count(*) FROM bp`)}, []any{nil, "18"})
}

func TestAWriterThatWaitsForATableHasNoShareOfTheLockOnAllViews(t *testing.T) {
	b := loaded(t, 2)
	b.Hold(`CREATE INDEX ON bp (systolic)`)
	amend(b, "o1", "p1")
	var writing sync.WaitGroup
	defer writing.Wait()
	var stop atomic.Bool
	defer stop.Store(true)
	writing.Go(func() {
		for !stop.Load() { // Each gives up after a second.
			b.Hint("o1")
		}
	})
	awaitWaiter(b)
	b.Equal(viewsLockHolders(b), "0")
}

func TestAnAbandonedBuildIsDroppedOnceADumpHasEnded(t *testing.T) {
	b := loaded(t, 5)
	b.SQL(`CREATE VIEW theirs AS TABLE bp`)
	b.Declare(without(b.BP(), "diastolic"))
	b.Sweep(report.Blocked)
	b.SQL(`UPDATE operator.views SET claimed_at = now() - interval '1 hour'`)
	release := b.Hold(`LOCK bp, operator.versions_1, operator.rows_2, operator.versions_2 IN ACCESS SHARE MODE`)

	b.Declare(b.BP())
	amend(b, "o1", "p1")
	b.Sweep()
	b.EqualsServer()
	erase(b, "Patient/p2")
	b.Equal(b.SQL(`SELECT state, (SELECT count(*) FROM operator.rows_2) FROM operator.views WHERE id = 2`), "retired|4")
	release()
	b.Sweep()
	b.Equal(b.SQL(`SELECT to_regclass('operator.rows_2'), to_regclass('operator.versions_2')`), "|")
}

func TestASwapThatWaitsForAReaderHoldsUpNoOtherView(t *testing.T) {
	b := pgbed.New(t)
	b.Declare(tasks, b.BP())
	b.Fill(2)
	b.Sweep()
	b.Hold(`TABLE tasks`)
	changed := b.Replica(b.Database)
	changed.Declare(`{name: tasks, resource: Task, select: [{column: [{name: id, path: id}]}]}`, b.BP())
	swept := make(chan report.Run, 1)
	go func() { swept <- changed.TrySweep() }()
	awaitWaiter(b)
	amend(b, "o1", "p1")
	b.Equal(b.Hint("o1").Err, nil)
	b.Contains((<-swept).Problems[0].Detail, "a long transaction")
}

func TestAReplicaOfTheOldServerStoresNothingAfterARebinding(t *testing.T) {
	b := loaded(t, 2)
	amend(b, "o1", "p1")
	b.Equal(b.Hint("o1").Outcome, projection.Applied)
	rig.Must(t, postgres.Catalog{DB: b.DB}.Rebind(t.Context(), "https://new.example/fhir"))
	amend(b, "stale", "p1")
	b.Contains(b.Hint("stale").Err.Error(), "bound to another FHIR server")
	err := b.Mirror.Store.AdvanceCheckpoint(t.Context(), []int{1}, b.Mirror.Now())
	b.Contains(err.Error(), "bound to another FHIR server")
	b.Equal(b.SQL(`SELECT checkpoint, (SELECT count(*) FROM bp) FROM operator.views`), "|2")
}
