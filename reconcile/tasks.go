package reconcile

import (
	"sync"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/parallel"
)

// headStart is how long a task may take before the pass goes on without it.
const headStart = 2 * time.Second

// tasks runs the requests for one declaration after those for another, and side by side while one hangs.
type tasks struct {
	running *sync.WaitGroup
	// ended has a value if a task has ended since it was last read.
	ended chan struct{}
	// slow is the latest task that outlasted its head start.
	slow *task
}

func newTasks() tasks { return tasks{running: new(sync.WaitGroup), ended: make(chan struct{}, 1)} }

type task struct{ done chan struct{} }

func (t *task) isRunning() bool {
	if t == nil {
		return false
	}
	select {
	case <-t.done:
		return false
	default:
		return true
	}
}

// start hands an attempt over to work, and returns when that has ended or seems to hang.
func (t *tasks) start(a *attempt, work func()) {
	started := &task{done: make(chan struct{})}
	a.task = started
	t.running.Go(func() {
		if err := parallel.Catch(func() error { work(); return nil }); err != nil {
			a.err = err
		}
		close(started.done)
		select {
		case t.ended <- struct{}{}:
		default:
		}
	})
	if t.slow.isRunning() {
		return
	}
	select {
	case <-started.done:
	case <-time.After(headStart):
		t.slow = started
	}
}

func (t *tasks) wait() { t.running.Wait() }
