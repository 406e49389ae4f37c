package mirror_test

import (
	"context"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/pgbed"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

func TestMain(m *testing.M) { pgbed.Main(m) }

// idleRequests is the clock, the history up to it and beyond, and three counts.
const idleRequests = 6

func o(n int) string { return "o" + strconv.Itoa(n) }

func amend(b *pgbed.Bed, id string) { b.FHIR.Put(rig.BP(id, "p1", "amended", 130, 85)) }

func loaded(t *testing.T, n int) *pgbed.Bed {
	b := pgbed.New(t)
	b.Fill(n)
	b.Sweep()
	return b
}

func commitLate(b *pgbed.Bed, id string, ago time.Duration) {
	b.Server.Load("Observation", id, rig.BP(id, "p1", "final", 150, 95), time.Now().Add(-ago))
}

// staysIdle checks that the next sweep reads nothing, and costs no more than any other.
func staysIdle(b *pgbed.Bed, kinds ...report.Kind) report.Run {
	b.Helper()
	b.StandIn.TakeRequests()
	run := b.Sweep(kinds...)
	if requests := b.StandIn.TakeRequests(); len(requests) > idleRequests || run.Tallies[0].Read > 0 {
		b.Fatalf("it read %d in %d requests: %v", run.Tallies[0].Read, len(requests), requests)
	}
	return run
}

func stored(b *pgbed.Bed) report.View {
	views, err := b.Mirror.Store.Views(b.Context())
	rig.Must(b, err)
	return views[0]
}

func TestAnIdleSweepCountsOnceForAllViewsOfAType(t *testing.T) {
	b := pgbed.New(t)
	b.Declare(b.BP(), b.BPNamed("again"))
	b.Fill(200)
	b.Sweep()
	want := []report.Tally{{View: "again", Count: report.CountAgrees}, {View: "bp", Count: report.CountAgrees}}
	b.Equal(staysIdle(b).Tallies, want)
}

func TestTheNextSweepMendsWhatNoHistoryShows(t *testing.T) {
	for name, fault := range map[string]func(*pgbed.Bed){
		"a skipped row": func(b *pgbed.Bed) {
			b.SQL(`DELETE FROM bp WHERE resource_id = 'o77'; DELETE FROM operator.versions_1 WHERE resource_id = 'o77'`)
		},
		"an expunge":    func(b *pgbed.Bed) { b.FHIR.Expunge("Observation/o77") },
		"a late create": func(b *pgbed.Bed) { commitLate(b, "late", 26*time.Hour) },
		"a late update": func(b *pgbed.Bed) { commitLate(b, "o77", 20*time.Minute) },
		"an expunge beside a recent late create": func(b *pgbed.Bed) {
			b.FHIR.Expunge("Observation/o77")
			commitLate(b, "late", 20*time.Minute)
		},
		"a delete where history is refused": func(b *pgbed.Bed) {
			b.StandIn.Switch(firearrow.Switches{NoHistory: true})
			b.FHIR.OK("DELETE", "Observation/o77", "")
		},
	} {
		for _, dialect := range []feed.Dialect{feed.HAPI{}, feed.Microsoft{}} {
			t.Run(fmt.Sprintf("%s, %T", name, dialect), func(t *testing.T) {
				b := pgbed.New(t)
				b.Mirror.Dialect, b.Server.Microsoft = dialect, dialect == feed.Microsoft{}
				b.Fill(400)
				b.Sweep()
				fault(b)
				tally := b.Sweep().Tallies[0]
				b.EqualsServer()
				if tally.Read > 3*b.Mirror.PageSize || tally.Count != report.CountAgrees {
					t.Errorf("%+v", tally)
				}
			})
		}
	}
}

func TestARestoreIsMendedAlthoughTheTotalIsTheSame(t *testing.T) {
	for _, lost := range []int{1, 7, 150} {
		t.Run(strconv.Itoa(lost), func(t *testing.T) {
			b := pgbed.New(t)
			b.Fill(300)
			backup := time.Now().Add(-12 * time.Hour)
			for i := range lost {
				commitLate(b, o(299-i), 11*time.Hour-time.Duration(i)*time.Second)
			}
			b.Sweep()
			b.Server.Restore("Observation", backup)
			amend(b, "new")
			b.Equal(b.Sweep().Tallies[0].Repaired, lost)
			b.EqualsServer()
		})
	}
}

func TestOneSweepMendsARestoreThatTookACreateFromTheOverlap(t *testing.T) {
	b := pgbed.New(t)
	b.Mirror.Overlap = 5 * time.Minute
	b.Fill(300)
	for i := range 7 {
		commitLate(b, o(299-i), 11*time.Hour-time.Duration(i)*time.Second)
	}
	amend(b, "newest")
	b.Sweep()
	b.Server.Restore("Observation", time.Now().Add(-12*time.Hour))
	b.Equal(b.Sweep().Tallies[0].Repaired, 8)
	b.EqualsServer()
}

func TestAnOldExpungeIsNotCountedForAsARestoreIs(t *testing.T) {
	const resources = 400
	b := loaded(t, resources)
	b.FHIR.Expunge("Observation/o77")
	b.StandIn.TakeRequests()
	b.Equal(b.Sweep().Tallies[0].Repaired, 1)
	counted := 0
	for _, r := range b.StandIn.TakeRequests() {
		if strings.Contains(r.Query, "_summary=count") {
			counted += int(b.FHIR.OK("GET", "Observation?"+r.Query, "").Get("total").Int())
		}
	}
	// That is all to see the difference, all in parts, and ever smaller parts of one.
	if counted > resources*5/2 {
		t.Errorf("the server counted %d, of %d", counted, resources)
	}
}

func TestARestoreBringsBackWhatWasDeleted(t *testing.T) {
	b := loaded(t, 50)
	b.FHIR.OK("DELETE", "Observation/o7", "")
	b.Sweep()
	b.Server.Restore("Observation", time.Now().Add(-time.Hour))
	b.Sweep()
	b.EqualsServer()
}

// unguarded reads as a naive client would: it trusts each page's next link, and its offsets.
type unguarded struct{ feed.HAPI }

func (unguarded) Search(ctx context.Context, s feed.Source, w feed.Window, sink feed.Sink) error {
	params := url.Values{
		"_lastUpdated": {"ge" + fhir.Instant(w.From), "lt" + fhir.Instant(w.To)},
		"_offset":      {"0"}, "_count": {strconv.Itoa(s.PageSize)}, "_sort": {"_lastUpdated"},
	}
	for page, err := range s.FHIR.Pages(ctx, fhir.Query{Type: s.Type, Params: params}) {
		if err != nil {
			return err
		}
		if err := sink.Page(ctx, page.Entries); err != nil {
			return err
		}
	}
	return nil
}

// forgetful loses every third page, without a sign.
type forgetful struct {
	feed.HAPI
	pages *atomic.Int64
}

func (f forgetful) Search(ctx context.Context, s feed.Source, w feed.Window, sink feed.Sink) error {
	take := sink.Page
	sink.Page = func(ctx context.Context, entries []fhir.Entry) error {
		if f.pages.Add(1)%3 == 0 {
			return nil
		}
		return take(ctx, entries)
	}
	return f.HAPI.Search(ctx, s, w, sink)
}

// blind reads nothing at all.
type blind struct{ feed.HAPI }

func (blind) Search(context.Context, feed.Source, feed.Window, feed.Sink) error { return nil }

func TestTheCountAloneEndsWithAWholeCopy(t *testing.T) {
	for _, dialect := range []feed.Dialect{unguarded{}, forgetful{pages: new(atomic.Int64)}, blind{}} {
		t.Run(fmt.Sprintf("%T", dialect), func(t *testing.T) {
			b := pgbed.New(t)
			b.Mirror.Dialect = dialect
			b.Fill(300)
			var updated atomic.Int64
			b.StandIn.Inject(
				firearrow.Fault{Kind: firearrow.StopsEarly, Contains: "_count=10", Times: 4},
				firearrow.Fault{
					Contains: "Observation?",
					Times:    100,
					Then:     func() { amend(b, o(int(updated.Add(7)%300))) },
				},
			)
			b.Equal(b.Sweep().Tallies[0].Count, report.CountAgrees)
			b.Equal(b.SQL(`SELECT count(*) FROM bp`), "300")
			b.StandIn.Inject()
			b.Sweep()
			b.EqualsServer()
		})
	}
}

func TestAnUpdateDuringTheCountDoesNotHideAMissingRow(t *testing.T) {
	b := loaded(t, 100)
	commitLate(b, "late", 25*time.Hour)
	amend(b, "busy")
	b.StandIn.Inject(firearrow.Fault{Contains: "_history", Times: 1, Then: func() { amend(b, "o5") }})
	b.Sweep()
	b.EqualsServer()
}

func TestContinualUpdatesCauseNoRepairAndNoExplanation(t *testing.T) {
	b := loaded(t, 300)
	var updated atomic.Int64
	update := func() { amend(b, o(int(updated.Add(11)%300))) }
	b.StandIn.Inject(firearrow.Fault{Contains: "Observation", Times: 60, Then: update})
	for range 3 {
		if tally := b.Sweep().Tallies[0]; tally.Count != report.CountAgrees || tally.Tombstoned > 0 {
			t.Errorf("%+v", tally)
		}
	}
	b.StandIn.Inject()
	b.Sweep()
	b.EqualsServer()
}

func TestNoLoadEndsAndNoRebuildIsSwappedInWithoutTheCount(t *testing.T) {
	b := pgbed.New(t)
	b.Fill(50)
	failing := firearrow.Fault{Kind: firearrow.Status, Status: 503, Contains: "_summary=count"}
	b.StandIn.Inject(failing)
	b.Contains(b.TrySweep().Error, "503")
	b.Equal(stored(b).Loaded, false)
	b.StandIn.Inject()
	b.Equal(b.Sweep().Changes, []report.Change{{Action: report.Load, Subject: report.OfView("bp")}})

	b.Declare(b.ChangedBP())
	b.StandIn.Inject(failing)
	b.Contains(b.TrySweep().Error, "503")
	b.Equal(b.SQL(`SELECT state FROM operator.views ORDER BY id`), "live building")
	b.StandIn.Inject()
	b.Sweep()
	b.Equal(b.SQL(`SELECT count(status) FROM bp`), "50")
}

func TestWhatIsWithheldIsSaidAndCostsNothingTheNextTime(t *testing.T) {
	for name, isWithheld := range map[string]func(n int) bool{
		"one":         func(n int) bool { return n == 77 },
		"whole pages": func(n int) bool { return n >= 50 && n < 90 },
		"most":        func(n int) bool { return n%10 > 0 },
	} {
		t.Run(name, func(t *testing.T) {
			b := pgbed.New(t)
			b.Fill(200)
			withheld := 0
			for n := range 200 {
				if isWithheld(n) {
					b.FHIR.AddTag("Observation/"+o(n), "hidden")
					withheld++
				}
			}
			b.StandIn.Switch(firearrow.Switches{HideTag: "hidden"})
			b.Equal(b.Sweep().Tallies[0].Count, report.CountExplained)
			b.Equal(b.SQL(`SELECT count(*) FROM bp`), strconv.Itoa(200-withheld))
			b.Equal(stored(b).Withheld, withheld)
			staysIdle(b)

			b.FHIR.Expunge("Observation/o0") // An explanation hides no other fault.
			b.Equal(b.Sweep().Tallies[0].Repaired, 1)
			staysIdle(b)

			b.StandIn.Switch(firearrow.Switches{})
			b.Verify(mirror.VerifyRequest{})
			b.Equal([]any{b.Sweep().Tallies[0].Count, stored(b).Withheld}, []any{report.CountAgrees, 0})
			b.EqualsServer()
		})
	}
}

func TestWhatIsErasedCostsNothingTheNextTime(t *testing.T) {
	b := loaded(t, 200)
	for _, subject := range []string{"Patient/p3", "Observation/o14"} {
		_, err := b.Erase(subject)
		rig.Must(t, err)
	}
	b.Equal(b.Sweep().Tallies[0].Count, report.CountExplained)
	staysIdle(b)
	b.Equal([]any{b.SQL(`SELECT count(*) FROM bp`), stored(b).Withheld}, []any{"179", 0})

	b.FHIR.Expunge("Observation/o14")
	for n := 3; n < 200; n += 10 { // They are more than a tenth, and removing them loses nothing.
		b.FHIR.Expunge("Observation/" + o(n))
	}
	b.Equal(b.Sweep().Tallies[0].Count, report.CountAgrees)
	b.EqualsServer()
}

func TestADamagedResourceIsReportedUntilItIsMended(t *testing.T) {
	b := loaded(t, 100)
	for _, id := range []string{"o7", "new", "o8"} {
		amend(b, id)
	}
	b.Server.Damage("Observation", "o7")
	b.Contains(b.Sweep(report.Unreadable).Problems[0].Detail, "1 Observation", "Observation/o7")
	b.Equal(b.SQL(`SELECT resource_id FROM bp WHERE systolic = 130 ORDER BY 1`), "new o8")
	staysIdle(b, report.Unreadable)
	b.Verify(mirror.VerifyRequest{}, report.Unreadable)
	b.Sweep(report.Unreadable)

	amend(b, "o7")
	b.Equal(b.Sweep().Tallies[0].Count, report.CountAgrees)
	b.EqualsServer()
}

func TestAMendedResourceIsNoLongerReportedAlthoughAWithheldOneCancelsItsCount(t *testing.T) {
	b := pgbed.New(t)
	b.StandIn.Switch(firearrow.Switches{HideTag: "hidden"})
	for n := range 60 {
		commitLate(b, o(n), time.Duration(100-n)*time.Hour)
	}
	b.Server.Damage("Observation", "o5")
	b.Sweep(report.Unreadable)
	amend(b, "o5")
	hidden := rig.Edit(rig.BP("hidden", "p1", "final", 1, 1), "meta.tag.0.code", "hidden")
	b.Server.Load("Observation", "hidden", hidden, time.Now().Add(-80*time.Hour))
	b.Sweep()
	b.Equal([]int{stored(b).Unreadable, stored(b).Withheld}, []int{0, 1})
}

func TestAnOldVersionDoesNotStandInForADamagedOne(t *testing.T) {
	b := pgbed.New(t)
	b.Fill(30)
	b.Server.Damage("Observation", "o28")
	b.Sweep(report.Unreadable)
	for _, id := range []string{"o27", "newest"} {
		amend(b, id)
		b.Sweep(report.Unreadable)
		amend(b, id)
		b.Server.Damage("Observation", id)
		b.Sweep(report.Unreadable)
	}
	b.Equal(stored(b).UnreadableIDs, []string{"newest", "o27", "o28"})
	staysIdle(b, report.Unreadable)
}

func TestDamageThatTheServerDoesNotNameIsCounted(t *testing.T) {
	b := pgbed.New(t)
	b.Mirror.Dialect, b.Server.Microsoft = feed.Microsoft{}, true
	b.Fill(100)
	b.Server.Damage("Observation", "o7")
	b.Contains(b.Sweep(report.Unreadable).Problems[0].Detail, "1 Observation")
	b.Equal(b.SQL(`SELECT count(*) FROM bp`), "99")
	staysIdle(b, report.Unreadable)
}

func TestWhatTheServerWillNotSayIsGoneIsKept(t *testing.T) {
	b := loaded(t, 100)
	b.FHIR.Expunge("Observation/o77")
	b.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 403, Contains: "Observation/o77"})
	b.Contains(b.Sweep(report.Unreadable).Problems[0].Detail, "Observation/o77")
	b.Equal(b.SQL(`SELECT count(*) FROM bp`), "100")
	staysIdle(b, report.Unreadable)
	b.StandIn.Inject()
	b.Verify(mirror.VerifyRequest{})
	b.Sweep()
	b.EqualsServer()
}

