package fhir_test

import (
	"fmt"
	"net/url"
	"strconv"
	"testing"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

func TestAListingIsCheckedAgainstACount(t *testing.T) {
	const plans = 450
	for name, c := range map[string]struct {
		spoil func(m *rig.InMemory)
		want  string
	}{
		"whole": {func(*rig.InMemory) {}, "450 [] <nil>"},
		"every page stops early": {
			func(m *rig.InMemory) { m.StandIn.Inject(firearrow.Fault{Kind: firearrow.StopsEarly}) }, "450 [] <nil>",
		},
		"one is damaged": {
			func(m *rig.InMemory) { m.Server.Damage("CarePlan", "300") },
			"449 [300] the server cannot load CarePlan/300",
		},
		"one is hidden": {func(m *rig.InMemory) {
			m.FHIR.AddTag("CarePlan/300", "hidden")
			m.StandIn.Switch(firearrow.Switches{HideTag: "hidden"})
		}, "449 [] the server lists 449 CarePlans and counts 450"},
		"one is added behind each attempt": {func(m *rig.InMemory) {
			add := func() { m.FHIR.Create(rig.CarePlan("", "active")) }
			m.StandIn.Inject(firearrow.Fault{Contains: "offset=400", Then: add})
		}, "451 [] <nil>"},
		"counts are refused": {func(m *rig.InMemory) {
			m.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 403, Contains: "_count=0"})
		}, "450 [] <nil>"},
		"counts fail": {func(m *rig.InMemory) {
			m.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 503, Contains: "_count=0"})
		}, "450 [] the listing could not be checked against a count: " +
			"GET CarePlan: 503 Service Unavailable: [processing]"},
	} {
		m := rig.NewInMemory(t)
		for i := range plans {
			m.FHIR.Put(rig.CarePlan(strconv.Itoa(i), "active"))
		}
		c.spoil(m)
		listing, err := fhir.List(t.Context(), m.Client(), fhir.Query{Type: "CarePlan", Params: url.Values{}},
			func(e fhir.Entry) (string, error) { return e.ID, nil }, nil)
		rig.Must(t, err)
		if got := fmt.Sprint(len(listing.Items), " ", listing.Damaged, " ", listing.Doubt()); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
