package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
)

// canonical writes rows in a form that ignores their order, their keys' order and how their numbers are spelled.
func canonical(t *testing.T, rows string) (texts []string) {
	var decoded []map[string]any
	rig.Must(t, json.Unmarshal([]byte(rows), &decoded))
	for _, row := range decoded {
		text, _ := json.Marshal(row)
		texts = append(texts, string(text))
	}
	slices.Sort(texts)
	return texts
}

// expectRefusal requires an error that names a line of a file in dir. The exit code alone could be a panic's.
func expectRefusal(t *testing.T, p *rig.Process, dir string) {
	t.Helper()
	code := p.Wait()
	namesALine := regexp.MustCompile(`^(operator: )?` + regexp.QuoteMeta(dir) + `/[a-z.]+:\d+: `)
	if code == 0 || !namesALine.MatchString(p.Log()) || strings.Contains(p.Log(), "panic") {
		t.Errorf("exit %d, and no refusal: %s", code, p.Log())
	}
}

// TestSQLOnFHIRSuite runs the specification's own cases, which are not part of this repository.
func TestSQLOnFHIRSuite(t *testing.T) {
	folder := cmp.Or(os.Getenv("SQL_ON_FHIR_TESTS"), "../../../shared/sql-on-fhir")
	files, _ := filepath.Glob(filepath.Join(folder, "*.json"))
	if len(files) == 0 {
		t.Skip("the cases are absent: set SQL_ON_FHIR_TESTS to the tests folder of FHIR/sql-on-fhir-v2")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			text, err := os.ReadFile(file)
			rig.Must(t, err)
			suite := gjson.ParseBytes(text)
			ndjson := ""
			views := []string{}
			for _, resource := range suite.Get("resources").Array() {
				ndjson += resource.Get("@ugly").Raw + "\n"
			}
			b, cases := bed{T: t, operator: rig.Operator{T: t, Binary: binary}}, suite.Get("tests").Array()
			for i, c := range cases {
				dir := rig.Folder(t, "view.json", c.Get("view").Raw, "in.ndjson", ndjson)
				p := b.operator.Start("view", dir+"/view.json", dir+"/in.ndjson", "--output", "json")
				if c.Get("expectError").Bool() {
					expectRefusal(t, p, dir)
					continue
				}
				b.equal(canonical(t, p.Expect(0).Stdout()), canonical(t, c.Get("expect").Raw))
				if columns := c.Get("expectColumns|@ugly"); columns.IsArray() {
					b.equal(gjson.Get(p.Stdout(), "0|@keys").Raw, columns.Raw)
				}
				named := rig.Edit(c.Get("view").Raw, "name", fmt.Sprintf("v%d", i))
				views = append(views, fmt.Sprintf("v%d.json", i), named)
			}
			if testing.Short() || len(views) == 0 {
				return
			}
			b, m := inMemory(t)
			for i, resource := range suite.Get("resources").Array() {
				id := cmp.Or(resource.Get("id").Str, strconv.Itoa(i))
				m.Server.Load(resource.Get("resourceType").Str, id, resource.Raw, time.Now().Add(-day))
			}
			b.operator.Run(0, "sweep", "--manifests", rig.Folder(t, views...))
			for i, c := range cases {
				if !c.Get("expectError").Bool() {
					const rows = `SELECT coalesce(jsonb_agg(to_jsonb(t) - 'resource_id'), '[]') FROM v%d t`
					b.equal(canonical(t, b.sql(fmt.Sprintf(rows, i))), canonical(t, c.Get("expect").Raw))
				}
			}
		})
	}
}

func TestABadResourceBlocksNothing(t *testing.T) {
	b, _ := inMemory(t)
	const order = `{name: Order, resource: Patient, select: [{column: [{name: select, path: name.family},
		{name: born, path: birthDate, tag: [{name: ansi/type, value: DATE}]}, ` +
		`{name: weight, path: "extension('w').valueDecimal"}, {name: given, path: name.given, collection: true}]}]}`
	o := b.operator.With("MANIFESTS=" + rig.Folder(t, "v.yaml", order))
	patient := func(id, fields string) { b.server.Put(`{"resourceType":"Patient","id":"` + id + `",` + fields + `}`) }
	patient("twice", `"name":[{"family":"Once"}]`)
	o.Run(0, "sweep")
	patient("good", `"name":[{"family":"O'Neil\"); --","given":["a,b","{}"]}],`+
		`"birthDate":"1970-01-02","extension":[{"url":"w","valueDecimal":70.50}]`)
	patient("twice", `"name":[{"family":"A"},{"family":"B"}]`)
	patient("impossible", `"birthDate":"1970-02-30"`)
	patient("partial", `"birthDate":"1970"`)
	patient("nul", `"name":[{"family":"A\u0000"}]`)
	b.contains(
		o.Run(1, "sweep").Stdout(),
		"no rows for 3 resources",
		"Patient/impossible: column born: the value is not a valid date",
	)
	b.equal(rig.SQL(b, b.database, `TABLE "Order" ORDER BY 1`), []string{
		`good|O'Neil"); --|1970-01-02|70.50|{"a,b","{}"}`, "partial||1970-01-01||{}",
	})
	b.equal(o.JSON(1, "verify").Get("views.0.repaired").Int(), int64(0))
	for _, id := range []string{"twice", "impossible", "nul"} {
		patient(id, `"active":true`)
	}
	o.Run(0, "sweep")
}

