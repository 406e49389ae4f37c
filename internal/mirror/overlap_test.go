package mirror_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/pgbed"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// withBusyOverlap has read the recent0 to recent299, which are half a second apart and end a minute ago.
func withBusyOverlap(t *testing.T) *pgbed.Bed {
	b := pgbed.New(t)
	b.Mirror.Overlap = 10 * time.Minute
	b.Fill(50)
	b.Sweep()
	for n := range 300 {
		commitLate(b, "recent"+strconv.Itoa(n), time.Minute+time.Duration(300-n)*time.Second/2)
	}
	b.Sweep()
	b.EqualsServer()
	return b
}

func ping(b *pgbed.Bed) report.Tally {
	b.Tick()
	req := mirror.SweepRequest{Declared: mirror.Declared{Views: b.Views}, ProofLasts: time.Hour}
	run := b.Mirror.Sweep(b.Context(), req)
	b.Equal(run.Error, "")
	return run.Tallies[0]
}

func TestEachChangeIsDownloadedOnce(t *testing.T) {
	b := withBusyOverlap(t)
	for n := range 5 {
		amend(b, o(n))
		b.FHIR.OK("DELETE", "Observation/"+o(10+n), "")
		b.StandIn.TakeRequests()
		b.Equal(ping(b), report.Tally{View: "bp", Read: 2, Applied: 1, Tombstoned: 1})
		b.Equal(len(b.StandIn.TakeRequests()), 4) // The clock, the probe, the changes, and a look behind them.
	}
	b.Equal(b.Sweep().Tallies[0], report.Tally{View: "bp", Count: report.CountAgrees})
	b.EqualsServer()
}

func TestALateCommitCostsOnlyItsOwnStretch(t *testing.T) {
	b := withBusyOverlap(t)
	commitLate(b, "late", time.Minute+time.Second)
	if tally := ping(b); tally.Applied != 1 || tally.Read > 20 {
		t.Errorf("%+v", tally)
	}
	b.Equal(ping(b).Read, 0)
	b.EqualsServer()
}

// None of these changes the number of resources in any span that is counted.
func TestTheOverlapFindsWhatNoCountOfResourcesShows(t *testing.T) {
	const ago = 2 * time.Minute // That is the time of recent180.
	retractLate := func(b *pgbed.Bed) {
		retracted := rig.BP("recent5", "p1", "entered-in-error", 120, 80)
		b.Server.Load("Observation", "recent5", retracted, time.Now().Add(-ago))
	}
	for name, fault := range map[string]func(*pgbed.Bed){
		"a late update to entered-in-error": retractLate,
		"an expunge beside a late create": func(b *pgbed.Bed) {
			b.FHIR.Expunge("Observation/recent180")
			commitLate(b, "late", ago)
		},
		"an expunge beside a late update": func(b *pgbed.Bed) {
			b.FHIR.Expunge("Observation/recent180")
			retractLate(b)
		},
		"the same, of one that has changed since": func(b *pgbed.Bed) {
			amend(b, "recent180")
			b.Sweep()
			b.FHIR.Expunge("Observation/recent180")
			retractLate(b)
		},
		"the same, of one that was deleted": func(b *pgbed.Bed) {
			b.FHIR.OK("DELETE", "Observation/recent180", "")
			b.Sweep()
			b.FHIR.Expunge("Observation/recent180")
			retractLate(b)
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := withBusyOverlap(t)
			fault(b)
			ping(b)
			b.Mirror.Overlap = time.Second // So the next sweep is the last that could find it.
			b.Sweep()
			b.EqualsServer()
			b.Equal(b.Sweep().Tallies[0].Read, 0)
		})
	}
}

func TestAnExpungeInTheOverlapDoesNotCancelAMissingRow(t *testing.T) {
	b := withBusyOverlap(t)
	b.FHIR.Expunge("Observation/recent180")
	commitLate(b, "skipped", 30*time.Minute)
	b.Sweep()
	b.EqualsServer()
}

func TestADeleteOfARecentResourceDoesNotBringTheOverlapAgain(t *testing.T) {
	b := withBusyOverlap(t)
	b.FHIR.OK("DELETE", "Observation/recent180", "")
	b.Equal([]int{b.Sweep().Tallies[0].Read, b.Sweep().Tallies[0].Read}, []int{1, 0})
}

