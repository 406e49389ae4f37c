package postgres_test

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/dev/pgbed"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// without takes a column out of bp's definition.
func without(bp, column string) string {
	return regexp.MustCompile(`      - name: `+column+`\n(        .*\n)+`).ReplaceAllString(bp, "")
}

// tagged gives a column of bp's definition a tag.
func tagged(bp, column, tag, value string) string {
	heading := "- name: " + column + "\n"
	return strings.Replace(bp, heading, fmt.Sprintf("%s        tag: [{name: %s, value: %q}]\n", heading, tag, value), 1)
}

func columnsOf(b *pgbed.Bed, relation string) string {
	return b.SQL(`SELECT attname FROM pg_attribute
		WHERE attrelid = '` + relation + `'::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum`)
}

// pad makes bp a large table, with a column of the users' own.
func pad(b *pgbed.Bed) {
	b.SQL(`ALTER TABLE bp ADD padding text; ALTER TABLE bp ALTER padding SET STORAGE EXTERNAL;
		UPDATE bp SET padding = repeat('x', 10000000) WHERE resource_id = 'o0'`)
}

func smallAndLarge(t *testing.T, test func(b *pgbed.Bed)) {
	t.Run("small", func(t *testing.T) { test(loaded(t, 20)) })
	t.Run("large", func(t *testing.T) {
		b := loaded(t, 20)
		pad(b)
		test(b)
	})
}

func connect(b *pgbed.Bed) *pgx.Conn {
	conn, err := pgx.Connect(b.Context(), b.Database+"&default_query_exec_mode=simple_protocol")
	rig.Must(b, err)
	b.Cleanup(func() { _ = conn.Close(b.Context()) })
	return conn
}

func count(b *pgbed.Bed, conn *pgx.Conn, relation string) (rows int) {
	if err := conn.QueryRow(b.Context(), `SELECT count(*) FROM `+relation).Scan(&rows); err != nil {
		b.Error(err)
	}
	return rows
}

const attachments = `
	CREATE INDEX their_index ON bp (systolic);
	CREATE VIEW their_view AS SELECT patient_id, systolic FROM bp;
	CREATE VIEW their_versions AS SELECT resource_id, version, systolic FROM bp_projection;
	CREATE TABLE their_notes (resource_id text, op text);
	CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
		AS $$ BEGIN INSERT INTO their_notes VALUES (NEW.resource_id, TG_OP); RETURN NULL; END $$;
	CREATE CONSTRAINT TRIGGER their_trigger AFTER INSERT OR UPDATE OR DELETE ON bp INITIALLY DEFERRED
		FOR EACH ROW EXECUTE FUNCTION note();
	ALTER TABLE bp ENABLE ROW LEVEL SECURITY, ADD PRIMARY KEY (resource_id);
	CREATE POLICY their_policy ON bp USING (patient_id = 'p1');
	CREATE PUBLICATION their_publication FOR TABLE bp;
	ALTER VIEW bp_projection SET (security_barrier);
	COMMENT ON TABLE bp IS 'table'; COMMENT ON COLUMN bp.effective IS 'column';
	COMMENT ON VIEW bp_projection IS 'view'; COMMENT ON COLUMN bp_projection.effective IS 'its column';
	GRANT SELECT ON bp_projection TO ROLE;
	GRANT SELECT (patient_id, effective) ON bp, bp_projection TO ROLE WITH GRANT OPTION`

const attached = `
	SELECT (SELECT count(*) FROM their_view), to_regclass('their_index'),
		(SELECT tgname FROM pg_trigger WHERE tgrelid = 'bp'::regclass), (SELECT policyname FROM pg_policies),
		(SELECT tablename FROM pg_publication_tables),
		array_agg((relrowsecurity, reloptions, relacl, obj_description(c.oid), col_description(c.oid, attnum), attacl))
	FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attname = 'effective'
	WHERE relname IN ('bp', 'bp_projection')`

func attach(b *pgbed.Bed) {
	role, _ := b.NewRole("analyst", "")
	b.SQL(strings.ReplaceAll(attachments, "TO ROLE", "TO "+role))
}

