package jobs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"

	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/deliveries"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/queues"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/reconcile"
	"github.com/fhiroperator/fhir-operator/subscriptions"
	"github.com/fhiroperator/fhir-operator/sweeper"
)

// database keeps pauses and records in memory.
type database struct {
	pauses report.Pauses
	jobs   map[string]report.Job
	asked  []string
}

func (d *database) Pauses(context.Context) (report.Pauses, error) { return d.pauses, nil }
func (d *database) Jobs(context.Context) (map[string]report.Job, error) {
	return maps.Clone(d.jobs), nil
}
func (*database) CountedViews(context.Context) ([]report.View, error)        { return nil, nil }
func (*database) RecentChanges(context.Context, int) ([]report.Audit, error) { return nil, nil }
func (*database) History(context.Context, int) ([]report.Point, error)       { return nil, nil }

func (*database) Spells(context.Context, time.Duration, int) ([]report.Spell, error) { return nil, nil }

func (d *database) Ask(_ context.Context, keys []string) error {
	d.asked = append(d.asked, keys...)
	return nil
}

func (d *database) RecordRun(_ context.Context, key string, run report.Run) error {
	d.jobs[key] = report.Job{Last: run, LastSuccess: run.Started}
	return nil
}

// world runs on synctest's clock.
type world struct {
	*testing.T
	server   *rig.InMemory
	database *database
	runner   *Runner
	set      manifests.Set
}

func inWorld(t *testing.T, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, server: rig.NewInMemory(t), database: &database{jobs: map[string]report.Job{}}}
		nightly, err := sweeper.ParseSchedule("0 2 * * *", time.UTC)
		rig.Must(t, err)
		client := w.server.Client()
		w.runner = &Runner{
			Settings: Settings{
				Interval: 5 * time.Minute, Recheck: 20 * time.Second, ActivationDeadline: time.Minute,
				RequestTimeout: 30 * time.Second, RenewSchedule: nightly, VerifySchedule: nightly,
				HeartbeatEvery: 30 * time.Second, HeartbeatQueue: "operator-heartbeat",
			},
			FHIR: client, Log: zap.NewNop(), Records: w.database,
			Pauses:     sweeper.NewPauses(w.database, filepath.Join(t.TempDir(), "pauses.json")),
			Reconciler: &reconcile.Reconciler{FHIR: client, Deadline: time.Minute},
			Criteria:   &reconcile.Watch{FHIR: client},
			Renewer: &duevents.Renewer{
				FHIR:     client,
				Now:      time.Now,
				LastTick: nightly.Last,
				Window:   30 * 24 * time.Hour,
				Queue:    "fhir-events",
				Names: duevents.ParameterNames{
					ChannelType: "channelType",
					Endpoint:    "endpoint",
					Payload:     "payload",
					End:         "end",
				},
			},
		}
		w.runner.Tracker = &deliveries.Tracker{FHIR: client, Renewer: w.runner.Renewer}
		w.set, err = manifests.Source{Secrets: manifests.NoSecrets}.Load(t.Context())
		rig.Must(t, err)
		test(w)
		time.Sleep(time.Minute) // Activations that are under way end.
	})
}

func (w *world) equal(got, want any) {
	w.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		w.Errorf("(-want +got)\n%s", diff)
	}
}

func (w *world) reconcile(names ...string) report.Run {
	order := Order{Manifests: w.set, By: Person, Command: Command{Only: names}}
	return w.runner.RunNow(w.Context(), report.JobReconcile, order)
}

func (w *world) recorded() string {
	return strings.Join(slices.Sorted(maps.Keys(w.database.jobs)), " ")
}

func brief(problems []report.Problem) string {
	var parts []string
	for _, p := range problems {
		parts = append(parts, fmt.Sprint(p.Kind, " ", p.Subject))
	}
	return strings.Join(parts, ", ")
}

func TestEachJobHasOneEntry(t *testing.T) {
	inWorld(t, func(w *world) {
		describe := func() (names, times []string) {
			for _, job := range w.runner.All() {
				names = append(names, job.Name)
				times = append(times, fmt.Sprint(w.runner.Key(job), " ", job.Every, " ", job.Overdue))
			}
			return names, times
		}
		names, _ := describe()
		w.equal(names, []string{report.JobReconcile, report.JobRenew, report.JobCriteria, "heartbeat", "deliveries"})

		w.runner.Mirror, w.runner.Account = &mirror.Mirror{}, &queues.Account{}
		w.runner.Settings.Owner = "projo"
		w.runner.Settings.Retention = time.Hour
		names, times := describe()
		w.equal(names, report.Jobs())
		w.equal(times, []string{
			"reconcile/projo 20s 17m0s",
			"renew 5m0s 3h0m0s",
			"sweep 5m0s 15m0s",
			"verify 0s 49h0m0s",
			"indexes 1m0s 6h15m0s",
			"queues 1m0s 15m0s",
			"criteria 20s 15m30s",
			"heartbeat 30s 18m0s",
			"deliveries/projo 30s 15m30s",
			"retention 24h0m0s 72h0m0s",
		})
	})
}

