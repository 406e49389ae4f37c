package rig

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2"

	"github.com/fhiroperator/fhir-operator/dev/stack"
)

// NewDatabase makes an empty database and returns its URL.
func NewDatabase(t T, p *stack.Postgres) string {
	t.Helper()
	name, err := p.NewDatabase()
	Must(t, err)
	return p.URL(name)
}

// Peek returns the first 32 messages of a queue, or none if it does not exist.
func Peek(a *stack.Azurite, queue string) []*azqueue.PeekedMessage {
	options := &azqueue.PeekMessagesOptions{NumberOfMessages: new(int32(32))}
	reply, _ := a.Client.NewQueueClient(queue).PeekMessages(context.Background(), options)
	return reply.Messages
}

// Depth counts a queue's messages, hidden ones included.
func Depth(t T, a *stack.Azurite, queue string) int {
	t.Helper()
	properties, err := a.Client.NewQueueClient(queue).GetProperties(context.Background(), nil)
	Must(t, err)
	return int(*properties.ApproximateMessagesCount)
}

// Parallel calls work for each number below n, from so many goroutines.
func Parallel(workers, n int, work func(i int)) {
	var next atomic.Int64
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for i := next.Add(1) - 1; i < int64(n); i = next.Add(1) - 1 {
				work(int(i))
			}
		})
	}
	running.Wait()
}
