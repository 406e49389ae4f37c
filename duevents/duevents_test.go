package duevents_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/sweeper"
)

const day = 24 * time.Hour

// world runs on synctest's clock, which starts at midnight on 1 January 2000.
type world struct {
	*testing.T
	*rig.InMemory
	renewer *duevents.Renewer
}

// claims grants every claim. The real ones are tested with PostgreSQL, in dev/e2e and dev/sim.
type claims struct{}

func (claims) Claim(context.Context, string, time.Duration) (bool, error) { return true, nil }
func (claims) Settle(context.Context, []string) error                     { return nil }
func (claims) Unclaim(context.Context, string) error                      { return nil }

func inWorld(t *testing.T, switches firearrow.Switches, plans int, test func(w world)) {
	synctest.Test(t, func(t *testing.T) {
		w := world{T: t, InMemory: rig.NewInMemory(t)}
		w.StandIn.Switch(switches)
		berlin, _ := time.LoadLocation("Europe/Berlin")
		schedule, _ := sweeper.ParseSchedule("0 2 * * *", berlin)
		w.renewer = &duevents.Renewer{
			FHIR:     w.Client(),
			Claims:   claims{},
			Now:      time.Now,
			LastTick: schedule.Last,
			Window:   30 * day,
			Queue:    "fhir-events",
			Deadline: time.Minute,
			Names: duevents.ParameterNames{
				ChannelType: "channelType",
				Endpoint:    "endpoint",
				Payload:     "payload",
				End:         "end",
			},
		}
		for i := range plans {
			w.FHIR.Put(rig.CarePlan(strconv.Itoa(i+1), "active"))
		}
		w.FHIR.Put(rig.CarePlan("done", "completed"))
		test(w)
		time.Sleep(time.Minute) // Activations that are under way end.
	})
}

// pass returns the run, and describes its writes and problems.
func (w world) pass(req duevents.Request) (report.Run, string) {
	time.Sleep(time.Second)
	w.StandIn.TakeRequests()
	run := w.renewer.RunOnce(w.Context(), req)
	counts := map[string]int{}
	for _, r := range w.StandIn.TakeRequests() {
		if _, operation, _ := strings.Cut(r.Path, "$"); r.Method != "GET" {
			counts[strings.TrimSuffix(operation, "-due-events")+strings.TrimPrefix(r.Method, "POST")]++
		}
	}
	for _, p := range run.Problems {
		counts["!"+string(p.Kind)]++
	}
	if run.Error != "" {
		counts["error"]++
	}
	return run, strings.Trim(fmt.Sprint(counts)[len("map"):], "[]")
}

func (w world) expect(req duevents.Request, want string) report.Run {
	w.Helper()
	run, got := w.pass(req)
	if got != want {
		w.Fatalf("got %q, want %q: %+v", got, want, run)
	}
	return run
}

var renew, subscribe = duevents.Request{}, duevents.Request{Subscribe: true}

func TestDowntime(t *testing.T) {
	for _, expiryDeletes := range []bool{false, true} {
		for _, missing := range []string{"", "ignore", "forbid", "create"} {
			inWorld(t, firearrow.Switches{ExpiryDeletes: expiryDeletes, RenewMissing: missing}, 12, func(w world) {
				w.expect(renew, "!uncovered:12")
				w.expect(subscribe, "subscribe:12")
				w.expect(subscribe, "")
				time.Sleep(3 * day)
				w.expect(renew, "renew:12")
				w.expect(renew, "")
				time.Sleep(40 * day)
				w.StandIn.Expire()
				switch {
				case !expiryDeletes:
					w.expect(renew, "!uncovered:12")
					w.expect(subscribe, "subscribe:12")
				case missing == "create":
					w.expect(renew, "renew:12")
				default:
					w.expect(renew, "!uncovered:12 renew:12")
					w.expect(subscribe, "subscribe:12")
				}
				run := w.expect(subscribe, "")
				if run.Coverage.Covered != 12 || len(w.FHIR.Search("Subscription?status=active")) != 12 {
					w.Errorf("%+v", run.Coverage)
				}
			})
		}
	}
}

