package sim

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/dev/stack"
	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/view"
	"github.com/fhiroperator/fhir-operator/manifests"
)

var (
	schedules = flag.Int("schedules", 50, "how many schedules to run")
	firstSeed = flag.Int("seed", 1, "the first schedule's seed")
)

const (
	overlap = 5 * time.Minute
	workers = 3
	// settled is how many resources are there from the start, and never written again.
	settled = 9
)

// coverage counts what the schedules have come to, so that a run that skips the hard parts does not pass.
type coverage struct{ parallel, swaps, withoutVerify atomic.Int64 }

func TestSchedules(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs PostgreSQL")
	}
	cluster, err := stack.StartPostgres(false)
	t.Cleanup(cluster.Close)
	rig.Must(t, err)
	var next atomic.Int64
	var seen coverage
	rig.Parallel(workers, workers, func(int) {
		url := rig.NewDatabase(t, cluster)
		for n := next.Add(1) - 1; n < int64(*schedules) && !t.Failed(); n = next.Add(1) - 1 {
			seed := uint64(*firstSeed) + uint64(n)
			t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
				defer func() {
					if t.Failed() {
						t.Logf("to replay: go test ./dev/sim -count 20 -schedules 1 -seed %d", seed)
					}
				}()
				synctest.Test(t, func(t *testing.T) { newWorld(t, seed, url, &seen).play() })
			})
		}
	})
	choices := seen.parallel.Load()
	swaps := seen.swaps.Load()
	withoutVerify := seen.withoutVerify.Load()
	t.Logf("%d choices between goroutines, %d swaps, %d schedules without a verify", choices, swaps, withoutVerify)
	if *schedules >= 20 && min(choices, swaps, withoutVerify) == 0 {
		t.Error("the schedules leave out part of what they are for")
	}
}

// world is one schedule.
type world struct {
	*testing.T
	*rig.InMemory
	*rand.Rand
	set manifests.Set
	// definitions are the view as shipped, and with a column more.
	definitions [][]*view.View
	seen        *coverage
	db          *postgres.DB
	conn        *pgx.Conn

	now time.Time
	// lead is how far the server's clock is ahead.
	lead        time.Duration
	activations []func()
	operators   []*operator
	hints       []projection.Hint
	// rough allows the changes that can cancel in a count, which leaves them to verify. Without them, a sweep must
	// put everything right.
	rough bool
	// calm stops all faults, crashes and actions in between.
	calm bool
	// depth counts the actions that are under way, each within a step of the last.
	depth int
	// erased holds the Patients that have been erased, and highest the highest version of each resource that
	// each definition has stored.
	erased                     []string
	highest                    map[string]int64
	bystander                  string
	lateWrites, withheldWrites int
}

func newWorld(t *testing.T, seed uint64, url string, seen *coverage) *world {
	w := &world{T: t, InMemory: rig.NewInMemory(t), Rand: rand.New(rand.NewPCG(seed, 0)), seen: seen,
		now: time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC), rough: seed%2 == 0, highest: map[string]int64{}}
	w.Server.Now = func() time.Time { return w.now.Add(w.lead) }
	w.StandIn.Now = w.clock
	w.Server.After = func(_ time.Duration, activate func()) { w.activations = append(w.activations, activate) }
	w.StandIn.Switch(firearrow.Switches{HideTag: "hidden"})
	w.declare()
	w.connect(url)
	for n := range settled {
		id := "settled" + strconv.Itoa(n)
		w.Server.Load("Observation", id, rig.BP(id, "settled", "final", 120, 80), w.now.AddDate(0, 0, -3-n/2))
	}
	for range 3 {
		w.operators = append(w.operators, w.newOperator())
	}
	w.bystander = w.FHIR.Create(rig.Subscription("someone-else", "Encounter?status=finished", "fhir-events"))
	w.activateAll()
	return w
}

func (w *world) declare() {
	folder, err := manifests.Read("")
	rig.Must(w, err)
	w.set, err = folder.Parse(manifests.NoSecrets, nil)
	rig.Must(w, err)
	shipped := rig.ProjectFile(w, "manifests/base/declarations/bp.yaml")
	changed, err := view.Compile("bp", []byte(shipped+"      - {name: status, path: status}\n"))
	rig.Must(w, err)
	w.definitions = [][]*view.View{w.set.Views, {changed}}
}

// connect empties the database of the last schedule, and makes the view.
func (w *world) connect(url string) {
	rig.SQL(w, url, `DROP SCHEMA IF EXISTS operator CASCADE; DROP TABLE IF EXISTS bp`)
	var err error
	w.db, err = postgres.Open(postgres.Login{URL: input.NewSecret(url)}, "public", 4)
	rig.Must(w, err)
	w.Cleanup(w.db.Close)
	w.conn, err = pgx.Connect(w.Context(), url)
	rig.Must(w, err)
	w.Cleanup(func() { _ = w.conn.Close(w.Context()) })
	registry := mirror.Registry{Catalog: postgres.Catalog{DB: w.db}}
	_, err = registry.Sync(w.Context(), mirror.Declared{Views: w.set.Views})
	rig.Must(w, err)
}

