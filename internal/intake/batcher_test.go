package intake

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/internal/projection"
)

func hintsOf(resourceType string, n int) []projection.Hint {
	return slices.Repeat([]projection.Hint{{Type: resourceType, ID: "a"}}, n)
}

// batcherWith has one worker for each type, and no views: a batch fails as lookUp does, or else is ignored.
func batcherWith(lookUp func(ctx context.Context, resourceType string) error) *Batcher {
	return &Batcher{Workers: 1, Targets: func(ctx context.Context, resourceType string) ([]projection.Target, error) {
		return nil, lookUp(ctx, resourceType)
	}}
}

func TestHintsGatherWhileTheWorkerIsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		batches := 0
		release := make(chan struct{})
		b := batcherWith(func(context.Context, string) error {
			batches++
			<-release
			return nil
		})
		outcomes := make(chan projection.Outcome)
		const senders = 1 + batchSize + 1
		for range senders {
			go func() { outcomes <- b.Submit(hintsOf("Task", 1))[0].Outcome }()
			synctest.Wait()
		}
		close(release)
		for range senders {
			expect.Equal(t, <-outcomes, projection.Ignored)
		}
		synctest.Wait()
		expect.Equal(t, []int{batches, len(b.lanes)}, []int{3, 0})
	})
}

func TestATypeThatHangsTimesOutAndHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := batcherWith(func(ctx context.Context, resourceType string) error {
			if resourceType == "Observation" {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		began := time.Now()
		hung := make(chan error)
		go func() { hung <- b.Submit(hintsOf("Observation", 1))[0].Err }()
		synctest.Wait()
		expect.Equal(t, b.Submit(hintsOf("Task", 1))[0].Outcome, projection.Ignored)
		expect.Equal(t, time.Now(), began)
		expect.Equal(t, fmt.Sprint(<-hung), "context deadline exceeded")
		expect.Equal(t, time.Since(began), handleTimeout)
	})
}

func TestTooManyHintsOfOneTypeAreRefused(t *testing.T) {
	b := batcherWith(func(context.Context, string) error { return nil })
	results := b.Submit(append(hintsOf("Goal", 1), hintsOf("Task", maxPending+1)...))
	expect.Equal(t, results[0].Outcome, projection.Ignored)
	expect.Equal(t, fmt.Sprint(results[1].Err), "too many hints are waiting")
}

func TestAPanicFailsOnlyItsBatch(t *testing.T) {
	b := batcherWith(func(context.Context, string) error { panic("oops") })
	for range 2 {
		expect.Equal(t, fmt.Sprint(b.Submit(hintsOf("Task", 2))[1].Err), "the operator panicked: oops")
	}
}

func TestARetiredDefinitionIsLookedUpOnceMore(t *testing.T) {
	for retirements, want := range map[int]error{1: nil, 5: projection.ErrRetired} {
		var calls []string
		b := batcherWith(func(context.Context, string) error {
			calls = append(calls, "targets")
			if len(calls) <= retirements {
				return projection.ErrRetired
			}
			return nil
		})
		b.Stale = func() { calls = append(calls, "stale") }
		expect.Equal(t, fmt.Sprint(b.Submit(hintsOf("Task", 1))[0].Err), fmt.Sprint(want))
		expect.Equal(t, calls, []string{"targets", "stale", "targets"})
	}
}
