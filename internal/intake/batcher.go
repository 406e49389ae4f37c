package intake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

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

// Batcher hands hints to the projection's handler. While every worker is busy, hints gather into the next batch.
type Batcher struct {
	// Targets returns the definitions to write for a type. It returns none for a type that no view has.
	Targets func(ctx context.Context, resourceType string) ([]projection.Target, error)
	// Stale is called when Targets has returned a definition that is retired.
	Stale   func()
	Handler *projection.Handler
	Workers int

	mu      sync.Mutex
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
	results, expires := make([]projection.Result, len(hints)), time.Now().Add(handleTimeout)
	var done sync.WaitGroup
	b.mu.Lock()
	full := len(b.pending)+len(hints) > maxPending
	for i, hint := range hints {
		if full {
			results[i].Err = errBusy
			continue
		}
		done.Add(1)
		b.pending = append(b.pending, &ticket{hint, &results[i], &done, expires})
	}
	for wanted := (len(b.pending) + batchSize - 1) / batchSize; wanted > 0 && b.working < b.Workers; wanted-- {
		b.working++
		go b.work()
	}
	b.mu.Unlock()
	done.Wait()
	return results
}

func (b *Batcher) work() {
	for {
		b.mu.Lock()
		batch := b.pending[:min(len(b.pending), batchSize)]
		if b.pending = b.pending[len(batch):]; len(batch) == 0 {
			b.pending = nil
			b.working--
			b.mu.Unlock()
			return
		}
		b.mu.Unlock()
		byType := map[string][]*ticket{}
		for _, t := range batch {
			byType[t.hint.Type] = append(byType[t.hint.Type], t)
		}
		for _, tickets := range byType {
			for i, result := range b.handle(tickets) {
				*tickets[i].result = result
				tickets[i].done.Done()
			}
		}
	}
}

func (b *Batcher) handle(tickets []*ticket) (results []projection.Result) {
	all := func(result projection.Result) []projection.Result {
		return slices.Repeat([]projection.Result{result}, len(tickets))
	}
	defer func() {
		if cause := recover(); cause != nil {
			results = all(projection.Result{Err: fmt.Errorf("the handler panicked: %v", cause)})
		}
	}()
	ctx, cancel := context.WithDeadline(context.Background(), tickets[len(tickets)-1].expires)
	defer cancel()
	hints := make([]projection.Hint, len(tickets))
	for i, t := range tickets {
		hints[i] = t.hint
	}
	for retried := false; ; retried = true {
		targets, err := b.Targets(ctx, hints[0].Type)
		switch {
		case err != nil:
			results = all(projection.Result{Err: err})
		case len(targets) == 0:
			return all(projection.Result{Outcome: projection.Ignored})
		default:
			results = b.Handler.Handle(ctx, targets, hints)
		}
		if retried || !errors.Is(results[0].Err, projection.ErrRetired) {
			return results
		}
		b.Stale()
	}
}
