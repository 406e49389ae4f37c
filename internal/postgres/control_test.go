package postgres_test

import (
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/pgbed"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// pauseReasons returns the reasons of the pauses in force, by key.
func pauseReasons(b *pgbed.Bed) map[string]string {
	pauses, err := postgres.Control{DB: b.DB}.Pauses(b.Context())
	rig.Must(b, err)
	reasons := map[string]string{}
	for key, pause := range pauses {
		reasons[key] = pause.Reason
	}
	return reasons
}

func TestAPauseLastsUntilItsTimeOrUntilItIsResumed(t *testing.T) {
	b := pgbed.New(t)
	control := postgres.Control{DB: b.DB}
	rig.Must(t, control.Pause(t.Context(), report.Pause{Name: "renew", Reason: "first"}, time.Hour))
	rig.Must(t, control.Pause(t.Context(), report.Pause{Name: "renew", Reason: "open-ended"}, 0))
	rig.Must(t, control.Pause(t.Context(), report.Pause{Name: "sweep", Reason: "an hour"}, time.Hour))
	b.Equal(pauseReasons(b), map[string]string{"renew": "open-ended", "sweep": "an hour"})
	b.SQL(`UPDATE operator.pauses SET until = until - interval '2 hours'`)
	b.Equal(pauseReasons(b), map[string]string{"renew": "open-ended"})
	rig.Must(t, control.Resume(t.Context(), report.Pause{Name: "renew"}, "on-call"))
	b.Equal(pauseReasons(b), map[string]string{})
}

func TestASubscriptionsPauseBelongsToItsTag(t *testing.T) {
	b := pgbed.New(t)
	control := postgres.Control{DB: b.DB}
	rig.Must(t, control.Pause(t.Context(), report.Pause{Name: "a", Tag: "urn:s|t", Reason: "held"}, 0))
	rig.Must(t, control.Resume(t.Context(), report.Pause{Name: "a", Tag: "urn:other|t"}, "on-call"))
	b.Equal(pauseReasons(b), map[string]string{"a urn:s|t": "held"})

	renamed := []subscriptions.Declared{{Name: "b", Tag: subscriptions.Tag{Code: "t"}}}
	rig.Must(t, postgres.Deployments{DB: b.DB}.Record(t.Context(), deployment(""), renamed))
	b.Equal(pauseReasons(b), map[string]string{"b urn:s|t": "held"})
	rig.Must(t, control.Resume(t.Context(), report.Pause{Name: "c", Tag: "t"}, "on-call"))
	b.Equal(pauseReasons(b), map[string]string{})
}

func TestRecentChangesAreNewestFirstWithoutRenewalsAndANULBlocksNone(t *testing.T) {
	b := pgbed.New(t)
	control := postgres.Control{DB: b.DB}
	now := time.Now().Truncate(time.Second)
	record := func(action report.Action, failure string) report.Audit {
		change := report.Change{Action: action, Resource: "Subscription/1"}
		return report.Audit{Time: now, Actor: "on-call", Reason: "drift", Change: change, Error: failure}
	}
	rig.Must(t, control.AppendAudit(t.Context(), []report.Audit{
		record(report.Create, ""), record(report.Update, ""), record(report.Delete, "a\x00b"), record(report.Renew, ""),
	}))
	recent, err := control.RecentChanges(t.Context(), 2)
	rig.Must(t, err)
	b.Equal(recent, []report.Audit{record(report.Delete, "a\ufffdb"), record(report.Update, "")})
	b.Equal(b.SQL(`SELECT count(*) FROM operator.audit`), "4")
}