func TestViewsOfOneTypeShareADownload(t *testing.T) {
	b, m := inMemory(t)
	spread(m, 1000)
	twoViews := rig.Folder(t, "a.yaml", b.bp(), "b.yaml", strings.Replace(b.bp(), "name: bp", "name: again", 1))
	b.operator.Run(0, "sweep", "--manifests", twoViews)
	pages := slices.DeleteFunc(b.standIn.TakeRequests(), func(r firearrow.Request) bool {
		return !strings.Contains(r.Query, "%2C_id")
	})
	if len(pages) > 7 || b.sql("SELECT count(*) FROM bp JOIN again USING (resource_id)") != "1000" {
		t.Errorf("%d requests for five pages", len(pages))
	}
	b.contains(b.operator.Run(1, "sweep", "--manifests", b.declarations()).Stdout(), "again (undeclared)")
	b.sql(`DROP VIEW again_projection; DROP TABLE again; CREATE TABLE theirs ()`)
	b.operator.Run(0, "sweep")
	b.server.OK("DELETE", "Observation/o1", "")
	clashing := rig.Folder(t, "a.yaml", b.bp(), "b.yaml", strings.Replace(b.bp(), "name: bp", "name: theirs", 1))
	b.contains(b.operator.Run(2, "sweep", "--manifests", clashing).Log(), "the operator did not make it")
	b.viewEqualsServer()
}

func TestStatusShowsADamagedViewUntilASweepMendsIt(t *testing.T) {
	b, m := inMemory(t)
	spread(m, 10)
	b.operator.Run(0, "reconcile")
	b.operator.Run(0, "sweep")
	b.sql(`ALTER TABLE bp DROP systolic CASCADE`)
	b.contains(b.operator.Run(1, "status").Stdout(), "bp (damaged)", "its column systolic")
	b.contains(b.operator.Run(0, "sweep").Stdout(), "repair bp", "swap bp")
	b.contains(b.operator.Run(0, "status").Stdout(), "counted")
	b.viewEqualsServer()
}

func TestErasureTakesNoMoreAndNoLessThanItSays(t *testing.T) {
	b, _ := inMemory(t)
	b.server.Put(rig.BP("misfiled", "p1", "final", 120, 80))
	old := rig.Folder(t, "old.yaml", strings.Replace(b.bp(), "name: bp", "name: old", 1))
	b.operator.Run(0, "sweep", "--manifests", old)
	b.server.Put(rig.BP("misfiled", "p2", "final", 120, 80))
	b.operator.Run(0, "sweep")
	b.operator.Run(0, "erase", "Patient/p1", "--yes")
	b.equal(b.sql("SELECT count(*), (SELECT patient_id FROM bp) FROM old"), "0|p2")

	b.sql(`ALTER TABLE bp RENAME TO renamed`)
	b.contains(b.operator.Run(0, "erase", "Patient/p2", "--yes").Stdout(), "public.renamed")
	b.equal(b.sql("SELECT count(*) FROM renamed"), "0")
}

