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
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/dev/stack"
	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/manifests"
)

var (
	schedules = flag.Int("schedules", 200, "how many schedules to run")
	firstSeed = flag.Int("seed", 1, "the first schedule's seed")
)

const (
	overlap = 5 * time.Minute
	// workers is above the number of cores, since a schedule spends some of its time waiting for activations.
	workers = 6
)

func TestSchedules(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs PostgreSQL")
	}
	cluster, err := stack.StartPostgres(false)
	t.Cleanup(cluster.Close)
	rig.Must(t, err)
	folder, _ := manifests.Read("")
	set, err := folder.Parse(manifests.NoSecrets)
	rig.Must(t, err)
	var next atomic.Int64
	rig.Parallel(workers, workers, func(int) {
		url := rig.NewDatabase(t, cluster)
		db, err := postgres.Open(input.NewSecret(url), "public", 2)
		rig.Must(t, err)
		defer db.Close()
		conn, err := pgx.Connect(t.Context(), url)
		rig.Must(t, err)
		defer conn.Close(t.Context())
		_, err = (&mirror.Registry{Catalog: postgres.Catalog{DB: db}}).Sync(t.Context(), set.Views, false)
		rig.Must(t, err)
		for n := next.Add(1) - 1; n < int64(*schedules) && !t.Failed(); n = next.Add(1) - 1 {
			seed := uint64(*firstSeed) + uint64(n)
			t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
				defer func() {
					if t.Failed() {
						t.Logf("to replay: go test ./dev/sim -schedules 1 -seed %d", seed)
					}
				}()
				newWorld(t, seed, set, db, conn).play()
			})
		}
	})
}

// world is one schedule.
type world struct {
	*testing.T
	*rig.InMemory
	*rand.Rand
	set  manifests.Set
	db   *postgres.DB
	conn *pgx.Conn

	now         time.Time
	activations []func()
	operators   []*operator
	hints       []projection.Hint
	// rough allows the changes that only verify can find. Without them, a sweep alone must put everything right.
	rough bool
	calm  bool
	depth int
	// erased holds the Patients that have been erased, and highest the highest version yet stored of each resource.
	erased     []string
	highest    map[string]int64
	bystander  string
	lateWrites int
}

func newWorld(t *testing.T, seed uint64, set manifests.Set, db *postgres.DB, conn *pgx.Conn) *world {
	w := &world{T: t, InMemory: rig.NewInMemory(t), Rand: rand.New(rand.NewPCG(seed, 0)), set: set, db: db, conn: conn,
		now: time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC), rough: seed%2 == 0, highest: map[string]int64{}}
	w.Server.Now, w.StandIn.Now = w.clock, w.clock
	w.Server.After = func(_ time.Duration, activate func()) { w.activations = append(w.activations, activate) }
	_, err := conn.Exec(t.Context(), `DELETE FROM bp; DELETE FROM operator.versions_1; DELETE FROM operator.erased; DELETE FROM operator.claims;
		UPDATE operator.views SET checkpoint = NULL, loaded_until = NULL, loaded = false`)
	rig.Must(t, err)
	for range 3 {
		w.operators = append(w.operators, w.newOperator())
	}
	w.bystander = w.FHIR.Create(rig.Subscription("someone-else", "Encounter?status=finished", "fhir-events"))
	w.activateAll()
	return w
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
	o := w.newOperator()
	for _, run := range []report.Run{o.reconcile(), o.sweep()} {
		if run.Error != "" || len(run.Problems) > 0 {
			w.Fatalf("once the faults had stopped: %+v", run)
		}
	}
	if w.activateAll(); !w.FHIR.AsDeclared() {
		w.Errorf("the Subscriptions are not as declared: %v", w.FHIR.Search("Subscription?"))
	}
	if version := w.FHIR.OK("GET", "Subscription/"+w.bystander, "").Get("meta.versionId").Str; version != "2" {
		w.Errorf("an undeclared Subscription is at version %s", version)
	}
	w.checkPlans(o.renewer.RunOnce(w.Context(), duevents.Request{Subscribe: true}))
	if w.rough {
		if run := o.verify(); run.Error != "" {
			w.Fatal(run.Error)
		}
	}
	w.checkView()
}

func (w *world) checkPlans(run report.Run) {
	counts := w.FHIR.DueEventCounts()
	for _, plan := range w.FHIR.Search("CarePlan?status=active") {
		id := plan.Get("id").Str
		reported := slices.ContainsFunc(run.Problems, func(p report.Problem) bool { return p.Subject == "CarePlan/"+id })
		if counts[id] > 1 || counts[id] == 0 && !reported {
			w.Errorf("CarePlan/%s has %d Subscriptions: %+v", id, counts[id], run)
		}
	}
}

func (w *world) checkView() {
	want := slices.DeleteFunc(w.FHIR.BPRows(), func(row string) bool {
		return slices.ContainsFunc(w.erased, func(patient string) bool { return strings.Contains(row, "|"+patient+"|") })
	})
	got := w.rows(`SELECT concat_ws('|', resource_id, version, patient_id, systolic, diastolic) FROM (` + rig.BPQuery + `) bp`)
	if diff := cmp.Diff(fmt.Sprint(want), fmt.Sprint(got)); diff != "" {
		w.Errorf("the view differs from the server (-server +view):\n%s", diff)
	}
}

// checkStore holds after every write.
func (w *world) checkStore() {
	rows, _ := w.conn.Query(w.Context(), `SELECT resource_id, version, coalesce(patient_id, '') FROM bp_projection`)
	var id, patient string
	var version int64
	_, err := pgx.ForEachRow(rows, []any{&id, &version, &patient}, func() error {
		if slices.Contains(w.erased, patient) {
			w.Errorf("Observation/%s of the erased %s is back", id, patient)
		}
		if !w.rough && version < w.highest[id] {
			w.Errorf("Observation/%s went back from version %d to %d", id, w.highest[id], version)
		}
		w.highest[id] = version
		return nil
	})
	rig.Must(w, err)
}
