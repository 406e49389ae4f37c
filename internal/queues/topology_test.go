package queues

import (
	"net/http"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

func changes(run report.Run) (lines []string) {
	for _, change := range run.Changes {
		lines = append(lines, string(change.Action)+" "+change.Subject.String())
	}
	return lines
}

func TestMissingQueuesAreCreatedUnlessItIsADryRun(t *testing.T) {
	s, account := newStandIn(t, "a")
	topology := Topology{Mains: []string{"a", "b"}, StallAfter: time.Hour}
	want := []string{"create queue a-poison", "create queue b", "create queue b-poison"}

	dry := account.RunOnce(t.Context(), topology, true)
	expect.Equal(t, []any{changes(dry), len(s.queues), dry.Queues[1].Exists}, []any{want, 1, false})
	run := account.RunOnce(t.Context(), topology, false)
	expect.Equal(t, []any{changes(run), len(s.queues), run.Error}, []any{want, 4, ""})
	expect.Equal(t, run.Queues[1], report.Queue{Name: "a-poison", Poison: true, Exists: true})
	idle := account.RunOnce(t.Context(), topology, false)
	expect.Equal(t, []int{len(idle.Changes), len(idle.Problems), len(idle.Queues)}, []int{0, 0, 4})
}

func TestAQueueThatAnotherReplicaHasJustCreatedIsNoError(t *testing.T) {
	s, account := newStandIn(t)
	s.fill("a", "kept")
	expect.Equal(t, account.create(t.Context(), "a"), nil)
	expect.Equal(t, s.texts("a"), []string{"kept"})
}

func TestAQueueThatFailsStopsNoOther(t *testing.T) {
	for refused, step := range map[string]string{"GET a": "inspect", "PUT a": "create"} {
		s, account := newStandIn(t)
		s.refused = refused
		run := account.RunOnce(t.Context(), Topology{Mains: []string{"a"}}, false)
		expect.Equal(t, run.Error, "queue a: "+step+": 403 AuthorizationFailure")
		expect.Equal(t, []any{changes(run), len(run.Queues)}, []any{[]string{"create queue a-poison"}, 1})
	}
}

func TestInspectFindsTheOldestMessageAndTheFirstToExpire(t *testing.T) {
	s, account := newStandIn(t)
	now := time.Now().Truncate(time.Second)
	s.add("q", "", now, now.Add(3*time.Hour))
	s.add("q", "", now.Add(-time.Hour), now.Add(2*time.Hour))
	s.add("q", "", now, never)
	q, err := account.Inspect(t.Context(), "q")
	rig.Must(t, err)
	age := report.Seconds(q.OldestSeconds).Round(time.Hour)
	expect.Equal(t, []any{q.Exists, q.Depth, age, q.Expires}, []any{true, 3, time.Hour, now.Add(2 * time.Hour)})
}

func TestPoisonAndAStalledQueueAreProblems(t *testing.T) {
	s, account := newStandIn(t)
	const day = 24 * time.Hour
	s.fill("busy", "m")
	s.add("busy-poison", "m", time.Now().Add(-day), never)
	s.add("stalled", "m", time.Now().Add(-2*day), never)
	s.add("stalled-poison", "m", time.Now(), time.Now().Add(3*day+10*time.Minute))
	run := account.RunOnce(t.Context(), Topology{Mains: []string{"busy", "stalled"}, StallAfter: time.Hour}, false)
	var got []string
	for _, p := range run.Problems {
		got = append(got, p.Subject.String()+" "+string(p.Kind), p.Detail)
	}
	expect.Equal(t, got, []string{
		"queue busy-poison poison",
		"1 message set aside: mend the cause, and then redrive them",
		"queue stalled stalled",
		"its oldest message has waited 2d0h: the application that reads it may be down",
		"queue stalled-poison poison",
		"1 message set aside, and the first will be lost in 3d0h: mend the cause, and then redrive them",
	})
}

func TestAMainQueueKeepsOneIdentityBesideItsOtherMetadata(t *testing.T) {
	s, account := newStandIn(t, "a")
	s.metadata["a"] = http.Header{"X-Ms-Meta-Team": {"projo"}}
	identity := func(dryRun bool) string {
		return account.RunOnce(t.Context(), Topology{Mains: []string{"a"}}, dryRun).Queues[0].Identity
	}
	expect.Equal(t, identity(true), "")
	first := identity(false)
	team := s.metadata["a"].Get("X-Ms-Meta-Team")
	expect.Equal(t, []any{first != "", identity(false), team}, []any{true, first, "projo"})
	delete(s.metadata, "a")
	s.refused = "PUT a"
	expect.Equal(t, identity(false), "")
}