func TestAChangedViewIsSwappedInWhole(t *testing.T) {
	b, m := inMemory(t)
	spread(m, 3000)
	deployed := b.operator.WithIntake().With("INTERVAL=200ms", "MANIFESTS="+b.declarations())
	old := deployed.Serve()
	b.awaitViewEqualsServer()
	b.sql(`CREATE ROLE analyst; GRANT SELECT ON bp TO analyst; GRANT SELECT (systolic) ON bp_projection TO analyst;
		CREATE VIEW theirs AS SELECT systolic, diastolic FROM bp_projection;
		CREATE INDEX their_index ON bp (diastolic)`)
	renamed := strings.Replace(b.bp(), "name: diastolic", "name: lower", 1) + "      - {name: status, path: status}\n"
	changed := b.operator.With("MANIFESTS=" + rig.Folder(t, "bp.yaml", renamed))
	b.contains(changed.Run(1, "diff").Stdout(),
		"~ swap bp", "diastolic: numeric -> (none)", "3000 Observation resources will be loaded again", "view theirs")

	var reading sync.WaitGroup
	var stop atomic.Bool
	for _, relation := range []string{"bp", "bp_projection"} {
		reading.Go(func() {
			conn, err := pgx.Connect(t.Context(), b.database+"&default_query_exec_mode=exec")
			for count := 3000; !stop.Load(); {
				if err != nil || count != 3000 {
					t.Errorf("a reader of %s saw %d rows: %v", relation, count, err)
					return
				}
				err = conn.QueryRow(t.Context(), "SELECT count(*) FROM "+relation).Scan(&count)
			}
			_ = conn.Close(t.Context())
		})
	}
	defer reading.Wait()
	defer stop.Store(true)

	b.contains(changed.Run(1, "sweep", "--adopt").Stdout(), "blocked", "view theirs", "index their_index")
	old.Terminate()
	b.server.Put(rig.BP("o1", "p1", "amended", 199, 85))
	changed.Run(1, "sweep")
	b.equal(b.sql("SELECT max(systolic) FROM theirs"), "199")

	old = deployed.Serve()
	old.Intake().OK("POST", "events", rig.Event("Updated", "o1", 2))
	b.sql(`DROP VIEW theirs; DROP INDEX their_index`)
	b.contains(changed.Run(0, "sweep").Stdout(), "swap bp")
	b.equal(
		b.sql(`SET ROLE analyst; SELECT count(status), (SELECT max(systolic) FROM bp_projection) FROM bp`),
		"3000|199",
	)

	b.server.Put(rig.BP("o2", "p1", "amended", 200, 85))
	b.equal(old.Intake().Do("POST", "events", rig.Event("Updated", "o2", 2)).Status, 503)
	old.AwaitLog("superseded")
	b.equal(b.sql(`SELECT max(systolic), (SELECT count(*) FROM operator.views) FROM bp`), "199|2")

	// It is a rollback once no replica has had the newer definition for a while.
	b.sql(`UPDATE operator.views SET claimed_at = now() - interval '1 hour'`)
	old.AwaitLog(`"action":"swap"`)
	b.viewEqualsServer()
}

func TestErasureOutlastsEverything(t *testing.T) {
	b := onHAPI(t)
	const bare = "{name: bare, resource: Observation, " +
		"select: [{column: [{name: value, path: component.first().valueQuantity.value}%s]}]}"
	views := func(extra string) string { return "MANIFESTS=" + rig.Folder(t, "bare.yaml", fmt.Sprintf(bare, extra)) }
	o := b.operator.With(views(""))
	b.server.Put(`{"resourceType":"Patient","id":"p1"}`)
	b.server.Expunge("Patient/p1")
	b.server.Transact(pressures(30, 120))
	b.operator.Run(0, "sweep") // bp is then left out of the manifests, and must be cleared all the same.
	daemon := o.WithIntake().With("INTERVAL=50ms").Serve()
	rig.Eventually(t, "bare is loaded", func() bool {
		return b.sql(`SELECT count(*) FROM operator.views WHERE loaded`) == "2"
	})
	b.server.Expunge("Observation/o001")

	var writers sync.WaitGroup
	var stop atomic.Bool
	var written atomic.Int64
	intake := daemon.Intake()
	for _, id := range []string{"o011", "o021", "new"} {
		writers.Go(func() {
			for n := 200; !stop.Load(); n++ {
				b.server.Do("PUT", "Observation/"+id, rig.BP(id, "p1", "final", n, 80))
				intake.Do("POST", "events", rig.Event("Updated", id, 0))
				written.Add(1)
			}
		})
	}
	awaitWrites := func() {
		target := written.Load() + 20
		rig.Eventually(t, "the writers go on", func() bool { return written.Load() > target })
	}
	const left = `SELECT count(*), count(*) FILTER (WHERE resource_id IN ('o001', 'o011', 'o021', 'new')) ` +
		`FROM bare_projection`
	awaitWrites()
	o.Run(0, "erase", "Patient/p1")
	b.equal(b.sql(`SELECT count(*) FROM operator.erased`), "0")
	receipt := o.JSON(0, "erase", "Patient/p1", "--yes")
	b.equal(b.sql(left), "27|0")
	awaitWrites()
	stop.Store(true)
	writers.Wait()
	b.contains(receipt.Raw, `"confirmed": true`, "public.bp", "poison")
	b.equal([]string{b.sql(left), b.sql(`SELECT count(*) FROM bp`)}, []string{"27|0", "27"})

	daemon.Terminate()
	b.server.Put(rig.BP("newer", "p1", "final", 120, 80))
	rebuilt := b.operator.With(views(", {name: status, path: status}"))
	rebuilt.Run(0, "sweep", "--since", "1d")
	b.equal(rebuilt.JSON(0, "verify").Get("views.0.repaired").Int(), int64(0))
	b.equal(b.sql(left), "27|0")
}