func TestASweepRemovesNoMoreThanATenth(t *testing.T) {
	b := loaded(t, 300)
	for n := range 60 {
		b.FHIR.Expunge("Observation/" + o(n*5))
	}
	commitLate(b, "late", 25*time.Hour)
	b.Contains(b.Sweep(report.MassRemoval).Problems[0].Next, "verify --yes")
	b.Equal(b.SQL(`SELECT count(*) FROM bp`), "301")
	staysIdle(b, report.MassRemoval)

	// Neither a window that is read again nor a rebuild gets around the rule.
	b.FHIR.Expunge("Observation/o6")
	b.Declare(b.ChangedBP())
	b.Sweep(report.Blocked, report.MassRemoval)
	b.Equal(b.SQL(`SELECT count(*) FROM bp`), "301")

	b.Verify(mirror.VerifyRequest{AllowMassRemoval: true})
	b.Sweep()
	b.EqualsServer()
	b.Equal(b.SQL(`SELECT count(status) FROM bp`), "240")
}

func TestARebuildThatLacksMoreThanATenthWaitsForAPerson(t *testing.T) {
	for name, lose := range map[string]func(*pgbed.Bed){
		"the role is narrowed": func(b *pgbed.Bed) {
			for n := range 50 {
				b.FHIR.AddTag("Observation/"+o(n), "hidden")
			}
			b.StandIn.Switch(firearrow.Switches{HideTag: "hidden"})
			b.Declare(b.ChangedBP())
		},
		"the old table is damaged too": func(b *pgbed.Bed) {
			for n := range 50 {
				b.FHIR.Expunge("Observation/" + o(n))
			}
			b.SQL(`ALTER TABLE bp DROP systolic CASCADE`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := loaded(t, 150)
			lose(b)
			b.Contains(fmt.Sprint(b.TrySweep().Problems), "lacks 50 of the old one's 150")
			b.Equal(b.SQL(`SELECT count(*) FROM bp`), "150")
			b.Verify(mirror.VerifyRequest{AllowMassRemoval: true})
			b.Sweep()
			b.Equal(b.SQL(`SELECT count(systolic) FROM bp`), "100")
		})
	}
}