func TestOnlyAWholeRunOfTheDeployedManifestsIsRecorded(t *testing.T) {
	inWorld(t, func(w *world) {
		w.equal(len(w.reconcile("cr-events").Changes), 1)
		w.equal(w.reconcile("unknown").Error != "", true)
		w.set.Trial = true
		w.equal(len(w.reconcile().Changes), 3)
		w.equal([]any{w.recorded(), w.database.asked}, []any{"", []string{"reconcile", "reconcile"}})
		w.set.Trial = false
		w.reconcile()
		w.equal(w.recorded(), "reconcile")
	})
}

func TestAPauseOrAnUnknownDeploymentHoldsBackAllButADryRun(t *testing.T) {
	inWorld(t, func(w *world) {
		w.database.pauses = report.Pauses{report.JobReconcile: {Name: report.JobReconcile, Since: time.Now()}}
		w.equal(brief(w.reconcile().Problems), "paused reconcile")
		w.database.pauses = nil
		w.set.Unknown = errors.New("down")
		w.equal(strings.HasPrefix(w.reconcile().Error, "nothing is written"), true)
		_, err := Views(w.set)
		w.equal(errors.Is(err, w.set.Unknown), true)

		preview := w.runner.RunNow(w.Context(), report.JobReconcile, Order{Manifests: w.set, DryRun: true})
		w.equal([]any{len(preview.Changes), len(w.server.FHIR.Search("Subscription?")), w.recorded()}, []any{4, 0, ""})
	})
}

func TestOnlyTheServiceGoesByTheSettingThatSubscribes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.runner.Settings.Subscribe = true
		w.server.FHIR.Put(rig.CarePlan("c", "active"))
		wouldSubscribe := func(by Caller, flags RenewFlags) bool {
			order := Order{DryRun: true, By: by, Command: Command{Renew: flags}}
			run := w.runner.Named(report.JobRenew).Run(w.Context(), order)
			return len(run.Changes) > 0
		}
		w.equal(wouldSubscribe(Service, RenewFlags{}), false)
		w.equal(wouldSubscribe(Person, RenewFlags{Subscribe: true}), true)
		time.Sleep(planQuietFor)
		w.equal(wouldSubscribe(Service, RenewFlags{}), true)
		w.equal(wouldSubscribe(Person, RenewFlags{}), false)
	})
}

func TestTheOperatorsOwnQueueGetsItsSubscriptions(t *testing.T) {
	inWorld(t, func(w *world) {
		w.set.Intake = "hints"
		w.equal(w.reconcile("hints-observation").Subscriptions[0].Queue, "hints")
		w.equal(w.runner.Topology(w.set).Mains, append(slices.Clone(w.set.Queues), "hints"))
		w.equal(len(w.runner.Diff(w.Context(), w.set).Others.Subscriptions), 0)
	})
}

func TestADiffSaysWhatItsManifestsWouldAbandon(t *testing.T) {
	inWorld(t, func(w *world) {
		id := w.reconcile().Subscriptions[0].ID
		w.set.Origin = manifests.FromFolder
		w.set.InForce = []manifests.Deployment{{}}
		w.set.Elsewhere, w.set.Subscriptions = w.set.Subscriptions[:1], w.set.Subscriptions[1:]
		w.equal(brief(w.runner.Status(w.Context(), w.set).Problems), "")
		w.equal(brief(w.runner.Diff(w.Context(), w.set).Problems), "abandoned Subscription/"+id)
		w.runner.Settings.Owner = "projo" // It is the sidecar's, and so not theirs to replace.
		w.equal(brief(w.runner.Diff(w.Context(), w.set).Problems), "")
	})
}

func TestStatusAsksTheServerAndSeesEachOwner(t *testing.T) {
	inWorld(t, func(w *world) {
		gone := w.reconcile().Subscriptions[0]
		w.server.FHIR.OK("DELETE", "Subscription/"+gone.ID, "")
		w.equal(brief(w.runner.Status(w.Context(), w.set).Problems), "missing cr-events")
		w.reconcile()
		w.set.InForce = []manifests.Deployment{{Owner: "new"}, {Owner: "projo"}, {Owner: "sidecar"}}
		w.database.jobs["reconcile/projo"] = report.Job{LastSuccess: time.Now().Add(-time.Hour)}
		w.database.jobs["reconcile/sidecar"] = report.Job{LastSuccess: time.Now()}
		w.equal(brief(w.runner.Status(w.Context(), w.set).Problems), "overdue reconcile")
	})
}

func TestStatusTellsOfADeploymentThatHoldsNoJob(t *testing.T) {
	inWorld(t, func(w *world) {
		w.reconcile()
		w.set.InForce = []manifests.Deployment{{Owner: "projo", Absent: time.Second}, {Owner: "sidecar"}}
		w.equal(brief(w.runner.Status(w.Context(), w.set).Problems), "")
		w.set.InForce[1].Absent = time.Minute
		w.equal(brief(w.runner.Status(w.Context(), w.set).Problems), "failing operator run --owner sidecar")
	})
}

