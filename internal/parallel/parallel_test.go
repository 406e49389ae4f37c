package parallel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAPanicFailsOnlyItsOwnItem(t *testing.T) {
	for _, items := range [][]int{{0}, {0, 1, 2}} {
		var done atomic.Int64
		err := Each(2, items, func(_, item int) error {
			done.Add(int64(min(1, 2/item)))
			return nil
		})
		if err == nil || !strings.Contains(err.Error(), "divide by zero") || int(done.Load()) != len(items)-1 {
			t.Errorf("%v: %d were done, with %v", items, done.Load(), err)
		}
	}
}

func TestAllStopsAtAPanic(t *testing.T) {
	var started atomic.Int64
	err := All(t.Context(), 1, make([]int, 100), func(context.Context, int, int) error {
		started.Add(1)
		panic("oops")
	})
	if err == nil || !strings.Contains(err.Error(), "oops") || started.Load() != 1 {
		t.Errorf("%d were started, with %v", started.Load(), err)
	}
}

func TestEachKeepsToItsLimitAndJoinsErrorsInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int64
		release := make(chan struct{})
		result := make(chan error)
		go func() {
			result <- Each(2, []string{"a", "b", "c"}, func(i int, item string) error {
				started.Add(1)
				<-release
				return fmt.Errorf("%d %s", i, item)
			})
		}()
		synctest.Wait()
		if started.Load() != 2 {
			t.Errorf("%d were started under a limit of 2", started.Load())
		}
		close(release)
		if got := fmt.Sprint(<-result); got != "0 a\n1 b\n2 c" {
			t.Errorf("got %q", got)
		}
	})
}

func TestAllIsNoSuccessIfItsContextHasEnded(t *testing.T) {
	var sum atomic.Int64
	add := func(_ context.Context, _ int, item int64) error {
		sum.Add(item)
		return nil
	}
	ctx, cancel := context.WithCancel(t.Context())
	if err := All(ctx, 0, []int64{1, 2, 3}, add); err != nil || sum.Load() != 6 {
		t.Errorf("the sum is %d, with %v", sum.Load(), err)
	}
	cancel()
	if err := All(ctx, 2, []int64{1, 2, 3}, add); !errors.Is(err, context.Canceled) || sum.Load() != 6 {
		t.Errorf("once cancelled, the sum is %d, with %v", sum.Load(), err)
	}
}

func TestEveryWaitsOnePeriodAndNeverOverlaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 45*time.Second)
		defer cancel()
		began := time.Now()
		var seconds []float64
		Every(ctx, 10*time.Second, func() {
			seconds = append(seconds, time.Since(began).Seconds())
			if len(seconds) == 1 {
				time.Sleep(25 * time.Second)
			}
		})
		if !slices.Equal(seconds, []float64{10, 35, 40}) {
			t.Errorf("it was called at %v", seconds)
		}
	})
}
