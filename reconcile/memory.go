package reconcile

import (
	"reflect"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// A field is contested once it has been put right this often within this time.
const (
	contestEdits  = 3
	contestWindow = time.Hour
)

// memory is what earlier passes learned about one declaration. A command starts with none, so it edits a field that
// run leaves alone as contested.
type memory struct {
	declared subscriptions.Declared
	edits    map[string][]time.Time
	// clampedEnd is the end that the server granted instead of the one asked for. It is left until retryEnd.
	clampedEnd, retryEnd time.Time
	past                 past
	// stop is the record of why it is off, if it is and there is one.
	stop *report.Audit
}

// past says whether the Subscription has ever delivered as it is now declared.
type past int

const (
	notKnown past = iota
	hasDelivered
	neverDelivered
)

// memory starts afresh when the declaration changes, so that a rollout or a rollback is never contested.
func (r *Reconciler) memory(d subscriptions.Declared) *memory {
	if r.memories == nil {
		r.memories = map[string]*memory{}
	}
	if m := r.memories[d.Name]; m == nil || !reflect.DeepEqual(m.declared, d) {
		r.memories[d.Name] = &memory{declared: d, edits: map[string][]time.Time{}}
	}
	return r.memories[d.Name]
}

func (m *memory) noteEdit(change report.Change, now time.Time) {
	for _, f := range change.Fields {
		if f.Name != subscriptions.FieldEnd { // Leaving an end alone would let it run out.
			m.edits[f.Name] = append(m.edits[f.Name], now)
		}
	}
}

func (m *memory) contested(now time.Time) []string {
	var fields []string
	for name, times := range m.edits {
		m.edits[name] = slices.DeleteFunc(times, func(t time.Time) bool { return now.Sub(t) > contestWindow })
		if len(m.edits[name]) >= contestEdits {
			fields = append(fields, name)
		}
	}
	return fields
}

// noteGrantedEnd remembers an end that the server cut short when it was just written.
func (m *memory) noteGrantedEnd(observed subscriptions.Observed) {
	if len(observed.Copies) == 0 {
		return
	}
	live := slices.MinFunc(observed.Copies, subscriptions.First)
	if m.declared.EndIsNear(live, observed.Now) {
		m.clampedEnd = live.End
		m.retryEnd = observed.Now.Add(max(live.End.Sub(observed.Now)/2, time.Minute))
	}
}

// endIsClamped reports whether the server has cut an end short, and it is too soon to ask again.
func (m *memory) endIsClamped(observed subscriptions.Observed) bool {
	if len(observed.Copies) == 0 {
		return false
	}
	live := slices.MinFunc(observed.Copies, subscriptions.First)
	return live.End.Equal(m.clampedEnd) && observed.Now.Before(m.retryEnd)
}