func TestHiddenVersionsDoNotHideALateCommit(t *testing.T) {
	b := withBusyOverlap(t)
	b.StandIn.Switch(firearrow.Switches{HideTag: "hidden"})
	for n := range 5 { // They are the oldest, and so the last in the history.
		id := "hidden" + strconv.Itoa(n)
		tagged := rig.Edit(rig.BP(id, "p1", "final", 1, 1), "meta.tag.0.system", "urn:test")
		tagged = rig.Edit(tagged, "meta.tag.0.code", "hidden")
		b.Server.Load("Observation", id, tagged, time.Now().Add(-209*time.Second-900*time.Millisecond))
	}
	retracted := rig.BP("recent200", "p1", "entered-in-error", 120, 80)
	b.Server.Load("Observation", "recent200", retracted, time.Now().Add(-4*time.Minute))
	ping(b)
	b.Equal(b.SQL(`SELECT count(*) FROM bp WHERE resource_id = 'recent200'`), "0")
}

func TestANewViewOfATypeDoesNotGoByTheOthersOverlap(t *testing.T) {
	b := withBusyOverlap(t)
	b.StandIn.Switch(firearrow.Switches{NoCounts: true})
	b.FHIR.OK("DELETE", "Observation/recent7", "")
	b.Sweep()
	b.Declare(b.BP(), b.BPNamed("again"))
	b.Sweep()
	b.Equal(b.SQL(`SELECT count(*) FROM again_projection WHERE deleted`), "1")
}

func TestWhatIsDatedAheadOfTheClockIsStored(t *testing.T) {
	b := loaded(t, 1)
	commitLate(b, "ahead", -24*time.Hour)
	b.Sweep()
	b.EqualsServer()
}

func TestAFailedLoadKeepsEveryWindowThatItFinished(t *testing.T) {
	b := pgbed.New(t)
	b.Fill(400)
	stuck := b.FHIR.OK("GET", "Observation/o49", "").Get("meta.lastUpdated").Str
	inSecondWindow := "ge" + strings.ReplaceAll(stuck, ":", "%3A")
	b.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 400, Contains: inSecondWindow})
	b.Contains(b.TrySweep().Error, "400")
	finished, err := strconv.Atoi(b.SQL(`SELECT count(*) FROM operator.versions_1, operator.views
		WHERE last_updated <@ loaded_spans`))
	rig.Must(t, err)
	b.StandIn.Inject()
	b.Equal([]any{finished > 40, b.Sweep().Tallies[0].Read}, []any{true, 400 - finished})
	b.EqualsServer()
}

func TestAScheduledVerifyGoesOnWhereItStopped(t *testing.T) {
	b := loaded(t, 250)
	b.Mirror.PartSize = 100
	b.SQL(`UPDATE bp SET systolic = 0 WHERE resource_id IN ('o5', 'o105', 'o249')`)
	b.FHIR.Expunge("Observation/o150")
	night := func() [2]int {
		b.Tick()
		tally := b.Verify(mirror.VerifyRequest{InParts: true}).Tallies[0]
		return [2]int{tally.Read, tally.Repaired}
	}
	b.Equal([][2]int{night(), night()}, [][2]int{{100, 1}, {99, 2}})
	b.Equal(stored(b).Verified.IsZero(), true)
	b.Equal(night(), [2]int{50, 1})
	b.EqualsServer()

	oldest := stored(b).Verified
	b.Equal([]any{oldest.IsZero(), night()}, []any{false, [2]int{100, 0}})
	b.Equal(stored(b).Verified.After(oldest), true)
	b.Equal(b.Verify(mirror.VerifyRequest{}).Tallies[0].Read, 249)
	b.Equal(b.SQL(`SELECT jsonb_array_length(verified) FROM operator.views`), "1")
}

func TestAPartsTroubleHoldsUpNoOtherAndIsReportedUntilItIsOver(t *testing.T) {
	b := loaded(t, 320)
	b.Mirror.PartSize = 100
	for n := range 20 {
		b.FHIR.Expunge("Observation/" + o(n))
	}
	b.Server.Damage("Observation", "o150")
	b.FHIR.Expunge("Observation/o319")
	night := func(kinds ...report.Kind) int {
		b.Tick()
		return b.Verify(mirror.VerifyRequest{InParts: true}, kinds...).Tallies[0].Repaired
	}
	night(report.MassRemoval)
	night(report.MassRemoval, report.Unreadable)
	night(report.MassRemoval, report.Unreadable)
	b.Equal(night(report.MassRemoval, report.Unreadable), 1)

	amend(b, "o150")
	b.Verify(mirror.VerifyRequest{AllowMassRemoval: true})
	night()
	b.EqualsServer()
}
