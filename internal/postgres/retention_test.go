package postgres_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/pgbed"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

func TestRetentionSparesWhatIsStillNeeded(t *testing.T) {
	b := pgbed.New(t)
	control := postgres.Control{DB: b.DB}
	record := func(daysAgo int, reason string, action report.Action, id string) report.Audit {
		change := report.Change{Action: action, Resource: "Subscription/" + id}
		return report.Audit{Time: time.Now().AddDate(0, 0, -daysAgo), Reason: reason, Change: change}
	}
	rig.Must(t, control.AppendAudit(t.Context(), []report.Audit{
		record(90, "old", report.Update, "1"),
		record(90, "resend", report.Resend, "1"),
		record(80, "undone", report.Stop, "1"),
		record(79, "undoing", report.Reactivate, "1"),
		record(78, "standing", report.Stop, "1"),
		record(50, "of-an-open-gap", report.Stop, "2"),
		record(49, "its-end", report.Reactivate, "2"),
		record(29, "recent", report.Update, "1"),
	}))
	b.SQL(`INSERT INTO operator.gaps (code, system, name, since, until, closed)
		SELECT '', '', name, now() - since, now() - since + '1d', now() - closed
		FROM (VALUES ('open', interval '50d', NULL), ('closed', '60d', interval '58d'), ('just-closed', '60d', '1d'))
			g (name, since, closed);
		INSERT INTO operator.problems (source, kind, subject, detail, since, until)
		SELECT '', '', subject, '', now() - interval '60d', now() - until
		FROM (VALUES ('lasting', NULL), ('past', interval '58d'), ('its-cause', '49d')) p (subject, until)`)
	deleted, err := control.Prune(t.Context(), 30*24*time.Hour)
	b.Equal([]any{deleted, err}, []any{5, nil})
	b.Equal(b.SQL(`SELECT reason FROM operator.audit ORDER BY id`), "resend standing of-an-open-gap its-end recent")
	b.Equal(b.SQL(`SELECT name FROM operator.gaps UNION SELECT subject FROM operator.problems ORDER BY 1`),
		"its-cause just-closed lasting open")
}

func TestAPlansHistoryHasItsRoutineRenewals(t *testing.T) {
	b := pgbed.New(t)
	control := postgres.Control{DB: b.DB}
	renewal := report.Change{Action: report.Renew, Subject: report.DueEvents(), Notes: []string{"2 plans"}}
	rig.Must(t, control.AppendAudit(t.Context(), []report.Audit{
		{Time: time.Now(), Change: renewal, Plans: []string{"CarePlan/a", "CarePlan/b"}},
		{Time: time.Now(), Change: renewal, Plans: []string{"CarePlan/a"}},
	}))
	records, err := control.ChangesSince(t.Context(), time.Time{}, "CarePlan/b")
	b.Equal([]any{err, len(records)}, []any{nil, 1})
	b.Equal(records[0].Change, report.Change{Action: report.Renew, Subject: report.OfResource("CarePlan/b")})
}

func TestALargeErasureGoesInSharesUnderOneReceipt(t *testing.T) {
	b := pgbed.New(t)
	b.Mirror.PageSize = 200
	subjects := []projection.Ref{{Type: "Observation", ID: "o0"}}
	for n := range 451 {
		id := strconv.Itoa(n)
		b.FHIR.Put(rig.BP("o"+id, "p"+id, "final", 120, 80))
		subjects = append(subjects, projection.Ref{Type: "Patient", ID: "p" + id})
	}
	subjects = subjects[:len(subjects)-1]
	for id, performer := range map[string]string{"of-two-erased": "p99", "of-another-too": "p450"} {
		b.FHIR.Put(rig.Edit(rig.BP(id, "p1", "final", 120, 80), "performer.0.reference", "Patient/"+performer))
	}
	b.Sweep()
	want := []projection.Cleared{{Table: "public.bp", Resources: 452, Rows: 452, Shared: 1}}

	release := b.Hold(`SELECT pg_advisory_xact_lock_shared(x'6f7065720002'::bigint); LOCK bp IN SHARE MODE`)
	preview, err := postgres.Projection{DB: b.DB}.Erase(t.Context(), subjects, "test", false)
	b.Equal([]any{err, preview.Tables}, []any{nil, want})
	release()

	receipt, err := postgres.Projection{DB: b.DB}.Erase(t.Context(), subjects, "test", true)
	b.Equal([]any{err, receipt.Confirmed, receipt.Tables}, []any{nil, true, want})
	b.Equal(b.SQL(`SELECT id, subjects, tables -> 0 ->> 'rows' FROM operator.erasures`), "1|451|452")
	b.Equal(b.SQL(`SELECT count(DISTINCT xmin::text) FROM operator.erased`), "3")
	b.Sweep()
	b.Equal(b.SQL(`SELECT resource_id FROM bp`), "o450")
}