func TestAColumnIsAddedUnderReadersAndAllThatUsersHaveAttached(t *testing.T) {
	smallAndLarge(t, func(b *pgbed.Bed) {
		attach(b)
		before := b.SQL(attached)
		early, steady := connect(b), connect(b)
		_, err := early.Exec(b.Context(), `BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT`)
		rig.Must(b, err)
		var reading sync.WaitGroup
		swapped := make(chan struct{})
		reading.Go(func() {
			for {
				for _, relation := range []string{"bp", "bp_projection", "their_view", "their_versions"} {
					if rows := count(b, steady, relation); rows != 20 {
						b.Errorf("a reader saw %d rows in %s", rows, relation)
						return
					}
				}
				select {
				case <-swapped:
					return
				default:
				}
			}
		})
		b.Declare(b.ChangedBP())
		run := b.TrySweep()
		close(swapped)
		reading.Wait()
		b.Equal([]any{run.Error, run.Problems}, []any{"", []report.Problem{}})
		b.Equal([]int{count(b, early, "bp"), count(b, early, "bp_projection")}, []int{20, 20})
		b.Equal(b.SQL(attached), before)
		b.Equal(b.SQL(`SELECT status, count(*) FROM bp_projection GROUP BY 1`), "final|20")
		b.Equal(b.SQL(`SELECT op, count(*) FROM their_notes GROUP BY 1`), "UPDATE|20")

		amend(b, "o1", "p1")
		b.Equal(b.Sweep().Changes, []report.Change{})
		b.EqualsServer()
		b.Equal(b.Verify(mirror.VerifyRequest{}).Tallies[0].Repaired, 0)
	})
}

func TestColumnsGoAndChangeTheirTypesUnderObjectsThatDoNotUseThem(t *testing.T) {
	smallAndLarge(t, func(b *pgbed.Bed) {
		attach(b)
		before := b.SQL(attached)
		changed := tagged(without(b.BP(), "diastolic"), "effective", "ansi/type", "DATE")
		b.Declare(changed)
		b.Sweep()
		b.Equal(b.SQL(attached), before)
		b.Equal(b.SQL(`SELECT pg_typeof(effective), count(effective) FROM bp_projection GROUP BY 1`), "date|20")
		const bookkeeping = "resource_type resource_id version deleted retracted "
		b.Equal(
			columnsOf(b, "bp_projection"),
			bookkeeping+"patient_id _unused_7 systolic _unused_9 processed_at effective",
		)
		b.SQL(`DROP INDEX operator_rows_2`)
		b.Sweep()

		// With nothing on the SQL view, no column of nulls is needed.
		b.SQL(`DROP VIEW their_versions`)
		b.Declare(without(b.ChangedBP(), "diastolic"))
		b.Sweep()
		b.Equal(b.SQL(attached), before)
		b.Equal(columnsOf(b, "bp_projection"), bookkeeping+"patient_id effective systolic status processed_at")
		b.Equal(b.Verify(mirror.VerifyRequest{}).Tallies[0].Repaired, 0)
	})
}

func TestOnlyWhatUsesAColumnThatGoesBlocksASwap(t *testing.T) {
	b := loaded(t, 2)
	b.Index()
	b.SQL(`CREATE INDEX on_going ON bp (diastolic); CREATE INDEX on_staying ON bp (systolic);
		CREATE VIEW of_going AS SELECT diastolic FROM bp_projection;
		CREATE VIEW of_staying AS SELECT systolic FROM bp_projection;
		CREATE POLICY on_retyped ON bp USING (effective > '2020');
		CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM NEW.Diastolic; RETURN NEW; END $$;
		CREATE TRIGGER reads_going BEFORE INSERT ON bp FOR EACH ROW EXECUTE FUNCTION f();
		ALTER TABLE bp ADD status text`)
	release := b.Hold(`TABLE bp_projection`) // They are named without a wait for this reader.
	b.Declare(tagged(without(without(b.ChangedBP(), "diastolic"), "patient_id"), "effective", "ansi/type", "DATE"))
	_, obstacles, _ := strings.Cut(b.Sweep(report.Blocked).Problems[0].Detail, "waits for: ")
	b.Equal(strings.Split(obstacles, "; "), []string{
		"the column status, which the operator did not make",
		"index on_going, which uses the column diastolic",
		"policy on_retyped on table bp, which uses the column effective",
		"trigger reads_going on table bp, which uses the column diastolic",
		"view of_going, which uses the column diastolic",
	})
	release()
	amend(b, "o1", "p1")
	b.Sweep(report.Blocked)
	b.EqualsServer()
	b.SQL(`DROP INDEX on_going; DROP VIEW of_going; DROP POLICY on_retyped ON bp; DROP FUNCTION f CASCADE;
		ALTER TABLE bp RENAME status TO their_status`)
	b.Sweep()
	b.Equal(columnsOf(b, "bp"), "resource_id systolic their_status effective status")
}

