package rig

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2"
	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/dev/stack"
)

// Application reads a queue as Projo's do: it notes each message, and completes the resource that it is about.
type Application struct {
	server FHIR
	queue  *azqueue.QueueClient

	mu       sync.Mutex
	mode     Mode
	received map[string]int
}

// Mode is how an application treats its queue.
type Mode int

// The modes.
const (
	Handling Mode = iota
	// Down leaves the messages where they are.
	Down
	// Dropping takes them, and does nothing.
	Dropping
)

// StartApplication reads a queue until the end.
func StartApplication(server FHIR, azurite *stack.Azurite, queue string) *Application {
	a := &Application{server: server, queue: azurite.Client.NewQueueClient(queue), received: map[string]int{}}
	Repeat(server.T, 200*time.Millisecond, a.read)
	return a
}

// Repeat does work after each pause, until it is stopped or the end has come.
func Repeat(t T, pause time.Duration, work func()) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-time.After(pause):
				work()
			case <-stopping:
				return
			}
		}
	}()
	stop = sync.OnceFunc(func() {
		close(stopping)
		<-stopped
	})
	t.Cleanup(stop)
	return stop
}

// Set returns once no message is being treated in the old mode.
func (a *Application) Set(mode Mode) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.mode = mode
}

// Received counts the messages that it has handled, by Type/id.
func (a *Application) Received() map[string]int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.received)
}

func (a *Application) read() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.mode == Down {
		return
	}
	ctx := context.Background()
	// The queue may be missing.
	reply, _ := a.queue.DequeueMessages(ctx, &azqueue.DequeueMessagesOptions{NumberOfMessages: new(int32(32))})
	for _, m := range reply.Messages {
		if resource := gjson.Get(*m.MessageText, "payload.payload").Str; a.mode == Handling {
			a.received[ref(resource)]++
			if gjson.Get(resource, "resourceType").Str != "CarePlan" {
				a.server.Do("PUT", ref(resource), Edit(resource, "status", "completed"))
			}
		}
		_, _ = a.queue.DeleteMessage(ctx, *m.MessageID, *m.PopReceipt, nil)
	}
}
