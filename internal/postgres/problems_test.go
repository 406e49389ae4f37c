package postgres_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/pgbed"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

func TestAProblemLastsUntilARunThatSucceedsNoLongerFindsIt(t *testing.T) {
	b := pgbed.New(t)
	jobs := postgres.Jobs{DB: b.DB}
	off := []report.Problem{report.Off.About(report.OfSubscription("a"), "a\x00b")}
	for minute, run := range []report.Run{{}, {Problems: off}, {Problems: off}, {Error: "503"}, {}, {Problems: off}} {
		run.Job, run.Started = report.JobReconcile, time.Date(2027, 1, 1, 0, minute, 0, 0, time.UTC)
		rig.Must(t, jobs.RecordRun(t.Context(), "reconcile", run))
		rig.Must(t, jobs.RecordRun(t.Context(), "reconcile/other", report.Run{Started: run.Started}))
	}
	episodes, err := jobs.Episodes(t.Context(), time.Time{})
	rig.Must(t, err)
	var got []string
	for _, e := range episodes {
		got = append(got, fmt.Sprint(e.Kind, " ", e.Subject, " ", e.Since.Minute(), "-", e.Until.Minute()))
	}
	b.Equal(got, []string{"off a 1-4", "failing reconcile 3-4", "off a 5-0"})
}
