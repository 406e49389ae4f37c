// Package queues works with Azure Storage Queues.
//
// It takes messages only from the operator's own queue and from poison queues: even a get without a delete would hide
// an application's message and spend one of its five tries. A message is copied before it is deleted, byte for byte,
// and the copy never expires. No error quotes a message or a credential.
package queues

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2/queueerror"

	"github.com/fhiroperator/fhir-operator/internal/input"
)

// batch is the most messages that Azure gives in one call.
const batch = 32

// Account is a storage account's queue service. It is safe for concurrent use.
type Account struct {
	connectionString *input.Secret

	mu       sync.Mutex
	client   *azqueue.ServiceClient
	madeFrom string
}

func options() *azqueue.ClientOptions {
	return &azqueue.ClientOptions{ClientOptions: azcore.ClientOptions{
		Retry: policy.RetryOptions{MaxRetries: 2, RetryDelay: 200 * time.Millisecond, TryTimeout: 10 * time.Second},
	}}
}

// FromConnectionString follows a connection string, which may be rotated.
func FromConnectionString(secret *input.Secret) (*Account, error) {
	a := &Account{connectionString: secret}
	_, err := a.queue("")
	return a, err
}

// FromIdentity uses an Azure identity.
func FromIdentity(serviceURL string, identity azcore.TokenCredential) (*Account, error) {
	client, err := azqueue.NewServiceClient(serviceURL, identity, options())
	return &Account{client: client}, err
}

func (a *Account) queue(name string) (*azqueue.QueueClient, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	value, err := a.connectionString.Value()
	if err != nil {
		return nil, err
	}
	if value != a.madeFrom {
		client, err := azqueue.NewServiceClientFromConnectionString(value, options())
		if err != nil {
			return nil, errors.New(
				"queues.connection_string is not valid: it needs AccountName and AccountKey, or a SharedAccessSignature, and for Azurite a QueueEndpoint",
			)
		}
		a.client, a.madeFrom = client, value
	}
	return a.client.NewQueueClient(name), nil
}

// errMissing is the cause of an error about a queue that does not exist.
var errMissing = errors.New("it does not exist: run operator queues ensure")

// with runs one call on a queue, and shortens its error to what is safe to show.
func (a *Account) with(name, step string, call func(*azqueue.QueueClient) error) error {
	client, err := a.queue(name)
	if err == nil {
		err = call(client)
	}
	if err == nil {
		return nil
	}
	if queueerror.HasCode(err, queueerror.QueueNotFound) {
		err = errMissing
	} else if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok {
		err = fmt.Errorf("%d %s", refusal.StatusCode, refusal.ErrorCode)
	} else if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err // The URL may hold a shared access signature.
	}
	return fmt.Errorf("queue %s: %s: %w", name, step, err)
}

// Message is a message that was peeked at or taken.
type Message struct {
	ID       string    `json:"id"`
	Inserted time.Time `json:"inserted"`
	// Expires is zero for a message that never does.
	Expires time.Time `json:"expires,omitzero"`
	Tries   int       `json:"tries"`
	Text    string    `json:"-"`
	receipt string
}

func deref[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

func message(id, text *string, inserted, expires *time.Time, tries *int64) Message {
	m := Message{ID: deref(id), Text: deref(text), Inserted: deref(inserted), Tries: int(deref(tries))}
	if deref(expires).Year() < 9999 {
		m.Expires = deref(expires)
	}
	return m
}

// Peek returns the first visible messages, at most 32, and leaves them untouched.
func (a *Account) Peek(ctx context.Context, name string) (messages []Message, err error) {
	err = a.with(name, "peek", func(q *azqueue.QueueClient) error {
		reply, err := q.PeekMessages(ctx, &azqueue.PeekMessagesOptions{NumberOfMessages: new(int32(batch))})
		for _, m := range reply.Messages {
			messages = append(
				messages,
				message(m.MessageID, m.MessageText, m.InsertionTime, m.ExpirationTime, m.DequeueCount),
			)
		}
		return err
	})
	return messages, err
}

func (a *Account) take(ctx context.Context, name string, most int, hide time.Duration) (messages []Message, err error) {
	err = a.with(name, "get", func(q *azqueue.QueueClient) error {
		reply, err := q.DequeueMessages(
			ctx,
			&azqueue.DequeueMessagesOptions{
				NumberOfMessages:  new(int32(min(most, batch))),
				VisibilityTimeout: new(int32(hide.Seconds())),
			},
		)
		for _, m := range reply.Messages {
			taken := message(m.MessageID, m.MessageText, m.InsertionTime, m.ExpirationTime, m.DequeueCount)
			taken.receipt = deref(m.PopReceipt)
			messages = append(messages, taken)
		}
		return err
	})
	return messages, err
}

func (a *Account) remove(ctx context.Context, name string, m Message) error {
	return a.with(name, "delete", func(q *azqueue.QueueClient) error {
		_, err := q.DeleteMessage(ctx, m.ID, m.receipt, nil)
		if queueerror.HasCode(err, queueerror.MessageNotFound) {
			return nil
		}
		return err
	})
}

func (a *Account) move(ctx context.Context, from, to string, m Message, delay time.Duration) error {
	err := a.with(to, "put", func(q *azqueue.QueueClient) error {
		_, err := q.EnqueueMessage(
			ctx,
			m.Text,
			&azqueue.EnqueueMessageOptions{TimeToLive: new(int32(-1)), VisibilityTimeout: new(int32(delay.Seconds()))},
		)
		return err
	})
	if err != nil {
		return err
	}
	return a.remove(ctx, from, m)
}