func TestAConstraintThatRejectsTheNewRowsIsNamedAndNothingIsLost(t *testing.T) {
	smallAndLarge(t, func(b *pgbed.Bed) {
		b.SQL(`ALTER TABLE bp ADD CONSTRAINT once UNIQUE (resource_id)`)
		before := columnsOf(b, "bp")
		b.Declare(b.BP() + "  - {forEach: component, column: [{name: part, path: code.coding.code}]}\n")
		for range 2 {
			b.Contains(b.Sweep(report.Blocked).Problems[0].Detail, "once, which rejects the new rows (SQLSTATE 23505)")
		}
		b.EqualsServer()
		b.Equal(diff(b).Changes[0].Fields, []report.Field{{Name: "part", After: "text"}})

		b.SQL(`UPDATE operator.views SET claimed_at = now() - interval '1 hour'`)
		b.Declare(b.BP())
		b.Sweep()
		b.Equal(columnsOf(b, "bp"), before)
	})
}

func TestALargeTableIsReadWhileItsNewColumnIsFilled(t *testing.T) {
	b := loaded(t, 20)
	pad(b)
	b.SQL(`CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0
			AS $$ BEGIN IF to_jsonb(NEW) ->> 'status' IS NOT NULL THEN LOCK gate; END IF; RETURN NULL; END $$;
		CREATE TABLE gate (); CREATE TRIGGER wait AFTER UPDATE ON bp FOR EACH ROW EXECUTE FUNCTION wait()`)
	release := b.Hold(`LOCK gate`)
	b.Declare(b.ChangedBP())
	swept := make(chan report.Run, 1)
	go func() { swept <- b.TrySweep() }()
	awaitWaiter(b)
	const filled = `SET lock_timeout = 1; SELECT count(*), count(status), (SELECT count(*) FROM bp_projection) FROM bp`
	b.Equal(b.SQL(filled), "20|0|20")
	release()
	b.Equal((<-swept).Problems, []report.Problem{})
	b.Equal(b.SQL(filled), "20|20|20")
}

func TestASwapMakesTheRowsThoseOfTheNewDefinitionInSteps(t *testing.T) {
	b := pgbed.New(t)
	b.Mirror.PageSize, b.Mirror.WindowSize = 200, 2000
	b.Fill(1200)
	const parts = `{name: bp, resource: Observation, where: [{path: "%s"}],
		select: [{forEach: "%s", column: [{name: part, path: code.coding.code}]}]}`
	b.Declare(fmt.Sprintf(parts, "id.endsWith('1').not()", "component"))
	b.Sweep()
	b.Declare(fmt.Sprintf(parts, "id.startsWith('o1')", "component.first()"))
	b.Sweep()
	b.Equal(b.SQL(`SELECT count(*), count(DISTINCT resource_id), bool_and(resource_id ^@ 'o1') FROM bp`), "311|311|t")
	b.Equal(b.Verify(mirror.VerifyRequest{}).Tallies[0].Repaired, 0)
}

func TestATableWhoseKeyWasTakenAwayIsBuiltAgain(t *testing.T) {
	for _, damage := range []string{"DROP resource_id CASCADE", "RENAME resource_id TO id", "RENAME systolic TO s"} {
		t.Run(damage, func(t *testing.T) {
			b := loaded(t, 5)
			b.SQL(`ALTER TABLE bp ` + damage)
			b.Sweep()
			b.EqualsServer()
			b.Equal(len(strings.Fields(columnsOf(b, "bp"))), 5)
			b.Equal(b.Sweep().Changes, []report.Change{})
		})
	}
}

