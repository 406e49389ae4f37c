package reconcile

import (
	"cmp"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// Sample limits which criteria a watch tries as searches, for someone who is waiting.
type Sample struct {
	// Most is how many it tries.
	Most int
	// Vouched is a time at which all were tried and accepted. Those that have not changed since are not tried again.
	Vouched time.Time
}

// choose takes one of each shape before a second of any, and the latest first. It counts those that nothing vouches for
// and that it leaves out.
func (s Sample) choose(candidates []listed) (chosen []listed, untried int) {
	candidates = slices.DeleteFunc(candidates, func(l listed) bool {
		return l.sample.Updated.Before(s.Vouched.Add(-lateCommit))
	})
	slices.SortFunc(candidates, func(a, b listed) int {
		return cmp.Or(b.sample.Updated.Compare(a.sample.Updated), cmp.Compare(a.id, b.id))
	})
	ofShape, place := map[string]int{}, map[string]int{}
	for _, l := range candidates {
		criteria, _ := subscriptions.ParseCriteria(l.sample.Criteria)
		place[l.id] = ofShape[criteria.Shape()]
		ofShape[criteria.Shape()]++
	}
	slices.SortStableFunc(candidates, func(a, b listed) int { return cmp.Compare(place[a.id], place[b.id]) })
	chosen = candidates[:min(len(candidates), s.Most)]
	return chosen, len(candidates) - len(chosen)
}