func TestOnceADayAlsoWhenTheClocksChange(t *testing.T) {
	for _, start := range []string{"2000-03-24T12:00:00Z", "2000-10-27T12:00:00Z"} {
		inWorld(t, firearrow.Switches{}, 1, func(w world) {
			at, _ := time.Parse(time.RFC3339, start)
			time.Sleep(time.Until(at))
			w.expect(subscribe, "subscribe:1")
			var days []int
			for range 4 * 24 * 4 {
				time.Sleep(15 * time.Minute)
				if _, writes := w.pass(renew); writes != "" {
					days = append(days, time.Now().UTC().Day()-at.Day())
				}
			}
			if !slices.Equal(days, []int{1, 2, 3, 4}) {
				w.Errorf("from %s, renewed on days %v", start, days)
			}
		})
	}
}

func TestAWrongParameterNameIsNeverASilentSuccess(t *testing.T) {
	const advice = "set renew.parameters.end to one of until"
	for _, published := range []bool{true, false} {
		inWorld(t, firearrow.Switches{EndName: "until", NoDefinitions: !published}, 1, func(w world) {
			w.FHIR.Put(rig.DueEvents("1", time.Now().Add(10*day)))
			if !published {
				w.expect(renew, "!not-held:1 renew:1")
			} else if run := w.expect(renew, "error:1"); !strings.Contains(run.Error, advice) {
				w.Error(run.Error)
			}
			w.renewer.Names.End = "until"
			w.expect(renew, "renew:1")
		})
	}
}

func TestAClampedWindowIsReportedAndRenewedInTime(t *testing.T) {
	inWorld(t, firearrow.Switches{Clamp: 8 * time.Hour}, 1, func(w world) {
		w.FHIR.Put(rig.DueEvents("1", time.Now().Add(4*time.Hour)))
		renewals := 0
		for range 48 {
			run, writes := w.pass(renew)
			renewals += strings.Count(writes, "renew")
			if run.Coverage.Uncovered > 0 || !run.Found(report.Clamped) {
				w.Fatalf("%+v", run)
			}
			time.Sleep(time.Hour)
		}
		if renewals > 16 {
			w.Errorf("%d renewals in two days", renewals)
		}
	})
}

func TestWhatIsNeverSubscribed(t *testing.T) {
	inWorld(t, firearrow.Switches{}, 2, func(w world) {
		w.FHIR.Put(rig.Edit(rig.DueEvents("1", time.Now().Add(day)), "status", "off"))
		w.FHIR.Put(rig.Edit(rig.DueEvents("2", time.Now().Add(day)), "channel.endpoint", "channel:other"))
		w.FHIR.Put(rig.DueEvents("done", time.Now().Add(day)))
		w.expect(subscribe, "!uncovered:2")

		w.FHIR.Put(rig.CarePlan("new", "active"))
		w.expect(duevents.Request{Subscribe: true, QuietFor: 10 * time.Minute}, "!uncovered:3")
		w.FHIR.Create(rig.Subscription("", "Task?status=ready", "fhir-events"))
		w.expect(subscribe, "!uncovered:3 !untraceable:1")
	})
}

func TestAStopOutlastsTheEnd(t *testing.T) {
	inWorld(t, firearrow.Switches{}, 1, func(w world) {
		w.FHIR.Put(rig.Edit(rig.DueEvents("1", time.Now().Add(day)), "status", "off"))
		time.Sleep(2 * day)
		w.expect(subscribe, "!uncovered:1")
		w.expect(duevents.Request{Subscribe: true, Force: true, Plans: []string{"1"}}, "subscribe:1")
	})
}

