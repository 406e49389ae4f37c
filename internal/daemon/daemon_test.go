package daemon

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/deliveries"
	"github.com/fhiroperator/fhir-operator/internal/jobs"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/reconcile"
	"github.com/fhiroperator/fhir-operator/subscriptions"
	"github.com/fhiroperator/fhir-operator/sweeper"
)

// database keeps what is deployed in memory, and gives every lease to whoever asks.
type database struct {
	mu          sync.Mutex
	deployments []manifests.Deployment
	standby     bool
}

func (d *database) with(use func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	use()
}

func (d *database) Deployments(context.Context) (all []manifests.Deployment, _ error) {
	d.with(func() { all = slices.Clone(d.deployments) })
	return all, nil
}

func (d *database) Record(_ context.Context, deployment manifests.Deployment, _ []subscriptions.Declared) error {
	d.with(func() { d.deployments = []manifests.Deployment{deployment} })
	return nil
}

func (d *database) Lease(
	_ context.Context,
	h sweeper.Holder,
	keys []string,
	_ time.Duration,
) (map[string]int64, error) {
	d.with(func() { d.standby = h.Standby })
	held := map[string]int64{}
	for _, key := range keys {
		held[key] = 0
	}
	return held, nil
}

func (*database) Ask(context.Context, []string) error                 { return nil }
func (*database) Release(context.Context, string) error               { return nil }
func (*database) RecordRun(context.Context, string, report.Run) error { return nil }
func (*database) Jobs(context.Context) (map[string]report.Job, error) { return nil, nil }

// replica is a Daemon that is running.
type replica struct {
	*Daemon
	t     *testing.T
	logs  *observer.ObservedLogs
	stop  context.CancelFunc
	ended chan error
}

func start(t *testing.T, server *rig.InMemory, db *database, dir string) replica {
	watcher, err := manifests.Watch(t.Context(), manifests.Source{Dir: dir, Store: db, Secrets: manifests.NoSecrets})
	rig.Must(t, err)
	nightly, err := sweeper.ParseSchedule("0 2 * * *", time.UTC)
	rig.Must(t, err)
	core, logs := observer.New(zap.InfoLevel)
	client := server.Client()
	d := &Daemon{
		Jobs: &jobs.Runner{
			Settings: jobs.Settings{Interval: time.Hour, RenewSchedule: nightly, VerifySchedule: nightly},
			FHIR:     client, Criteria: &reconcile.Watch{FHIR: client},
			Tracker:    &deliveries.Tracker{FHIR: client},
			Reconciler: &reconcile.Reconciler{FHIR: client, Deadline: time.Minute},
			Renewer:    &duevents.Renewer{FHIR: client, Now: time.Now, LastTick: nightly.Last},
		},
		Manifests: watcher, Leases: db, Deployed: &Deployed{Store: db, Actor: "pod"},
		HasOtherSettings: func(deployed map[string]string) bool { return len(deployed) > 0 },
		AdminAddress:     "127.0.0.1:0", Log: zap.New(core),
	}
	ctx, stop := context.WithCancel(t.Context())
	r := replica{d, t, logs, stop, make(chan error, 1)}
	go func() { r.ended <- d.Run(ctx) }()
	rig.Eventually(t, "it has started", func() bool { return logs.FilterMessage("started").Len() > 0 })
	return r
}

// pollTwice does at once what the replica does every two seconds.
func (r replica) pollTwice() {
	r.reload(r.t.Context())
	r.reload(r.t.Context())
	r.recordDeployed(r.t.Context())
}

func (r replica) admin() rig.FHIR {
	address := r.logs.FilterMessage("listening").All()[0].ContextMap()["address"]
	return rig.FHIR{T: r.t, URL: "http://" + address.(string)}
}

func (r replica) terminate() {
	r.stop()
	rig.Must(r.t, <-r.ended)
}

func manifest(queue string) string {
	return "subscriptions: [{name: a, tag: a, criteria: 'Task?', queue: " + queue + "}]"
}

func awaitQueue(t *testing.T, server *rig.InMemory, queue string) {
	t.Helper()
	rig.Eventually(t, "it delivers to "+queue, func() bool {
		copies := server.FHIR.Search("Subscription?_tag=a&status=active")
		return len(copies) == 1 && strings.HasSuffix(copies[0].Get("channel.endpoint").Str, queue)
	})
}

func TestAReplicaRecordsAndFollowsItsFolderAndOutlastsABadOne(t *testing.T) {
	server, db := rig.NewInMemory(t), new(database)
	dir := rig.Folder(t, "s.yaml", manifest("first"))
	write := func(text string) { rig.Must(t, os.WriteFile(filepath.Join(dir, "s.yaml"), []byte(text), 0o600)) }
	expectRecord := func(queue string, standby bool) {
		t.Helper()
		db.with(func() {
			if record := db.deployments[0]; !strings.Contains(record.Files[0].Text, queue) || db.standby != standby {
				t.Errorf("the record is %+v, and standby is %v", record, db.standby)
			}
		})
	}
	r := start(t, server, db, dir)
	awaitQueue(t, server, "first")
	expectRecord("first", false)

	write(manifest("second"))
	r.pollTwice()
	awaitQueue(t, server, "second") // The next pass is an hour away, so the change has woken it.
	write("subscriptions: [")
	r.pollTwice()
	if got := r.admin().OK("GET", "status", "").Get("problems.0.kind").Str; got != "bad-manifest" {
		t.Errorf("the first problem is %q", got)
	}
	r.terminate()

	server.FHIR.OK("DELETE", "Subscription/"+server.FHIR.Search("Subscription?")[0].Get("id").Str, "")
	r = start(t, server, db, dir)
	awaitQueue(t, server, "second")
	expectRecord("second", true)
	r.terminate()
}

func TestAReplicaWithoutAFolderEndsWhenTheDeploymentsSettingsChange(t *testing.T) {
	server := rig.NewInMemory(t)
	files := manifests.Folder{{Name: "s.yaml", Text: manifest("first")}}
	db := &database{deployments: []manifests.Deployment{{Chosen: true, Files: files}}}
	r := start(t, server, db, "")
	awaitQueue(t, server, "first")
	db.with(func() { db.deployments[0].Settings = map[string]string{"renew.window": "1d"} })
	r.pollTwice()
	if err := <-r.ended; !errors.Is(err, errOtherSettings) {
		t.Errorf("it ended with %v", err)
	}
}

func TestAnAddressThatIsTakenNamesItsSetting(t *testing.T) {
	r := start(t, rig.NewInMemory(t), new(database), rig.Folder(t, "s.yaml", manifest("first")))
	_, err := r.listen("intake.listen", strings.TrimPrefix(r.admin().URL, "http://"), nil)
	if err == nil || !strings.HasPrefix(err.Error(), "intake.listen: ") {
		t.Errorf("got %v", err)
	}
	r.terminate()
}
