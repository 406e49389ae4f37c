package sim

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"
)

// turns lets an operator's goroutines go on one at a time.
type turns struct {
	mu      sync.Mutex
	waiting []turn
}

// turn is one goroutine that waits. Its name orders it among the others, whichever came first.
type turn struct {
	name  string
	given chan struct{}
}

// step is the gap between two things that an operator does, in which anything may happen.
func (o *operator) step(ctx context.Context, name string) error {
	t := turn{name, make(chan struct{})}
	o.turns.mu.Lock()
	o.turns.waiting = append(o.turns.waiting, t)
	o.turns.mu.Unlock()
	<-t.given
	return ctx.Err()
}

// take removes the turn that the seed chooses.
func (t *turns) take(w *world) (turn, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.waiting) == 0 {
		return turn{}, false
	}
	if len(t.waiting) > 1 {
		w.seen.parallel.Add(1)
	}
	slices.SortFunc(t.waiting, func(a, b turn) int { return strings.Compare(a.name, b.name) })
	i := w.IntN(len(t.waiting))
	chosen := t.waiting[i]
	t.waiting = slices.Delete(t.waiting, i, i+1)
	return chosen, true
}

// drive runs one of an operator's jobs to its end.
func drive[T any](o *operator, job func() T) (result T) {
	w := o.w
	var done atomic.Bool
	go func() {
		defer done.Store(true)
		result = job()
	}()
	for synctest.Wait(); !done.Load(); synctest.Wait() {
		next, found := o.turns.take(w)
		if !found {
			time.Sleep(50 * time.Millisecond) // The job is waiting for a timer, on synctest's clock.
			continue
		}
		if o.ctx.Err() == nil {
			o.meanwhile()
		}
		close(next.given)
	}
	return result
}

func (o *operator) meanwhile() {
	w := o.w
	if w.calm || w.chance(60) {
		w.activateAll()
	}
	for !w.calm && w.depth < 3 && w.chance([]int{1: 12, 2: 2}[w.depth]) {
		w.act()
	}
	if !w.calm && w.IntN(200) == 0 {
		o.crash()
	}
}
