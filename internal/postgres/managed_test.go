package postgres_test

import (
	"testing"

	"github.com/fhiroperator/fhir-operator/dev/pgbed"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/reconcile"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

func TestASubscriptionIsManagedUntilItIsReleased(t *testing.T) {
	b := pgbed.New(t)
	ledger := postgres.Managed{DB: b.DB}
	one := reconcile.Managed{ID: "7", Name: "a", Tag: subscriptions.Tag{Code: "t"}, Criteria: "Task?"}
	rig.Must(t, ledger.RecordManaged(t.Context(), []reconcile.Managed{one}))
	managed, err := ledger.Managed(t.Context())
	b.Equal([]any{managed, err}, []any{[]reconcile.Managed{one}, nil})
	for _, want := range []bool{true, false} {
		wasManaged, err := ledger.Release(t.Context(), "7")
		b.Equal([]any{wasManaged, err}, []any{want, nil})
	}
}
