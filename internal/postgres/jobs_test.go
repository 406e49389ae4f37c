package postgres_test

import (
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/pgbed"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/sweeper"
)

func lease(b *pgbed.Bed, holder sweeper.Holder, keys ...string) map[string]int64 {
	held, err := postgres.Jobs{DB: b.DB}.Lease(b.Context(), holder, keys, time.Hour)
	rig.Must(b, err)
	return held
}

func TestALeaseHasOneHolderUntilItExpiresOrIsReleased(t *testing.T) {
	b := pgbed.New(t)
	jobs := postgres.Jobs{DB: b.DB}
	first, second := sweeper.Holder{ID: "first"}, sweeper.Holder{ID: "second"}
	b.Equal(lease(b, first, "renew"), map[string]int64{"renew": 0})
	b.Equal(lease(b, second, "renew", "sweep"), map[string]int64{"sweep": 0})
	rig.Must(t, jobs.Ask(t.Context(), []string{"renew"}))
	b.Equal(lease(b, first, "renew", "sweep"), map[string]int64{"renew": 1})

	rig.Must(t, jobs.Release(t.Context(), first.ID))
	b.Equal(lease(b, first, "sweep"), map[string]int64{})
	b.Equal(lease(b, second, "renew"), map[string]int64{"renew": 0})
	b.SQL(`UPDATE operator.leases SET expires = now() - interval '1 second' WHERE job = 'sweep'`)
	b.Equal(lease(b, first, "renew", "sweep"), map[string]int64{"sweep": 0})
}

func TestAStandbyGivesWayOnlyToAHolderThatIsNone(t *testing.T) {
	b := pgbed.New(t)
	standby := sweeper.Holder{ID: "standby", Standby: true}
	b.Equal(len(lease(b, standby, "renew")), 1)
	b.Equal(len(lease(b, sweeper.Holder{ID: "another", Standby: true}, "renew")), 0)
	b.Equal(len(lease(b, sweeper.Holder{ID: "chosen"}, "renew")), 1)
	b.Equal(len(lease(b, standby, "renew")), 0)
}

func TestAFailedRunKeepsTheLastSuccessAndOldRunsArePruned(t *testing.T) {
	b := pgbed.New(t)
	jobs := postgres.Jobs{DB: b.DB}
	success := time.Now().Add(-time.Hour).Truncate(time.Second)
	failure := success.Add(time.Minute)
	rig.Must(t, jobs.RecordRun(t.Context(), "sweep", report.Run{Started: success.AddDate(0, 0, -8)}))
	rig.Must(t, jobs.RecordRun(t.Context(), "sweep", report.Run{Started: success}))
	rig.Must(t, jobs.RecordRun(t.Context(), "sweep", report.Run{Started: failure, Seconds: 2, Error: "down"}))

	found, err := jobs.Jobs(t.Context())
	b.Equal([]any{err, found["sweep"].Last.Error, found["sweep"].LastSuccess}, []any{nil, "down", success})
	history, err := jobs.History(t.Context(), 9)
	b.Equal([]any{err, len(history)}, []any{nil, 2})
	history, err = jobs.History(t.Context(), 1)
	rig.Must(t, err)
	b.Equal(history, []report.Point{{Job: "sweep", Started: failure, Seconds: 2, Failed: true, LagSeconds: 62}})
}