func (w *world) clock() time.Time { return w.now }

func (w *world) chance(percent int) bool { return w.IntN(100) < percent }

func pick[T any](w *world, items ...T) T { return items[w.IntN(len(items))] }

func (w *world) activateAll() {
	for ; len(w.activations) > 0; w.activations = w.activations[1:] {
		w.activations[0]()
	}
}

func (w *world) rows(sql string) []string {
	rows, _ := w.conn.Query(w.Context(), sql)
	texts, err := pgx.CollectRows(rows, pgx.RowTo[string])
	rig.Must(w, err)
	return texts
}

func (w *world) play() {
	for range 15 {
		w.writeObservation()
	}
	for range 40 {
		w.act()
	}
	w.calm = true
	w.activateAll()
	w.now = w.now.Add(time.Second)
	w.mendDamage()
	w.now = w.now.Add(time.Second)
	o := w.newOperator()
	if run := o.reconcile(); run.Error != "" || len(run.Problems) > 0 {
		w.Fatalf("once the faults had stopped: %+v", run)
	}
	// An unreadable resource that was then expunged, or restored, may be reported until a verify.
	if run := o.sweep(mirror.SweepRequest{Rebuild: true}); run.Error != "" || len(run.Problems) > 0 && !w.rough {
		w.Fatalf("once the faults had stopped: %+v", run)
	}
	w.activateAll()
	if !w.FHIR.AsDeclared() {
		w.Errorf("the Subscriptions are not as declared: %v", w.FHIR.Search("Subscription?"))
	}
	if version := w.FHIR.OK("GET", "Subscription/"+w.bystander, "").Get("meta.versionId").Str; version != "2" {
		w.Errorf("an undeclared Subscription is at version %s", version)
	}
	w.checkPlans(o.renew())
	if w.rough {
		if run := o.verify(); run.Error != "" || len(run.Problems) > 0 {
			w.Fatalf("once the faults had stopped: %+v", run)
		}
	} else {
		w.seen.withoutVerify.Add(1)
	}
	w.checkView()
}

func (w *world) mendDamage() {
	for n := range observations {
		if w.FHIR.Do("GET", "Observation/o"+strconv.Itoa(n), "").Status == 500 {
			w.FHIR.Put(w.observation(n))
		}
	}
}

func (w *world) countSettled() int {
	return len(w.rows(`SELECT resource_id FROM bp WHERE patient_id = 'settled'`))
}

// checkSettled holds after every swap. On a rough schedule, an expunge may hide from the count a row that a first load
// has skipped. A swap then loses nothing that the old table had, and the rest is left to verify.
func (w *world) checkSettled(before int) {
	want := settled
	if w.rough {
		want = before
	}
	if got := w.countSettled(); got < want {
		w.Errorf("a table with %d of the %d resources at rest was swapped in", got, want)
	}
}

func (w *world) checkPlans(run report.Run) {
	counts := w.FHIR.DueEventCounts()
	for _, plan := range w.FHIR.Search("CarePlan?status=active") {
		id := plan.Get("id").Str
		isAboutPlan := func(p report.Problem) bool { return p.Subject.Name == "CarePlan/"+id }
		reported := slices.ContainsFunc(run.Problems, isAboutPlan)
		if counts[id] > 1 || counts[id] == 0 && !reported {
			w.Errorf("CarePlan/%s has %d Subscriptions: %+v", id, counts[id], run)
		}
	}
}

func (w *world) checkView() {
	keptOut := append(slices.Clone(w.erased), "withheld")
	want := slices.DeleteFunc(w.FHIR.BPRows(), func(row string) bool {
		return slices.ContainsFunc(keptOut, func(patient string) bool { return strings.Contains(row, "|"+patient+"|") })
	})
	const line = `concat_ws('|', resource_id, version, patient_id, systolic, diastolic)`
	got := w.rows(`SELECT ` + line + ` FROM (` + rig.BPQuery + `) bp`)
	if diff := cmp.Diff(fmt.Sprint(want), fmt.Sprint(got)); diff != "" {
		w.Errorf("the view differs from the server (-server +view):\n%s", diff)
	}
}

// checkStore holds after every write.
func (w *world) checkStore() {
	rows, _ := w.conn.Query(w.Context(), `
		SELECT resource_id, version, coalesce(patient_id, ''),
			(SELECT id::text FROM operator.views WHERE state = 'live')
		FROM bp_projection`)
	var id, patient, definition string
	var version int64
	_, err := pgx.ForEachRow(rows, []any{&id, &version, &patient, &definition}, func() error {
		if slices.Contains(w.erased, patient) {
			w.Errorf("Observation/%s of the erased %s is back", id, patient)
		}
		key := definition + " " + id
		if !w.rough && version < w.highest[key] {
			w.Errorf("Observation/%s went back from version %d to %d", id, w.highest[key], version)
		}
		w.highest[key] = version
		return nil
	})
	rig.Must(w, err)
}
