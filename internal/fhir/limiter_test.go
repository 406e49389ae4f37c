package fhir

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestUrgentRequestsGoFirstAndOutlastAHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, order := newLimiter(1), make(chan string, 3)
		_ = l.acquire(t.Context(), false)
		for _, name := range []string{"backfill", "repair", "renewal"} {
			go func() {
				_ = l.acquire(t.Context(), name != "backfill")
				order <- name
			}()
			synctest.Wait()
		}
		time.Sleep(10 * patience)
		if len(order) != 1 {
			t.Fatalf("beside a request that hangs, %d got a slot, and only one may", len(order))
		}
		got := []string{<-order}
		l.release(sample{})
		for range 2 {
			l.release(sample{})
			got = append(got, <-order)
		}
		if !slices.Equal(got, []string{"repair", "renewal", "backfill"}) {
			t.Error(got)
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
					_ = l.acquire(t.Context(), false)
					time.Sleep(time.Second / 4)
					l.release(s)
				}
				return l.current()
			}
			if got := []int{after(10, healthy), after(3, strain), after(10, healthy)}; !slices.Equal(got, []int{8, 1, 8}) {
				t.Errorf("%s: %v", name, got)
			}
		})
	}
}
