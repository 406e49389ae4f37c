package intake

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/queues"
)

// scriptedQueue stands in for the queue. It gives one batch for each Take, and notes how messages are settled.
type scriptedQueue struct {
	batches            [][]queues.Message
	takeErr, settleErr error

	mu      sync.Mutex
	settled []string
	counted []string
}

func (q *scriptedQueue) Take(context.Context, time.Duration) ([]queues.Message, error) {
	if len(q.batches) == 0 {
		return nil, q.takeErr
	}
	next := q.batches[0]
	q.batches = q.batches[1:]
	return next, nil
}

func (q *scriptedQueue) settle(ctx context.Context, how string) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.settled = append(q.settled, how)
	return errors.Join(ctx.Err(), q.settleErr)
}

func (q *scriptedQueue) Done(ctx context.Context, m queues.Message) error {
	return q.settle(ctx, m.ID+" done")
}

func (q *scriptedQueue) PutBack(ctx context.Context, m queues.Message, delay time.Duration) error {
	return q.settle(ctx, m.ID+" back for "+delay.String())
}

func (q *scriptedQueue) SetAside(ctx context.Context, m queues.Message) error {
	return q.settle(ctx, m.ID+" aside")
}

func (q *scriptedQueue) count(_, outcome string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.counted = append(q.counted, outcome)
}

// consume runs a consumer for a minute of a bubble's time, and returns its warnings.
func consume(t *testing.T, q *scriptedQueue, b *Batcher) (warnings []string) {
	core, logs := observer.New(zap.WarnLevel)
	c := &Consumer{
		Queue:        q,
		Batcher:      b,
		FirstDelay:   time.Second,
		LongestDelay: 3 * time.Second,
		Count:        q.count,
		Log:          zap.New(core),
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	c.Run(ctx)
	slices.Sort(q.settled)
	slices.Sort(q.counted)
	for _, entry := range logs.All() {
		warnings = append(warnings, entry.Message)
	}
	return warnings
}

func message(id, resourceType string, tries int) queues.Message {
	return queues.Message{ID: id, Tries: tries, Text: `{"resourceType":"` + resourceType + `","id":"` + id + `"}`}
}

// downForObservations ignores every other type.
func downForObservations() *Batcher {
	return batcherWith(func(_ context.Context, resourceType string) error {
		if resourceType == "Observation" {
			return errors.New("the database is down")
		}
		return nil
	})
}

func TestAMalformedMessageIsSetAsideAndHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := &scriptedQueue{batches: [][]queues.Message{{{ID: "a", Text: "hello"}, message("b", "Task", 1)}}}
		expect.Equal(t, consume(t, q, downForObservations()), []string{"a message is set aside"})
		expect.Equal(t, q.settled, []string{"a aside", "b done"})
		expect.Equal(t, q.counted, []string{"Ignored", "Poison"})
	})
}

func TestAnOutagePutsMessagesBackForLongerUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failing := func(id string) queues.Message { return message(id, "Observation", maxTries) }
		q := &scriptedQueue{batches: [][]queues.Message{
			{failing("a"), failing("b")}, nil,
			{failing("c")}, nil,
			{failing("d")}, nil,
			{message("e", "Task", 1)}, nil,
			{failing("f")},
		}}
		const warning = "messages are put back until this ends"
		expect.Equal(t, consume(t, q, downForObservations()), []string{warning, warning})
		expect.Equal(t, q.settled, []string{
			"a back for 1s", "b back for 1s", "c back for 2s", "d back for 3s", "e done", "f back for 1s",
		})
	})
}

func TestOnlyAFaultOfItsOwnMakesAMessagePoison(t *testing.T) {
	putBack := []string{"first back for 1s", "last back for 1s"}
	for name, c := range map[string]struct {
		status           int
		path             string
		settled, counted []string
	}{
		"it alone is forbidden": {403, "Task/a", []string{"last aside"}, []string{"Failed", "Poison"}},
		"its type is forbidden": {403, "Task", putBack, []string{"PutBack", "PutBack"}},
		"the server is down":    {503, "Task/a", putBack, []string{"PutBack", "PutBack"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := rig.NewInMemory(t)
				m.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: c.status, Contains: c.path})
				client := m.Client().Once()
				b := batcherWith(func(ctx context.Context, resourceType string) error {
					_, err := client.Read(ctx, resourceType, "a")
					return err
				})
				b.Handler = &projection.Handler{FHIR: client}
				batch := []queues.Message{message("first", "Task", maxTries-1), message("last", "Task", maxTries)}
				q := &scriptedQueue{batches: [][]queues.Message{batch}}
				consume(t, q, b)
				expect.Equal(t, q.settled, c.settled)
				expect.Equal(t, q.counted, c.counted)
			})
		})
	}
}

func TestAQueueThatFailsIsLoggedOnceAndNothingIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := errors.New("down")
		q := &scriptedQueue{batches: [][]queues.Message{{message("a", "Task", 1)}, nil}, takeErr: down, settleErr: down}
		want := []string{"a message was not settled, and will appear again", "the intake queue cannot be read"}
		expect.Equal(t, consume(t, q, downForObservations()), want)
		expect.Equal(t, q.counted, []string{})
	})
}

func TestMessagesInHandAreSettledAfterTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := &scriptedQueue{batches: [][]queues.Message{{message("a", "Task", 1)}}}
		slow := batcherWith(func(context.Context, string) error {
			time.Sleep(2 * time.Minute)
			return nil
		})
		expect.Equal(t, consume(t, q, slow), []string{})
		expect.Equal(t, q.counted, []string{"Ignored"})
	})
}
