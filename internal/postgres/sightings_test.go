package postgres_test

import (
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/pgbed"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/reconcile"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

func TestWhichSightingsMakeAGap(t *testing.T) {
	at := func(minute int) time.Time { return time.Date(2027, 1, 1, 0, minute, 0, 0, time.UTC) }
	declared := subscriptions.Declared{Name: "a", Tag: subscriptions.Tag{Code: "t"}}
	up := func(minute int, id string) reconcile.Sighting {
		managed := reconcile.Managed{ID: id, Name: declared.Name, Tag: declared.Tag}
		return reconcile.Sighting{Managed: managed, Delivering: true, At: at(minute)}
	}
	down := func(minute int) reconcile.Sighting {
		seen := up(minute, "")
		seen.Delivering = false
		return seen
	}
	type seen = []reconcile.Sighting
	for name, c := range map[string]struct {
		sightings seen
		want      []report.Gap
	}{
		"never delivering":  {seen{down(1), up(2, "7")}, nil},
		"always delivering": {seen{up(1, "7"), up(2, "7")}, nil},
		"a late report":     {seen{up(2, "7"), down(1)}, nil},
		"still down":        {seen{up(1, "7"), up(2, "7"), down(3), down(4)}, []report.Gap{{Since: at(2)}}},
		"re-created":        {seen{up(1, "7"), up(2, "8")}, []report.Gap{{Since: at(1), Until: at(2)}}},
		"down twice": {
			seen{up(1, "7"), down(2), up(3, "7"), down(4)},
			[]report.Gap{{Since: at(3)}, {Since: at(1), Until: at(3)}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := pgbed.New(t)
			ledger := postgres.Sightings{DB: b.DB}
			rig.Must(t, ledger.RecordSightings(t.Context(), c.sightings))
			gaps, err := ledger.Gaps(t.Context(), declared, 9)
			rig.Must(t, err)
			b.Equal(gaps, c.want)
		})
	}
}

func TestASubscriptionIsManagedUntilItIsReleased(t *testing.T) {
	b := pgbed.New(t)
	ledger := postgres.Sightings{DB: b.DB}
	one := reconcile.Managed{ID: "7", Name: "a", Tag: subscriptions.Tag{Code: "t"}, Criteria: "Task?"}
	rig.Must(t, ledger.RecordSightings(t.Context(), []reconcile.Sighting{{Managed: one, Delivering: true}}))
	managed, err := ledger.Managed(t.Context())
	b.Equal([]any{managed, err}, []any{[]reconcile.Managed{one}, nil})
	for _, want := range []bool{true, false} {
		wasManaged, err := ledger.Release(t.Context(), "7")
		b.Equal([]any{wasManaged, err}, []any{want, nil})
	}
}
