package mirror_test

import (
	"context"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/pgbed"
	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

const tasks = `{name: tasks, resource: Task, select: [{column: [{name: status, path: status}]}]}`

// The tests of the feed's own guards refuse counts, which would mend what a missing guard lets through.

func TestAClockThatIsFastForOneSweepLosesNothing(t *testing.T) {
	for name, pause := range map[string]time.Duration{
		"swept each minute":                time.Minute,
		"swept once it has been overtaken": 11 * time.Minute,
	} {
		t.Run(name, func(t *testing.T) {
			b := pgbed.New(t)
			b.StandIn.Switch(firearrow.Switches{NoCounts: true})
			now := time.Now()
			var lead time.Duration
			b.Mirror.Now = func() time.Time { return now }
			b.Mirror.Overlap = 5 * time.Minute
			b.Server.Now = func() time.Time { return now.Add(lead) }
			b.Sweep()
			lead = 10 * time.Minute
			b.Sweep()
			lead = 0
			for n := range 66 {
				amend(b, o(n))
				now = now.Add(10 * time.Second)
				if time.Duration(n+1)*10*time.Second%pause == 0 {
					b.Sweep()
				}
			}
			b.Equal(b.SQL(`SELECT count(*) FROM bp`), "66")
		})
	}
}

func TestAWithheldChangeTakesNoOtherWithIt(t *testing.T) {
	b := loaded(t, 1)
	b.Mirror.PageSize = 200
	for n := range 301 {
		amend(b, o(n))
	}
	b.FHIR.AddTag("Observation/o295", "hidden")
	b.StandIn.Switch(firearrow.Switches{HideTag: "hidden", NoCounts: true})
	b.Sweep()
	b.Equal(b.SQL(`SELECT count(*) FROM bp WHERE systolic = 130`), "300")
}

func TestAHistoryThatLinksOnForEverLosesNothing(t *testing.T) {
	b := loaded(t, 20)
	amend(b, "new")
	b.FHIR.OK("DELETE", "Observation/o7", "")
	b.StandIn.Inject(firearrow.Fault{Kind: firearrow.Endless, Contains: "_history"})
	b.StandIn.TakeRequests()
	b.Sweep()
	b.EqualsServer()
	if requests := len(b.StandIn.TakeRequests()); requests > 100 {
		t.Errorf("%d requests", requests)
	}
}

func TestABulkDeleteIsTombstoned(t *testing.T) {
	b := pgbed.New(t)
	b.Mirror.Dialect, b.Server.Microsoft = feed.Microsoft{}, true
	b.StandIn.Switch(firearrow.Switches{NoCounts: true})
	b.Fill(3)
	b.Sweep()
	amend(b, "new")
	b.Server.BulkDelete("Observation", "o1")
	b.Server.BulkDelete("Observation", "new")
	b.Sweep()
	b.Equal(b.SQL(`SELECT resource_id, version FROM operator.versions_1 WHERE deleted ORDER BY 1`), "new|2 o1|2")
	b.EqualsServer()
}

func TestAnExpungeUnderWayLeavesNoTombstoneUnderAnotherID(t *testing.T) {
	b := loaded(t, 3)
	b.Server.BeginExpunge("Observation", "o1")
	b.Sweep()
	b.Equal(b.SQL(`SELECT resource_id, deleted FROM bp_projection ORDER BY 1`), "o0|f o1|t o2|f")
}

func TestALoadThatRunsOutOfTimeResumes(t *testing.T) {
	b := pgbed.New(t)
	b.Fill(100)
	var slices, read int
	req := mirror.SweepRequest{Declared: mirror.Declared{Views: b.Views}, Slice: time.Nanosecond}
	for unfinished := true; unfinished; slices++ {
		run := b.Mirror.Sweep(t.Context(), req)
		b.Equal([]any{run.Error, stored(b).Loaded}, []any{"", !run.Unfinished})
		unfinished = run.Unfinished
		read += run.Tallies[0].Read
	}
	b.EqualsServer()
	if slices < 3 || read != 100 {
		t.Errorf("%d were read in %d slices", read, slices)
	}
}

func TestASweepOfOneTypeLeavesTheOthers(t *testing.T) {
	b := pgbed.New(t)
	b.Declare(b.BP(), tasks)
	b.Fill(5)
	b.FHIR.Put(`{"resourceType":"Task","id":"t","status":"ready"}`)
	run := b.Mirror.Sweep(t.Context(), mirror.SweepRequest{Declared: mirror.Declared{Views: b.Views}, Type: "Task"})
	b.Equal([]int{len(run.Tallies), len(run.Problems)}, []int{1, 0})
	b.Equal(b.SQL(`SELECT (SELECT count(*) FROM bp), count(*) FROM tasks`), "0|1")
}

type panicking struct{ feed.HAPI }

func (p panicking) Search(ctx context.Context, s feed.Source, w feed.Window, sink feed.Sink) error {
	if s.Type == "Task" {
		panic("oops")
	}
	return p.HAPI.Search(ctx, s, w, sink)
}

func TestAPanicInAWindowFailsOnlyItsType(t *testing.T) {
	b := pgbed.New(t)
	b.Mirror.Dialect = panicking{}
	b.Declare(b.BP(), tasks)
	b.Fill(5)
	b.Contains(b.TrySweep().Error, "Task: the operator panicked: oops")
	b.EqualsServer()
}

func TestALockedViewStopsNoOtherOfItsType(t *testing.T) {
	b := pgbed.New(t)
	b.Declare(b.BPNamed("locked"), b.BP())
	b.Fill(5)
	b.Sweep()
	release := b.Hold(`CREATE INDEX ON locked (systolic)`)
	amend(b, "o1")
	b.Contains(b.TrySweep().Error, "view locked", "locked by another session")
	b.EqualsServer()
	amend(b, "o2")
	b.Contains(b.Hint("o2").Err.Error(), "view locked")
	b.EqualsServer()
	release()
	b.Sweep()
	b.Equal(b.SQL(`SELECT count(*) FROM locked WHERE systolic = 130`), "2")
}

func TestADamagedViewIsReportedAndMendedAndStopsNoOther(t *testing.T) {
	for damage, c := range map[string]struct {
		said      string
		downloads bool
	}{
		`ALTER TABLE bp DROP COLUMN systolic CASCADE`: {"its column systolic was dropped", true},
		`ALTER TABLE bp RENAME systolic TO high`:      {"its column systolic was dropped or altered", true},
		`ALTER TABLE bp RENAME TO bp_old`:             {"renamed", true},
		`DROP TABLE bp CASCADE`:                       {"its table was dropped", true},
		`DROP TABLE operator.versions_1 CASCADE`:      {"table of versions was dropped", true},
		`DROP INDEX operator_rows_1`:                  {"its index was dropped", false},
		`DROP VIEW bp_projection`:                     {"_projection view was dropped", false},
		`DROP FUNCTION operator.write_1`:              {"a function of it was dropped", false},
	} {
		t.Run(damage, func(t *testing.T) {
			b := pgbed.New(t)
			b.Declare(b.BP(), b.BPNamed("other"))
			b.Fill(30)
			b.Sweep()
			b.SQL(damage)
			amend(b, "o1")
			b.Hint("o1")
			b.Equal(b.SQL(`SELECT max(systolic) FROM other`), "130")
			b.Verify(mirror.VerifyRequest{DryRun: true}, report.Damaged)
			b.Contains(stored(b).Damage, c.said)

			run := b.Sweep()
			b.Equal([]any{run.Changes[0].Action, run.Changes[0].Subject.Name}, []any{report.Repair, "bp"})
			b.Contains(run.Changes[0].Notes[0], c.said)
			b.Equal(run.Tallies[0].Read >= 30, c.downloads)
			b.EqualsServer()
			b.Equal(b.Sweep().Changes, []report.Change{})
		})
	}
}
