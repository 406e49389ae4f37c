package rig

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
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

// Empty takes a stack back to how it started, apart from the operator's databases.
func Empty(t T, services *stack.Stack) {
	server := FHIR{T: t, URL: services.HAPIURL}
	services.StandIn.Reset(firearrow.Switches{})
	// Deleting takes them out of HAPI's matcher, which an expunge does not.
	Eventually(t, "none is activating", func() bool {
		return len(server.Search("Subscription?status=requested&type=message,rest-hook")) == 0
	})
	Eventually(t, "no Subscription is left", func() bool {
		subscriptions := server.Search("Subscription?")
		Parallel(4, len(subscriptions), func(i int) {
			server.Do("DELETE", "Subscription/"+subscriptions[i].Get("id").Str, "")
		})
		return len(subscriptions) == 0
	})
	AwaitMatcher(t, services)
	const everything = `{"resourceType":"Parameters","parameter":[{"name":"expungeEverything","valueBoolean":true}]}`
	server.OK("POST", "$expunge", everything)
	queues, err := services.Azurite.Client.NewListQueuesPager(nil).NextPage(context.Background())
	Must(t, err)
	for _, queue := range queues.Queues {
		_, err := services.Azurite.Client.DeleteQueue(context.Background(), *queue.Name, nil)
		Must(t, err)
	}
}

// AwaitOutbox must come before a delete whose notification matters. HAPI files that under the last write's key, and
// loses it if its poller is just passing that write on.
func AwaitOutbox(t T, services *stack.Stack) {
	Eventually(t, "HAPI has passed on every change", func() bool {
		return SQL(t, services.HAPIPostgres.URL("hapi"), "SELECT count(*) FROM hfj_resource_modified")[0] == "0"
	})
}

// AwaitMatcher waits until HAPI has matched every change so far. Until it has matched a Subscription's create, it may
// write that first version back over any later one, even if the Subscription reads active.
func AwaitMatcher(t T, services *stack.Stack) {
	AwaitOutbox(t, services)
	hapi := FHIR{T: t, URL: strings.TrimSuffix(services.HAPIURL, "/fhir")}
	Eventually(t, "HAPI has matched every change", func() bool { return hapi.OK("GET", "matching", "").Text == "0" })
}
