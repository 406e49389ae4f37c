package reconcile_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/reconcile"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// ledger keeps sightings in memory, and gives the gaps that it is handed.
type ledger struct {
	sightings []reconcile.Sighting
	gaps      []report.Gap
}

func (l *ledger) RecordSightings(_ context.Context, sightings []reconcile.Sighting) error {
	l.sightings = append(l.sightings, sightings...)
	return nil
}

func (l *ledger) Managed(context.Context) (managed []reconcile.Managed, _ error) {
	for _, s := range l.sightings {
		if s.Delivering {
			managed = append(managed, s.Managed)
		}
	}
	return managed, nil
}

func (l *ledger) Release(_ context.Context, id string) (bool, error) {
	before := len(l.sightings)
	l.sightings = slices.DeleteFunc(l.sightings, func(s reconcile.Sighting) bool { return s.ID == id })
	return len(l.sightings) < before, nil
}

func (l *ledger) Gaps(context.Context, subscriptions.Declared, int) ([]report.Gap, error) {
	return l.gaps, nil
}

// task writes one an hour after the last write, and returns when.
func (w *world) task(id, status string) time.Time {
	time.Sleep(time.Hour)
	w.FHIR.Put(fmt.Sprintf(`{"resourceType":"Task","id":%q,"status":%q}`, id, status))
	return time.Now()
}

func TestTheGapIsAPersonsOrTheLatestThatIsRecorded(t *testing.T) {
	inWorld(t, func(w *world) {
		find := func(gap report.Gap, only ...string) string {
			req := reconcile.MissedRequest{Declared: w.declared, Gap: gap, Only: only}
			m, err := w.reconciler.FindMissed(w.Context(), req)
			if err != nil {
				return err.Error()
			}
			return fmt.Sprint(m.Gap != nil, m.Resources, len(m.EarlierGaps), !m.WorkingSince.IsZero())
		}
		expect := func(got, want string) {
			w.Helper()
			if !strings.Contains(got, want) {
				w.Errorf("got %q, want %q", got, want)
			}
		}
		first := w.task("before", "ready")
		second := w.task("lost", "ready")
		w.task("done", "completed")
		w.pass(1, "")
		w.task("after", "ready")

		expect(find(report.Gap{}), "without a database no gap is recorded")
		l := new(ledger)
		w.reconciler.Ledger = l
		expect(find(report.Gap{}), "false [] 0 false")
		l.gaps = []report.Gap{{Since: second}, {Since: first, Until: first}}
		expect(find(report.Gap{}), "true [Task/lost] 1 false")
		expect(find(report.Gap{Since: first}), "true [Task/before Task/lost Task/after] 0 true")
		expect(find(report.Gap{Since: first}, "lost", "Task/after"), "[Task/lost Task/after]")
		expect(find(report.Gap{}, "after"), "after did not last change in the gap")
		expect(find(report.Gap{Until: first}), "--until is before the start")
		w.declared.Criteria = "[*]"
		expect(find(report.Gap{Since: first}), "name no type to search")
	})
}

func TestAResendPassesOverWhatHasMovedOnAndNeedsAWorkingCopy(t *testing.T) {
	inWorld(t, func(w *world) {
		since := w.task("a", "ready")
		until := w.task("b", "ready")
		w.pass(1, "")
		req := reconcile.MissedRequest{Declared: w.declared, Gap: report.Gap{Since: since, Until: until}}
		missed, err := w.reconciler.FindMissed(w.Context(), req)
		rig.Must(w, err)
		w.task("a", "completed")
		sent, err := w.reconciler.Resend(w.Context(), w.declared, missed, "")
		if err != nil || fmt.Sprint(sent) != "[Task/b]" {
			w.Errorf("sent %v: %v", sent, err)
		}
		w.FHIR.Put(rig.Edit(w.only(), "status", "off"))
		if sent, err := w.reconciler.Resend(w.Context(), w.declared, missed, ""); len(sent) > 0 || err == nil {
			w.Errorf("sent %v: %v", sent, err)
		}
	})
}