func TestTheSpecificationsResourceIDIsTheTablesOwn(t *testing.T) {
	b := pgbed.New(t)
	b.Fill(2)
	const keys = `{name: bp, resource: Observation,
		select: [{column: [{name: resource_id, path: getResourceKey()}%s]}]}`
	b.Declare(fmt.Sprintf(keys, ""))
	b.Sweep()
	amend(b, "o1", "p1")
	b.Sweep()
	b.Equal(b.SQL(`TABLE bp ORDER BY 1`), "o0 o1")
	b.Declare(fmt.Sprintf(keys, ", {name: status, path: status}"))
	b.Sweep()
	b.Equal(b.SQL(`TABLE bp ORDER BY 1`), "o0|final o1|amended")
}

func TestATriggerThatTheNewColumnsWouldBreakBlocksTheSwapAndNothingElse(t *testing.T) {
	smallAndLarge(t, func(b *pgbed.Bed) {
		b.SQL(`CREATE TABLE copies (LIKE bp);
			CREATE FUNCTION copy() RETURNS trigger LANGUAGE plpgsql
				AS $$ BEGIN INSERT INTO copies SELECT OLD.*; RETURN NULL; END $$;
			CREATE TRIGGER copy AFTER UPDATE OR DELETE ON bp FOR EACH ROW EXECUTE FUNCTION copy()`)
		amend(b, "o1", "p1")
		b.Sweep()
		b.Declare(b.ChangedBP())
		b.Contains(b.Sweep(report.Blocked).Problems[0].Detail, "the trigger copy, which fails with the new columns")
		b.Equal(b.SQL(`SELECT count(*) FROM copies`), "1")
		_, err := b.Replica(b.Database).Erase("Patient/p4")
		rig.Must(b, err)
		b.SQL(`ALTER TABLE copies ADD status text`)
		b.Sweep()
	})
}

func TestAResourceThatTheTableAlreadyRejectsBlocksNoSwap(t *testing.T) {
	b := loaded(t, 3)
	b.SQL(`ALTER TABLE bp ADD CHECK (patient_id <> 'bad')`)
	amend(b, "o1", "bad")
	before := b.Sweep(report.Unevaluable).Problems
	b.Declare(b.ChangedBP())
	b.Equal(b.Sweep(report.Unevaluable).Problems, before)
	b.Equal(b.SQL(`SELECT count(status) FROM bp`), "2")
}

func TestAReaderOfTheTableAndThenOfItsProjectionMeetsNoDeadlock(t *testing.T) {
	b := loaded(t, 3)
	reader := connect(b)
	_, err := reader.Exec(t.Context(), `BEGIN; TABLE bp`)
	rig.Must(t, err)
	release := b.Hold(`TABLE bp_projection`)
	b.Declare(b.ChangedBP())
	var all sync.WaitGroup
	defer all.Wait()
	all.Go(func() { b.TrySweep() })
	awaitWaiter(b)
	all.Go(func() {
		count(b, reader, "bp_projection")
		_, _ = reader.Exec(t.Context(), `COMMIT`) // A failure has been reported.
	})
	const queued = `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
		AND query LIKE 'SELECT count(*) FROM bp_projection' AND wait_event = 'relation' OR query = 'COMMIT'`
	rig.Eventually(t, "the reader is behind the swap, or through", func() bool { return b.SQL(queued) != "0" })
	release()
}

func TestAValueThatAChangeOfTypeTakesAwayIsWritten(t *testing.T) {
	b := loaded(t, 3)
	before := b.SQL(`SELECT max(xmin::text::int) FROM bp`)
	b.Declare(without(b.BP(), "diastolic") + "      - {name: diastolic, path: note.text}\n")
	b.SQL(`ALTER TABLE bp ALTER diastolic SET NOT NULL`)
	b.Contains(b.Sweep(report.Blocked).Problems[0].Detail, "the constraint NOT NULL, which uses the column diastolic")
	b.SQL(`ALTER TABLE bp ALTER diastolic DROP NOT NULL`)
	b.Sweep()
	b.Equal(b.SQL(`SELECT count(*), count(diastolic) FROM bp WHERE xmin::text::int > `+before), "3|0")
}
