package e2e

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/dev/stack"
)

var chaos = flag.Duration("chaos", 0, "how long TestChaos runs")

// TestChaos writes steadily while each service, and the operators, are killed in turn. One operator is never killed,
// so that its memory and goroutines can be followed.
func TestChaos(t *testing.T) {
	if *chaos == 0 {
		t.Skip("run make chaos")
	}
	b := onHAPI(t)
	o := b.withQueues().WithIntake().With("QUEUES_INTAKE=hints", "INTERVAL=10s", "RECHECK=2s")
	bystander := b.server.AwaitActive(b.server.Create(rig.Subscription("theirs", "Goal?", "fhir-events")))
	mortal := []*rig.Process{o.Serve(), o.Serve()}
	survivor := o.Serve()
	end := time.Now().Add(*chaos)

	var writer sync.WaitGroup
	writes := 0
	writer.Go(func() {
		for ; time.Now().Before(end); time.Sleep(200 * time.Millisecond) { // Five writes a second.
			n := rand.IntN(300)
			id, version := "o"+strconv.Itoa(n), 0
			switch choice := rand.IntN(200); {
			case choice == 0:
				page := b.server.Do("GET", "Subscription?_tag="+rig.Defaults()[n%4][0], "")
				if page.Get("entry.0").Exists() {
					b.server.Do("DELETE", "Subscription/"+page.Get("entry.0.resource.id").Str, "")
				}
			case choice < 3:
				b.server.Do("PUT", "CarePlan/"+id, rig.CarePlan(id, "active"))
			case choice < 20:
				b.server.Do("DELETE", "Observation/"+id, "")
			default:
				status := []string{"final", "final", "amended", "entered-in-error"}[rand.IntN(4)]
				resource := rig.BP(id, "p"+strconv.Itoa(n%10), status, 90+rand.IntN(90), 80)
				version = int(b.server.Do("PUT", "Observation/"+id, resource).Get("meta.versionId").Int())
			}
			writes++
			if writes%3 == 0 {
				go survivor.Intake().Do("POST", "events", rig.Event("Updated", id, version))
			}
		}
	})
	rig.Eventually(t, "there is something to erase", func() bool {
		return b.sql(`SELECT to_regclass('bp')`) != "" &&
			b.sql(`SELECT count(*) > 0 FROM bp WHERE patient_id = 'p0'`) == "t"
	})
	o.Run(0, "erase", "Patient/p0", "--yes")

	var goroutines, memory []float64
	for round := 0; time.Now().Before(end); round++ {
		renewing := o.Start("renew", "--subscribe")
		victims := []*stack.Service{nil, services.Postgres.Service, nil, services.Azurite.Service, nil, services.HAPI}
		if victim := victims[round%6]; victim == nil {
			mortal[round/2%2].Kill()
			mortal[round/2%2] = o.Serve()
		} else {
			victim.Kill()
			time.Sleep(10 * time.Second)
			rig.Must(t, victim.Start())
		}
		time.Sleep(30 * time.Second)
		renewing.Wait()
		b.equal(b.sql(`SELECT count(*) FROM bp WHERE patient_id = 'p0'`), "0")
		goroutines = append(goroutines, survivor.Metric("go_goroutines"))
		memory = append(memory, float64(int(survivor.Metric("process_resident_memory_bytes")/1e6)))
	}
	writer.Wait()

	b.awaitDeclared()
	want := slices.DeleteFunc(b.server.BPRows(), func(row string) bool { return strings.Contains(row, "|p0|") })
	rig.Eventually(t, "the view equals the server, with no verify", func() bool {
		return slices.Equal(rig.SQL(t, b.database, rig.BPQuery), want)
	})
	last := o.Start("renew", "--subscribe")
	last.Wait()
	counts := b.server.DueEventCounts()
	for _, plan := range b.server.Search("CarePlan?status=active") {
		id := plan.Get("id").Str
		unreported := counts[id] == 0 && !strings.Contains(last.Stdout(), "! CarePlan/"+id+" ")
		if counts[id] > 1 || unreported {
			t.Errorf("CarePlan/%s has %d Subscriptions", id, counts[id])
		}
	}
	for _, r := range b.standIn.TakeRequests() {
		reactivates := r.Method == "PUT" && strings.Contains(r.Body, `"requested"`)
		mayBeWritten := strings.HasPrefix(r.Path, "Subscription") || strings.Contains(r.Path, "-due-events")
		if reactivates || r.Method != "GET" && !mayBeWritten {
			t.Errorf("a forbidden write: %s %s", r.Method, r.Path)
		}
	}
	b.equal(b.managed("theirs").Get("meta.versionId").Str, bystander.Get("meta.versionId").Str)
	b.equal(rig.Depth(t, services.Azurite, "hints-poison"), 0)
	t.Logf("%d kills, %d writes tried, %d rows, %d plans covered\ngoroutines: %v\nresident MB: %v",
		len(memory), writes, len(want), len(counts), goroutines, memory)
	for name, samples := range map[string][]float64{"goroutines": goroutines, "memory": memory} {
		if half := len(samples) / 2; slices.Min(samples[half:]) > 1.25*slices.Max(samples[:half+1]) {
			t.Errorf("%s grew: %v", name, samples)
		}
	}
}
