package intake

import (
	"context"
	"errors"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/parallel"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/queues"
)

const (
	// maxTries is how often a message may fail for a reason of its own.
	maxTries = 5
	// batchesInFlight lets one batch be deleted while the next is read and stored.
	batchesInFlight = 3
	callsInFlight   = 8
	longestPoll     = 500 * time.Millisecond
	// longestHoldUp is the most that the hints of a type that hangs or fails delay the next batch.
	longestHoldUp = time.Second
)

// Queue is the operator's own queue.
type Queue interface {
	Take(ctx context.Context, hide time.Duration) ([]queues.Message, error)
	Done(ctx context.Context, m queues.Message) error
	PutBack(ctx context.Context, m queues.Message, delay time.Duration) error
	SetAside(ctx context.Context, m queues.Message) error
}

// Consumer takes hints from the operator's own queue.
type Consumer struct {
	Queue   Queue
	Batcher *Batcher
	// Hide is how long a message stays hidden once taken: the wait before its next try, or after a crash.
	Hide time.Duration
	// FirstDelay is how long messages are put back for when an outage begins. It doubles up to LongestDelay.
	FirstDelay, LongestDelay time.Duration
	Count                    func(route, outcome string)
	Log                      *zap.Logger

	// delay is zero while there is no outage.
	delay atomic.Int64
}

// Run returns when ctx has ended and the messages in hand are settled.
func (c *Consumer) Run(ctx context.Context) {
	var batches sync.WaitGroup
	places := make(chan struct{}, batchesInFlight)
	var poll time.Duration
	failing := false
	for ctx.Err() == nil {
		messages, err := c.Queue.Take(ctx, c.Hide)
		if err != nil && !failing && ctx.Err() == nil {
			c.Log.Warn("the intake queue cannot be read", zap.Error(err))
		}
		failing = err != nil
		poll = min(2*poll+10*time.Millisecond, longestPoll)
		if len(messages) > 0 {
			poll = 0
			places <- struct{}{}
			batches.Go(func() {
				leave := sync.OnceFunc(func() { <-places })
				defer leave()
				defer time.AfterFunc(longestHoldUp, leave).Stop()
				err := parallel.Catch(func() error { return c.process(context.WithoutCancel(ctx), messages) })
				if err != nil {
					c.Log.Warn("a message was not settled, and will appear again", zap.Error(err))
				}
			})
		}
		// In an outage, a backlog is not run at the server as fast as it can be read.
		outagePause := min(time.Duration(c.delay.Load())/10, longestHoldUp)
		select {
		case <-time.After(max(poll, outagePause)):
		case <-ctx.Done():
		}
	}
	batches.Wait()
}

func (c *Consumer) process(ctx context.Context, messages []queues.Message) error {
	calls, _ := parallel.WithContext(ctx) // One call that fails is no reason to drop the others.
	calls.SetLimit(callsInFlight)
	settle := func(outcome string, call func() error) {
		calls.Go(func() error {
			err := call()
			if err == nil {
				c.Count("queue", outcome)
			}
			return err
		})
	}
	setAside := func(m queues.Message, why error) {
		c.Log.Warn("a message is set aside", zap.String("message", m.ID), zap.Error(why))
		settle(outcomePoison, func() error { return c.Queue.SetAside(ctx, m) })
	}
	var hints []projection.Hint
	var hinted []queues.Message
	for _, m := range messages {
		hint, err := DecodeMessage(m.Text)
		if err != nil {
			setAside(m, err)
			continue
		}
		hints = append(hints, hint)
		hinted = append(hinted, m)
	}
	var delay time.Duration
	serving := map[string]bool{}
	for i, result := range c.Batcher.Submit(hints) {
		m := hinted[i]
		switch {
		case result.Err == nil:
			settle(string(result.Outcome), func() error { return c.Queue.Done(ctx, m) })
		case !c.isItsOwnFault(ctx, hints[i].Type, result.Err, serving):
			if delay == 0 {
				delay = c.backOff(result.Err)
			}
			settle(outcomePutBack, func() error { return c.Queue.PutBack(ctx, m, delay) })
		case m.Tries >= maxTries:
			setAside(m, result.Err)
		default:
			c.Count("queue", outcomeFailed) // It appears again by itself, with one more try spent.
		}
	}
	if delay == 0 && len(hints) > 0 {
		c.delay.Store(0)
	}
	return calls.Wait()
}

// isItsOwnFault is true when the server fails for this resource and serves others of its type.
func (c *Consumer) isItsOwnFault(ctx context.Context, resourceType string, err error, serving map[string]bool) bool {
	if _, fromServer := errors.AsType[*fhir.Error](err); !fromServer || fhir.Unavailable(err) {
		return false
	}
	if _, asked := serving[resourceType]; !asked {
		anyOne := url.Values{"_count": {"1"}, "_elements": {"id"}}
		_, err := c.Batcher.Handler.FHIR.First(ctx, fhir.Query{Type: resourceType, Params: anyOne, Unstored: true})
		serving[resourceType] = err == nil
	}
	return serving[resourceType]
}

func (c *Consumer) backOff(cause error) time.Duration {
	delay := min(max(2*time.Duration(c.delay.Load()), c.FirstDelay), c.LongestDelay)
	if c.delay.Swap(int64(delay)) == 0 {
		c.Log.Warn("messages are put back until this ends", zap.Error(cause))
	}
	return delay
}
