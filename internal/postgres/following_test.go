package postgres_test

import (
	"strings"
	"testing"

	"github.com/fhiroperator/fhir-operator/dev/pgbed"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/dev/stack"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

func TestANewVersionWritesOnlyTheRowsThatItChanges(t *testing.T) {
	b := pgbed.New(t)
	b.Declare(b.BP(), `{name: parts, resource: Observation,
		select: [{forEach: component, column: [{name: value, path: valueQuantity.value}]}]}`)
	b.Fill(3)
	b.Sweep()
	b.SQL(`CREATE TABLE notes (note text);
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			INSERT INTO notes VALUES (concat_ws(':', TG_TABLE_NAME, TG_OP, coalesce(NEW.resource_id, OLD.resource_id)));
			RETURN NULL;
		END $$;
		CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON bp FOR EACH ROW EXECUTE FUNCTION note();
		CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON parts FOR EACH ROW EXECUTE FUNCTION note()`)
	b.FHIR.Put(rig.BP("o0", "p0", "amended", 120, 80))
	amend(b, "o1", "p1")
	b.FHIR.OK("DELETE", "Observation/o2", "")
	b.Sweep()
	b.Equal(b.SQL(`SELECT DISTINCT note FROM notes ORDER BY 1`),
		"bp:DELETE:o2 bp:UPDATE:o1 parts:DELETE:o1 parts:DELETE:o2 parts:INSERT:o1")
	b.Equal(b.SQL(`SELECT version FROM bp_projection WHERE resource_id = 'o0'`), "2")
	b.EqualsServer()
}

func countedViews(b *pgbed.Bed) ([]report.View, error) {
	return postgres.Mirror{DB: b.DB}.CountedViews(b.Context())
}

func TestAReaderSeesTheSizeAndFreshnessOfWhatTheyMayRead(t *testing.T) {
	b := pgbed.New(t)
	_, url := b.NewService("")
	b = b.Replica(url)
	b.Declare(tasks, b.BP())
	b.Fill(20)
	b.Sweep()
	nurse, _ := b.NewRole("nurse", "")
	overview := `SET ROLE ` + nurse + `;
		SELECT name, resource_type, row_count, loaded, complete_through > now() - interval '1 minute'
		FROM operator_views`
	b.Equal(b.SQL(overview), "")
	b.SQL(`GRANT SELECT ON bp TO ` + nurse + `; GRANT SELECT ON tasks_projection TO ` + nurse)
	b.Equal(b.SQL(overview+` ORDER BY 1`), "bp|Observation|20|t|t tasks|Task||t|t")
	b.SQL(`ALTER TABLE bp ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON bp USING (patient_id = 'p1')`)
	b.Equal(b.SQL(overview+` WHERE name = 'bp'`), "bp|Observation|2|t|t")

	views, err := countedViews(b)
	b.Equal([]any{err, *views[0].Rows, *views[1].Rows}, []any{nil, report.RowCount{Count: 20}, report.RowCount{}})
}

func diff(b *pgbed.Bed) report.Run {
	run, err := b.Mirror.Diff(b.Context(), mirror.Declared{Views: b.Views})
	rig.Must(b, err)
	return run
}

func TestDiffSaysWhatAChangedViewWouldDoAndChangesNothing(t *testing.T) {
	b := atSchema1(t)
	b.SQL(`CREATE INDEX theirs ON bp (diastolic)`)
	b.Declare(tagged(without(b.ChangedBP(), "diastolic"), "systolic", "ansi/type", "INT"), tasks)
	run := diff(b)
	bp := report.OfView("bp")
	b.Equal(run.Changes, []report.Change{
		{
			Action: report.Swap, Subject: bp,
			Fields: []report.Field{
				{Name: "systolic", Before: "numeric", After: "integer"},
				{Name: "diastolic", Before: "numeric"},
				{Name: "status", After: "text"},
			},
			Notes: []string{"the definition changes; 30 Observation resources will be loaded again"},
		},
		{Action: report.Index, Subject: bp, Notes: []string{"build the index on patient_id"}},
		{
			Action: report.Load, Subject: report.OfView("tasks"),
			Notes: []string{"a new table; 0 Task resources will be loaded"},
		},
	})
	b.Equal(run.Problems[0].Detail, "the swap would wait for: index theirs, which uses the column diastolic")
	b.Equal(b.SQL(`SELECT max(version) FROM operator.migrations`), "1")

	b.SQL(`DROP INDEX theirs`)
	b.Sweep(report.Undeclared)
	b.Index()
	b.Equal(diff(b), report.Run{})
}

// The statements are those of the recipe in docs/views.md.
func TestASecondPostgreSQLFollowsByLogicalReplication(t *testing.T) {
	second := pgbed.Cluster(t)
	t.Parallel()
	first, err := stack.StartPostgres(false)
	t.Cleanup(first.Close)
	rig.Must(t, err)
	rig.Must(t, first.Exec("postgres", `ALTER SYSTEM SET wal_level = logical`))
	first.Kill()
	rig.Must(t, first.Start())
	b := pgbed.On(t, first)
	b.Fill(20)
	b.Sweep()
	b.SQL(`CREATE PUBLICATION vitals FOR TABLE bp`)
	subscriber := rig.NewDatabase(t, second)
	rig.SQL(t, subscriber, `CREATE TABLE bp (
		resource_id text PRIMARY KEY, patient_id text, effective text, systolic numeric, diastolic numeric)`)
	rig.SQL(t, subscriber, `CREATE SUBSCRIPTION vitals CONNECTION '`+b.Database+`' PUBLICATION vitals`)
	t.Cleanup(func() { rig.SQL(t, subscriber, `DROP SUBSCRIPTION vitals`) })
	awaitSame := func(columns string) {
		t.Helper()
		rows := `SELECT ` + columns + ` FROM bp ORDER BY resource_id COLLATE "C"`
		rig.Eventually(t, "the subscriber has the same rows", func() bool {
			return strings.Join(rig.SQL(t, subscriber, rows), " ") == b.SQL(rows)
		})
	}
	awaitSame("*")

	amend(b, "o1", "p1")
	amend(b, "new", "p1")
	b.FHIR.OK("DELETE", "Observation/o2", "")
	b.Sweep()
	receipt, err := b.Erase("Patient/p3")
	rig.Must(t, err)
	b.Contains(strings.Join(receipt.NotCleared, "\n"), "the subscribers of the publication vitals", "not checked")
	awaitSame("*")
	b.Equal(
		rig.SQL(t, subscriber, `SELECT count(*), count(*) FILTER (WHERE patient_id = 'p3') FROM bp`),
		[]string{"18|0"},
	)

	b.Declare(tagged(without(b.ChangedBP(), "diastolic"), "effective", "ansi/type", "DATE"))
	notes := diff(b).Changes[0].Notes
	_, before, _ := strings.Cut(notes[1], "first, run on each subscriber of vitals: ")
	_, after, _ := strings.Cut(notes[2], "once the swap has reached it, run on each subscriber of vitals: ")
	rig.SQL(t, subscriber, before)
	b.Sweep()
	awaitSame("resource_id, effective, status")
	rig.SQL(t, subscriber, after)
	amend(b, "o4", "p4")
	b.Sweep()
	awaitSame("resource_id, effective, pg_typeof(effective), systolic, status")
}
