package fhir

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// queue starts a request in each lane, in turn, and returns their slots as they are granted.
func queue(t *testing.T, l *limiter, lanes ...lane) chan *slot {
	granted := make(chan *slot, len(lanes))
	for _, lane := range lanes {
		go func() {
			if s, err := l.acquire(t.Context(), lane); err == nil {
				granted <- s
			}
		}()
		synctest.Wait()
	}
	return granted
}

func TestUrgentRequestsGoFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		load := lane{"Observation", ordinary}
		repair := lane{"Subscription", urgent}
		renewal := lane{"CarePlan", urgent}
		l := newLimiter(1)
		granted := queue(t, l, load, load, repair, renewal)
		var order []lane
		for range 4 {
			s := <-granted
			order = append(order, s.lane)
			l.release(s, sample{})
		}
		if !slices.Equal(order, []lane{load, repair, renewal, load}) {
			t.Error(order)
		}
	})
}

func TestRequestsThatHangLeaveOneSlotToEachOtherLane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hung := lane{"Observation", ordinary}
		other := lane{"Task", ordinary}
		repair := lane{"Subscription", urgent}
		l := newLimiter(2)
		granted := queue(t, l, hung, hung, hung, other, other, repair, repair)
		if len(granted) != 2 {
			t.Fatalf("%d slots were granted under a limit of 2", len(granted))
		}
		time.Sleep(10 * patience)
		var lanes []lane
		for len(granted) > 0 {
			lanes = append(lanes, (<-granted).lane)
		}
		if len(lanes) != 4 || !slices.Contains(lanes, other) || !slices.Contains(lanes, repair) {
			t.Error(lanes)
		}
	})
}

func TestTheLimitFallsUnderStrainAndComesBack(t *testing.T) {
	healthy := sample{took: 50 * time.Millisecond}
	for name, strain := range map[string]sample{"429 or 503": {overloaded: true}, "latency": {took: time.Second}} {
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(8)
			after := func(seconds int, s sample) int {
				for range seconds * 4 {
					slot, _ := l.acquire(t.Context(), lane{})
					time.Sleep(time.Second / 4)
					l.release(slot, s)
				}
				return l.current()
			}
			got := []int{after(10, healthy), after(3, strain), after(10, healthy)}
			if !slices.Equal(got, []int{8, 1, 8}) {
				t.Errorf("%s: %v", name, got)
			}
		})
	}
}
