package status

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/reconcile"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

type database struct {
	bound  string
	grants []string
	err    error
}

func (d database) Inspect(context.Context) (string, []string, error) { return d.bound, d.grants, d.err }

func TestDoctorNamesWhatIsWrong(t *testing.T) {
	type world struct {
		*rig.InMemory
		doctor *Doctor
	}
	refuse := func(status int, text string) func(world) {
		return func(w world) {
			w.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: status, Contains: text})
		}
	}
	switched := func(s firearrow.Switches) func(world) { return func(w world) { w.StandIn.Switch(s) } }
	added := func(criteria, queue string) func(world) {
		return func(w world) { w.FHIR.Create(rig.Edit(rig.Subscription("", criteria, queue), "status", "active")) }
	}
	declared := func(criteria string) func(world) { return func(w world) { w.doctor.Declared[0].Criteria = criteria } }
	overdue := func(outcomes ...report.Outcome) func(world) {
		return func(w world) { w.doctor.Overdue = func(context.Context) []report.Outcome { return outcomes } }
	}
	stored := func(d database) func(world) { return func(w world) { w.doctor.Database = d } }
	for _, c := range []struct {
		spoil func(world)
		want  string
	}{
		{func(world) {}, ""},
		{refuse(401, ""), "fail server"},
		{refuse(403, "$me"), "warn identity"},
		{refuse(403, "Observation?"), "fail search Observation, warn count Observation"},
		{switched(firearrow.Switches{NoHistory: true}), "warn history Subscription, warn history Observation"},
		{overdue(report.Outcome{Name: "a", WithinSeconds: 1, Overdue: 2}), "warn outcome a"},
		{overdue(report.Outcome{Name: "a", WithinSeconds: 1, Unchecked: "400"}), "fail outcome a"},
		{switched(firearrow.Switches{NoOperations: true}), "warn $subscribe-due-events, warn $renew-due-events"},
		{switched(firearrow.Switches{NoDefinitions: true}), "warn $subscribe-due-events, warn $renew-due-events"},
		{switched(firearrow.Switches{EndName: "until"}), "fail $subscribe-due-events, fail $renew-due-events"},
		{declared("Task?subject.identifer=x"), "fail criteria a"},
		{declared("Task?owner:missing=true&_lastUpdated=gt2000-01-01T00:00:00.000Z"), "fail criteria a"},
		{added("Goal?subject.identifer=x", "goals"), "fail live criteria, warn not declared"},
		{added("Task?status=ready", "fhir-events"), "warn not declared, fail visibility"},
		{func(w world) { w.FHIR.OK("DELETE", "CarePlan/c", "") }, "warn visibility"},
		{func(w world) { w.Server.Damage("Subscription", "due-c") }, "fail server"},
		{stored(database{err: errors.New("down")}), "fail database"},
		{stored(database{grants: []string{"GRANT"}}), "fail database"},
		{stored(database{bound: "http://other"}), "fail database"},
	} {
		m := rig.NewInMemory(t)
		m.FHIR.Put(rig.BP("o", "p", "final", 120, 80))
		m.FHIR.Put(rig.CarePlan("c", "active"))
		m.FHIR.Put(rig.Edit(rig.DueEvents("c", time.Now().Add(time.Hour)), "status", "active"))
		client := m.Client()
		names := duevents.ParameterNames{
			ChannelType: "channelType",
			Endpoint:    "endpoint",
			Payload:     "payload",
			End:         "end",
		}
		doctor := &Doctor{
			FHIR: client, Watch: &reconcile.Watch{FHIR: client}, Types: []string{"Observation"}, Database: database{},
			Renewer:  &duevents.Renewer{FHIR: client, Now: time.Now, Queue: "fhir-events", Names: names},
			Declared: []subscriptions.Declared{{Name: "a", Criteria: "Task?status=ready"}, {Name: "b", Absent: true}},
		}
		doctor.NoHeartbeat = func(context.Context) string { return "" }
		overdue()(world{m, doctor})
		c.spoil(world{m, doctor})
		checks, reached := doctor.Run(t.Context())
		var found []string
		for _, check := range checks {
			if check.Result == Warn || check.Result == Fail {
				found = append(found, string(check.Result)+" "+check.Name)
			}
		}
		if got := strings.Join(found, ", "); got != c.want || reached != (c.want != "fail server") {
			t.Errorf("got %q, want %q: %+v", got, c.want, checks)
		}
	}
}
