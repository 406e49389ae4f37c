package parallel

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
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
	if err == nil || !strings.Contains(err.Error(), "oops") || started.Load() > 2 {
		t.Errorf("%d were started, with %v", started.Load(), err)
	}
}