func TestStatusHasWhatOnlyTheServiceSees(t *testing.T) {
	inWorld(t, func(w *world) {
		w.reconcile()
		w.equal(slices.Contains(w.runner.Status(w.Context(), w.set).Unchecked, noQueues), true)
		w.set.InForce = []manifests.Deployment{{Owner: "projo", Running: true}, {Owner: "sidecar"}}
		w.database.jobs["reconcile/projo"] = report.Job{Last: report.Run{Error: "401"}}
		stalled := report.Start(report.JobQueues, false)
		stalled.Flag(report.Stalled.About(report.OfQueue("cr-events"), ""))
		w.database.jobs[report.JobQueues] = report.Job{Last: stalled}
		s := w.runner.Status(w.Context(), w.set)
		w.equal(brief(s.Problems), "stalled queue cr-events, failing reconcile")
		w.equal(slices.Contains(s.Unchecked, noQueues), false)
	})
}

func TestWhatASetMayDoToViewsAndSayOfSubscriptions(t *testing.T) {
	running := []manifests.Deployment{{Running: true}}
	type provenance = manifests.Provenance
	for name, c := range map[string]struct {
		set   manifests.Set
		owner string
		views mirror.Declared
		reach reconcile.Reach
	}{
		"a folder":    {},
		"one owner's": {owner: "a", reach: reconcile.OnlyAPart},
		"one of all owners'": {
			owner: "a",
			set:   manifests.Set{Provenance: provenance{InForce: []manifests.Deployment{{}}}},
		},
		"the defaults": {
			set:   manifests.Set{Default: true, Provenance: provenance{Origin: manifests.FromDefaults}},
			views: mirror.Declared{Origin: mirror.Defaults}, reach: reconcile.OnlyDefaults,
		},
		"a trial": {
			set: manifests.Set{
				Provenance: provenance{Trial: true, InForce: running, Elsewhere: []subscriptions.Declared{{}}},
			},
			views: mirror.Declared{Origin: mirror.Trial, BesideService: true},
		},
	} {
		views, err := Views(c.set)
		req := (&Runner{Settings: Settings{Owner: c.owner}}).WatchRequest(c.set)
		if err != nil || !cmp.Equal(views, c.views) || req.Reach != c.reach ||
			len(req.Declared) != len(c.set.Elsewhere) {
			t.Errorf("%s: %+v, %+v, %v", name, views, req, err)
		}
	}
}

func (*database) Prune(context.Context, time.Duration) (int, error) { return 0, nil }

func TestStatusTriesFewCriteriaAndSaysWhichItHasNot(t *testing.T) {
	inWorld(t, func(w *world) {
		foreign := func(id, criteria string) {
			w.server.FHIR.Put(rig.Edit(rig.Subscription("", criteria, "theirs"), "id", id, "status", "active"))
		}
		status := func() (unchecked []string, isBad bool) {
			w.runner.Criteria = &reconcile.Watch{FHIR: w.runner.FHIR}
			s := w.runner.Status(w.Context(), w.set)
			isOther := func(what string) bool { return !strings.Contains(what, "criteria") }
			return slices.DeleteFunc(s.Unchecked, isOther), report.Run{Problems: s.Problems}.Found(report.BadCriteria)
		}
		w.equal(w.runner.RunNow(w.Context(), report.JobReconcile, Order{Manifests: w.set}).Error, "")
		foreign("old", "Goal?status=active")
		time.Sleep(time.Hour)
		for i := range 499 {
			foreign(fmt.Sprint("good", i), fmt.Sprint("Goal?subject=Patient/", i))
		}
		w.server.StandIn.TakeRequests()
		unchecked, isBad := status()
		w.equal(unchecked, []string{"the criteria of 496 Subscriptions: run operator doctor"})
		w.equal(isBad, false)
		if requests := w.server.StandIn.TakeRequests(); len(requests) >= 30 {
			w.Errorf("%d requests: %v", len(requests), requests)
		}

		// It is found although 499 are newer, since none has its shape.
		bad := rig.Edit(rig.Subscription("", "Goal?subject.identifer=x", "theirs"), "id", "bad", "status", "active")
		w.server.Server.Load("Subscription", "bad", bad, time.Now().Add(-time.Minute))
		unchecked, isBad = status()
		w.equal([]any{len(unchecked), isBad}, []any{0, true})

		w.server.FHIR.OK("DELETE", "Subscription/bad", "")
		time.Sleep(time.Hour)
		w.runner.Criteria = &reconcile.Watch{FHIR: w.runner.FHIR}
		byService := w.runner.Named(report.JobCriteria).Run(w.Context(), Order{Manifests: w.set, DryRun: true})
		rig.Must(w, w.database.RecordRun(w.Context(), report.JobCriteria, byService))
		unchecked, isBad = status()
		w.equal([]any{len(unchecked), isBad}, []any{0, false})
		foreign("since", "Goal?subject.nme=x")
		unchecked, isBad = status()
		w.equal([]any{len(unchecked), isBad}, []any{0, true})
	})
}