func TestOneThatIsActivePastItsEndIsRenewedAndNeverDoubled(t *testing.T) {
	inWorld(t, firearrow.Switches{}, 1, func(w world) {
		w.FHIR.Put(rig.Edit(rig.DueEvents("1", time.Now()), "end", "1999-12-01"))
		w.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 422, Contains: "$renew", Times: 1})
		w.expect(subscribe, "!not-held:1 renew:1")
		w.expect(subscribe, "renew:1")
	})
}

func TestAWindowShorterThanADayNeverLapses(t *testing.T) {
	inWorld(t, firearrow.Switches{}, 1, func(w world) {
		w.renewer.Window = 12 * time.Hour
		w.expect(subscribe, "subscribe:1")
		for range 48 {
			time.Sleep(time.Hour)
			w.StandIn.Expire()
			if run, _ := w.pass(renew); run.Coverage.Covered != 1 {
				w.Fatalf("%+v", run)
			}
		}
	})
}

func TestSubscriptionsThatCannotBeSeen(t *testing.T) {
	inWorld(t, firearrow.Switches{}, 3, func(w world) {
		w.expect(subscribe, "subscribe:3")
		w.StandIn.Switch(firearrow.Switches{HideDueEvents: true})
		time.Sleep(day)
		w.expect(subscribe, "!uncovered:3 renew:3")
		w.expect(subscribe, "!uncovered:3")
		w.FHIR.Put(rig.CarePlan("4", "active"))
		w.FHIR.Put(rig.CarePlan("5", "active"))
		w.expect(subscribe, "!uncovered:5 error:1 subscribe:1")
		w.expect(subscribe, "!claimed:1 !uncovered:4 renew:1")
	})
}

func TestALostReplyAndABadPlan(t *testing.T) {
	inWorld(t, firearrow.Switches{}, 3, func(w world) {
		w.StandIn.Inject(
			firearrow.Fault{Kind: firearrow.Status, Status: 422, Contains: "CarePlan/1/$"},
			firearrow.Fault{Kind: firearrow.LostReply, Contains: "CarePlan/2/$"},
		)
		w.expect(subscribe, "!uncovered:1 subscribe:3")
		w.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 422, Contains: "CarePlan/2/$"})
		time.Sleep(day)
		if run := w.expect(subscribe, "!not-held:1 renew:2 subscribe:1"); len(run.Changes) != 2 {
			w.Errorf("%+v", run.Changes)
		}
	})
}

func TestDedupeKeepsTheOneThatEndsLast(t *testing.T) {
	inWorld(t, firearrow.Switches{}, 1, func(w world) {
		for id, days := range map[string]int{"a": 31, "b": 33, "c": 32} {
			w.FHIR.Put(rig.Edit(rig.DueEvents("1", time.Now().AddDate(0, 0, days)), "id", id))
		}
		w.expect(renew, "!doubled:1")
		w.expect(duevents.Request{Dedupe: true, DryRun: true}, "!doubled:1")
		w.expect(duevents.Request{Dedupe: true}, "DELETE:2")
		w.FHIR.AwaitActive("b")
	})
}

func TestAServerWithoutTheOperations(t *testing.T) {
	inWorld(t, firearrow.Switches{NoOperations: true}, 5, func(w world) {
		w.expect(renew, "!unsupported:1")
		w.expect(subscribe, "!unsupported:1 subscribe:1")
	})
}

func TestAPlanThatIsDamagedOrEndsMeanwhileStopsNoOther(t *testing.T) {
	inWorld(t, firearrow.Switches{}, 4, func(w world) {
		w.expect(subscribe, "subscribe:4")
		time.Sleep(day)
		w.Server.Damage("CarePlan", "1")
		w.renewer.FHIR.Concurrency = 1
		end := func() { w.FHIR.Put(rig.CarePlan("4", "completed")) }
		w.StandIn.Inject(firearrow.Fault{Contains: "$renew", Times: 1, Then: end})
		if run := w.expect(renew, "!unreadable:1 renew:2"); run.Coverage.Active != 2 {
			w.Errorf("%+v", run.Coverage)
		}
		w.expect(duevents.Request{Plans: []string{"2"}}, "")
		w.expect(duevents.Request{Plans: []string{"1"}}, "error:1")
		w.expect(duevents.Request{Plans: []string{"4"}}, "error:1")
	})
}

