package intake

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/parallel"
	"github.com/fhiroperator/fhir-operator/internal/projection"
)

const (
	// batchSize is the most hints handled together, which is one search.
	batchSize  = projection.FetchBatch
	maxPending = 50_000
	// handleTimeout leaves time to answer within the 30 s that Event Grid allows.
	handleTimeout = 25 * time.Second
)

var errBusy = errors.New("too many hints are waiting")

// Batcher hands hints to the projection's handler. While every worker is busy, hints gather into the next batch. Each
// resource type has workers and a limit of its own, so one that hangs holds up no other.
type Batcher struct {
	// Targets returns the definitions to write for a type. It returns none for a type that no view has.
	Targets func(ctx context.Context, resourceType string) ([]projection.Target, error)
	// Stale is called when Targets has returned a definition that is retired.
	Stale   func()
	Handler *projection.Handler
	Workers int

	mu    sync.Mutex
	lanes map[string]*lane
}

// lane is the hints of one type.
type lane struct {
	pending []*ticket
	working int
}

// ticket is one hint on its way.
type ticket struct {
	hint   projection.Hint
	result *projection.Result
	done   *sync.WaitGroup
	// expires is when its sender has given up.
	expires time.Time
}

// Submit returns when every hint is committed or has failed.
func (b *Batcher) Submit(hints []projection.Hint) []projection.Result {
	results := make([]projection.Result, len(hints))
	expires := time.Now().Add(handleTimeout)
	var done sync.WaitGroup
	byType := map[string][]*ticket{}
	for i, hint := range hints {
		byType[hint.Type] = append(byType[hint.Type], &ticket{hint, &results[i], &done, expires})
	}
	done.Add(len(hints))
	for resourceType, tickets := range byType {
		if !b.enqueue(resourceType, tickets) {
			answer(tickets, repeat(projection.Result{Err: errBusy}, len(tickets)))
		}
	}
	done.Wait()
	return results
}

func answer(tickets []*ticket, results []projection.Result) {
	for i, t := range tickets {
		*t.result = results[i]
		t.done.Done()
	}
}

func repeat(result projection.Result, n int) []projection.Result {
	return slices.Repeat([]projection.Result{result}, n)
}

// enqueue says whether there was room.
func (b *Batcher) enqueue(resourceType string, tickets []*ticket) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.lanes == nil {
		b.lanes = map[string]*lane{}
	}
	l := cmp.Or(b.lanes[resourceType], new(lane))
	if len(l.pending)+len(tickets) > maxPending {
		return false
	}
	b.lanes[resourceType] = l
	l.pending = append(l.pending, tickets...)
	for wanted := (len(l.pending) + batchSize - 1) / batchSize; wanted > 0 && l.working < b.Workers; wanted-- {
		l.working++
		go b.work(resourceType)
	}
	return true
}

// take returns a lane's next batch. If there is none, its worker must end.
func (b *Batcher) take(resourceType string) []*ticket {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := b.lanes[resourceType]
	batch := l.pending[:min(len(l.pending), batchSize)]
	l.pending = l.pending[len(batch):]
	if len(batch) == 0 {
		l.working--
	}
	if l.working == 0 {
		delete(b.lanes, resourceType)
	}
	return batch
}

func (b *Batcher) work(resourceType string) {
	for batch := b.take(resourceType); len(batch) > 0; batch = b.take(resourceType) {
		var results []projection.Result
		err := parallel.Catch(func() error {
			results = b.handle(batch)
			return nil
		})
		if err != nil {
			results = repeat(projection.Result{Err: err}, len(batch))
		}
		answer(batch, results)
	}
}

func (b *Batcher) handle(tickets []*ticket) []projection.Result {
	ctx, cancel := context.WithDeadline(context.Background(), tickets[len(tickets)-1].expires)
	defer cancel()
	hints := make([]projection.Hint, len(tickets))
	for i, t := range tickets {
		hints[i] = t.hint
	}
	results := b.project(ctx, hints)
	if errors.Is(results[0].Err, projection.ErrRetired) {
		b.Stale()
		results = b.project(ctx, hints)
	}
	return results
}

// project hands hints of one type to the definitions that are current.
func (b *Batcher) project(ctx context.Context, hints []projection.Hint) []projection.Result {
	targets, err := b.Targets(ctx, hints[0].Type)
	switch {
	case err != nil:
		return repeat(projection.Result{Err: err}, len(hints))
	case len(targets) == 0:
		return repeat(projection.Result{Outcome: projection.Ignored}, len(hints))
	}
	return b.Handler.Handle(ctx, targets, hints)
}
