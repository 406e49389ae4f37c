package sim

import (
	"net/url"
	"strconv"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/projection"
)

// act does one thing that the seed chooses.
func (w *world) act() {
	w.depth++
	defer func() { w.depth-- }()
	w.now = w.now.Add(time.Duration(w.IntN(2)) * time.Millisecond) // Some writes share a time.
	switch n := w.IntN(100); {
	case n < 31:
		w.writeObservation()
	case n < 36:
		w.accident()
	case n < 40:
		w.commitLate()
	case n < 44:
		w.FHIR.Put(rig.CarePlan("plan"+strconv.Itoa(w.IntN(4)), pick(w, "active", "active", "completed")))
	case n < 50:
		w.tamper()
	case n < 53:
		w.rivalSweeper()
	case n < 55:
		w.erase("p" + strconv.Itoa(w.IntN(4)))
	case n < 60:
		if w.depth == 1 { // No step of a job takes minutes.
			w.activateAll()
			w.now = w.now.Add(pick(w, time.Minute, 10*time.Minute, 25*time.Hour))
		}
	default:
		w.operate()
	}
}

func (w *world) erase(patient string) {
	subjects := []projection.Ref{{Type: "Patient", ID: patient}}
	_, err := postgres.Projection{DB: w.db}.Erase(w.Context(), subjects, "sim", true)
	rig.Must(w, err)
	w.erased = append(w.erased, patient)
}

// patientOf ties each resource to one Patient, so that what an erasure must keep out is easy to tell.
func patientOf(n int) string { return "p" + strconv.Itoa(n%4) }

// observations is how many resources are written again and again.
const observations = 8

func (w *world) observation(n int) string {
	status := pick(w, "final", "final", "amended", "entered-in-error")
	return rig.BP("o"+strconv.Itoa(n), patientOf(n), status, 90+w.IntN(90), 80)
}

// accident is one of the server's that no notification tells of.
func (w *world) accident() {
	id := "o" + strconv.Itoa(w.IntN(observations))
	exists := w.FHIR.Do("GET", "Observation/"+id, "").Status == 200
	switch choice := w.IntN(7); {
	case choice == 0 && exists:
		w.Server.Damage("Observation", id)
	case choice == 1 && exists:
		w.Server.BulkDelete("Observation", id)
	case choice == 2:
		w.withheldWrites++
		id := "hidden" + strconv.Itoa(w.withheldWrites)
		w.FHIR.Put(rig.Edit(rig.BP(id, "withheld", "final", 120, 80), "meta.tag.0.code", "hidden"))
	case choice == 3 && w.depth == 1:
		w.sweepOnAFastClock()
	case choice == 4 && exists && w.rough:
		w.Server.BeginExpunge("Observation", id)
	case choice == 5 && w.rough:
		w.Server.Restore("Observation", w.now.Add(-pick(w, 3*time.Millisecond, 2*time.Minute, time.Hour)))
	}
}

// sweepOnAFastClock lets nothing be written meanwhile, so that no resource is dated ahead.
func (w *world) sweepOnAFastClock() {
	w.lead = 10 * time.Minute
	w.calm = true
	w.newOperator().sweep(mirror.SweepRequest{})
	w.lead = 0
	w.calm = false
}

func (w *world) writeObservation() {
	n := w.IntN(observations)
	hint := projection.Hint{Type: "Observation", ID: "o" + strconv.Itoa(n)}
	current := w.FHIR.Do("GET", "Observation/"+hint.ID, "")
	switch choice := w.IntN(10); {
	case choice == 0 && w.rough && current.Status != 404:
		w.FHIR.Expunge("Observation/" + hint.ID)
		return
	case choice < 2 && current.Status == 200:
		w.FHIR.OK("DELETE", "Observation/"+hint.ID, "")
		hint.Deleted = true
		hint.Version = current.Get("meta.versionId").Int()
	default:
		hint.Version = w.FHIR.Put(w.observation(n)).Get("meta.versionId").Int()
	}
	w.hints = append(w.hints, hint)
}

// commitLate creates or updates a resource in a transaction that began a while ago. Its hint is lost.
func (w *world) commitLate() {
	late := time.Duration(w.Int64N(int64(overlap)))
	if w.rough && w.chance(50) {
		late += overlap
	}
	n := w.IntN(observations)
	updated := w.FHIR.Do("GET", "Observation/o"+strconv.Itoa(n), "").Get("meta.lastUpdated")
	if updated.Exists() && updated.Time().Before(w.now.Add(-late)) {
		w.Server.Load("Observation", "o"+strconv.Itoa(n), w.observation(n), w.now.Add(-late))
		return
	}
	w.lateWrites++
	id := "late" + strconv.Itoa(w.lateWrites)
	w.Server.Load("Observation", id, rig.BP(id, patientOf(w.lateWrites), "final", 120, 80), w.now.Add(-late))
}

func (w *world) tamper() {
	d := pick(w, rig.Defaults()...)
	copies := w.FHIR.Search("Subscription?_tag=" + d[0])
	switch choice := w.IntN(3); {
	case choice == 0 || len(copies) == 0:
		w.FHIR.Create(rig.Subscription(d[0], d[1], d[2]))
	case choice == 1:
		w.FHIR.OK("DELETE", "Subscription/"+pick(w, copies...).Get("id").Str, "")
	default:
		w.FHIR.Put(rig.Edit(pick(w, copies...).Raw, pick(w, "criteria", "channel.endpoint"), "Goal?status=draft"))
	}
}

// rivalSweeper does what Projo's own sweepers do, with a tag system of its own and no conditions.
func (w *world) rivalSweeper() {
	d := pick(w, rig.Defaults()...)
	tag := "https://projo.example/managed|" + d[0]
	copies := w.FHIR.Search("Subscription?_tag=" + url.QueryEscape(tag))
	if len(copies) == 0 {
		w.FHIR.Create(rig.Subscription(tag, d[1], d[2]))
		return
	}
	for _, extra := range copies[1:] {
		w.FHIR.OK("DELETE", "Subscription/"+extra.Get("id").Str, "")
	}
}

// operate has an idle operator do one job. Its errors are the faults' doing, and the invariants are what count.
func (w *world) operate() {
	i := w.IntN(len(w.operators))
	o := w.operators[i]
	if o.busy {
		return
	}
	o.busy = true
	switch n := w.IntN(20); {
	case n < 4:
		o.reconcile()
	case n < 7:
		o.renew()
	case n < 12:
		o.sweep(mirror.SweepRequest{Rebuild: w.chance(30), ProofLasts: pick(w, 0, 0, overlap/2)})
	case n < 13:
		o.verify()
	default:
		// Hints are drawn and never removed, so they come repeated, reordered, or not at all.
		hints := make([]projection.Hint, 1+w.IntN(3))
		for i := range hints {
			hints[i] = w.hints[len(w.hints)-1-w.IntN(min(len(w.hints), 6))]
		}
		o.handle(hints)
	}
	o.busy = false
	if o.ctx.Err() != nil {
		w.operators[i] = w.newOperator()
	}
}