func TestASwapLosesNoRowThatTheServerStillHas(t *testing.T) {
	b := loaded(t, 30)
	b.Mirror.Dialect = forgetful{pages: new(atomic.Int64)}
	b.StandIn.Switch(firearrow.Switches{NoCounts: true})
	b.Declare(b.ChangedBP())
	b.Sweep()
	b.Equal(b.SQL(`SELECT count(status) FROM bp`), "30")
}

func TestOneRefusalDoesNotSwitchTheCountOff(t *testing.T) {
	b := pgbed.New(t)
	b.Mirror.Dialect = blind{}
	b.Fill(30)
	b.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 403, Contains: "_summary=count", Times: 1})
	b.Sweep()
	b.EqualsServer()
}

func TestATieThatNeverHoldsStillIsLoadedAllTheSame(t *testing.T) {
	for _, dialect := range []feed.Dialect{feed.HAPI{}, forgetful{pages: new(atomic.Int64)}} {
		t.Run(fmt.Sprintf("%T", dialect), func(t *testing.T) {
			b := pgbed.New(t)
			b.Mirror.Dialect = dialect
			imported := time.Now().Add(-24 * time.Hour)
			for n := range 400 {
				b.Server.Load("Observation", o(n), rig.BP(o(n), "p1", "final", 120, 80), imported)
			}
			var requests atomic.Int64
			b.StandIn.Inject(firearrow.Fault{Contains: "Observation", Then: func() {
				if n := int(requests.Add(1)); n%3 == 0 {
					amend(b, o(n/3*7%400))
				}
			}})
			b.Sweep()
			b.Equal([]any{stored(b).Withheld, b.SQL(`SELECT count(*) FROM bp`)}, []any{0, "400"})
		})
	}
}