func TestAListingThatIsNotWholeBlocksSubscribingUnlessItIsForced(t *testing.T) {
	inWorld(t, firearrow.Switches{HideTag: "hidden"}, 2, func(w world) {
		w.FHIR.Put(rig.Edit(rig.DueEvents("1", time.Now().Add(40*day)), "status", "active"))
		w.FHIR.AddTag("Subscription/due-1", "hidden")
		w.expect(subscribe, "!incomplete:1 !uncovered:2")
		w.expect(duevents.Request{Subscribe: true, Force: true, Plans: []string{"2"}}, "!incomplete:1 subscribe:1")
	})
}

func TestAnOutageEndsTheRenewalsEarly(t *testing.T) {
	inWorld(t, firearrow.Switches{}, 60, func(w world) {
		w.expect(subscribe, "subscribe:60")
		time.Sleep(day)
		w.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 503, Contains: "$renew"})
		if run, _ := w.pass(renew); run.Error == "" || len(run.Problems) < 20 || len(run.Problems) > 30 {
			w.Errorf("%d problems, and the error %q", len(run.Problems), run.Error)
		}
	})
}

func TestExplain(t *testing.T) {
	inWorld(t, firearrow.Switches{}, 1, func(w world) {
		w.FHIR.Put(rig.Edit(rig.DueEvents("1", time.Now().Add(day)), "status", "off"))
		const task = `{"resourceType":"Task","id":%q,"status":"ready","basedOn":[{"reference":"CarePlan/1"}]}`
		w.FHIR.Put(fmt.Sprintf(task, "undated"))
		w.FHIR.Put(rig.Edit(fmt.Sprintf(task, "next"), "restriction.period.start", "2000-01-03T09:00:00+01:00"))
		both, err := w.renewer.Explain(w.Context(), "1", "done")
		rig.Must(w, err)
		e := both[0]
		const want = "[{Subscription/due-1 off 2000-01-02T00:00:00Z}] {Task/next ready 2000-01-03T08:00:00Z} uncovered"
		if got := fmt.Sprint(e.Subscriptions, *e.NextTask, " ", e.Problems[0].Kind); got != want {
			w.Errorf("got %s", got)
		}
		if e := both[1]; len(e.Problems) > 0 || e.NextTask != nil {
			w.Errorf("a plan that is not active: %+v", e)
		}
		if _, err := w.renewer.Explain(w.Context(), "none"); err == nil {
			w.Error("a plan that does not exist is explained")
		}
	})
}

func TestRoutineRenewalsTakeOneRecordForTheirRun(t *testing.T) {
	inWorld(t, firearrow.Switches{}, 3, func(w world) {
		w.pass(duevents.Request{Subscribe: true})
		var mu sync.Mutex
		var stored []string
		w.renewer.FHIR.Audit = func(_ string, change report.Change, err error) {
			mu.Lock()
			defer mu.Unlock()
			if !change.IsRoutine || err != nil {
				stored = append(stored, fmt.Sprint(change.Subject, slices.Sorted(slices.Values(change.Plans))))
			}
		}
		time.Sleep(2 * day)
		w.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 422, Contains: "CarePlan/2/$renew"})
		w.pass(duevents.Request{})
		w.StandIn.Inject()
		w.pass(duevents.Request{Plans: []string{"2"}})
		got := strings.Join(stored, ", ")
		if got != "CarePlan/2 [], due events [CarePlan/1 CarePlan/3], CarePlan/2 []" {
			w.Errorf("got %s", got)
		}
	})
}
