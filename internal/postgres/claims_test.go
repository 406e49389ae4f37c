package postgres_test

import (
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/pgbed"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
)

func TestAPlanIsClaimedAgainOnlyOnceReleasedOrLongSettled(t *testing.T) {
	b := pgbed.New(t)
	claims := postgres.Claims{DB: b.DB}
	claim := func() bool {
		claimed, err := claims.Claim(t.Context(), "plan", time.Hour)
		rig.Must(t, err)
		return claimed
	}
	b.Equal(claim(), true)
	b.SQL(`UPDATE operator.claims SET claimed_at = now() - interval '30 days'`)
	b.Equal(claim(), false)
	rig.Must(t, claims.Unclaim(t.Context(), "plan"))
	b.Equal(claim(), true)

	rig.Must(t, claims.Settle(t.Context(), []string{"plan"}))
	b.Equal(claim(), false)
	b.SQL(`UPDATE operator.claims SET settled_at = settled_at - interval '2 hours'`)
	b.Equal(claim(), true)
	b.Equal(claim(), false)

	b.SQL(`INSERT INTO operator.claims (plan, settled_at) VALUES ('old', now() - interval '8 days')`)
	rig.Must(t, claims.Settle(t.Context(), nil))
	b.Equal(b.SQL(`SELECT plan, settled_at FROM operator.claims`), "plan|")
}