func TestAServerThatRefusesCountsIsSaidTo(t *testing.T) {
	b := pgbed.New(t)
	b.Fill(50)
	b.Server.Damage("Observation", "o7")
	b.StandIn.Switch(firearrow.Switches{NoCounts: true})
	b.Equal(b.Sweep(report.Unreadable).Tallies[0].Count, report.CountRefused)
	v := stored(b)
	b.Equal([]bool{v.Loaded, v.NoCounts, v.Counted.IsZero()}, []bool{true, true, true})

	amend(b, "o7")
	b.FHIR.Expunge("Observation/o8")
	b.Verify(mirror.VerifyRequest{})
	b.Sweep()
	b.EqualsServer()
	b.StandIn.Switch(firearrow.Switches{})
	b.Equal([]any{b.Sweep().Tallies[0].Count, stored(b).NoCounts}, []any{report.CountAgrees, false})
}

// counted adds up the server's answers to the counts that have been asked of it.
func counted(b *pgbed.Bed) (sum int) {
	for _, request := range b.StandIn.TakeRequests() {
		if strings.Contains(request.Query, "_summary=count") {
			sum += int(b.FHIR.OK("GET", request.Path+"?"+request.Query, "").Get("total").Int())
		}
	}
	return sum
}

func TestALargeTypeIsCountedAPartAtATime(t *testing.T) {
	b := pgbed.New(t)
	b.Mirror.PartSize = 100
	b.Fill(400)
	b.Sweep()
	b.Equal(counted(b), 400)
	const parts = 5
	for range parts {
		b.Sweep()
		b.Equal(counted(b), 100)
	}

	b.FHIR.Expunge("Observation/o399")
	b.Sweep()
	b.EqualsServer()
	for _, n := range []int{0, 100, 200, 300} {
		b.FHIR.Expunge("Observation/" + o(n))
	}
	for range parts {
		b.Sweep()
	}
	b.EqualsServer()
}

func TestSweepsThatRunAtOnceAgree(t *testing.T) {
	b := pgbed.New(t)
	b.Fill(200)
	b.FHIR.AddTag("Observation/o77", "hidden")
	b.StandIn.Switch(firearrow.Switches{HideTag: "hidden"})
	var replicas sync.WaitGroup
	for range 3 {
		replica := b.Replica(b.Database)
		replicas.Go(func() {
			if run := replica.TrySweep(); run.Error != "" {
				t.Error(run.Error)
			}
		})
	}
	replicas.Wait()
	b.Sweep()
	staysIdle(b)
	b.Equal([]any{b.SQL(`SELECT count(*) FROM bp`), stored(b).Withheld}, []any{"199", 1})
}
