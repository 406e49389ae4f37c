package queues

import (
	"context"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2/queueerror"
)

const (
	// MostShown is the most messages that Azure gives in one call.
	MostShown = 32
	// neverExpires is the time to live of a message that is kept for good. Azure then gives yearOfNever as its end.
	neverExpires = -1
	yearOfNever  = 9999
)

// Message is a message that was peeked at or taken.
type Message struct {
	ID       string    `json:"id"`
	Inserted time.Time `json:"inserted"`
	// Expires is zero for a message that never does.
	Expires time.Time `json:"expires,omitzero"`
	Tries   int       `json:"tries"`
	Text    string    `json:"-"`
	// Waited is how long one that was taken had been on the queue, by the queue's clock, to the second.
	Waited  time.Duration `json:"-"`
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
	if deref(expires).Year() < yearOfNever {
		m.Expires = deref(expires)
	}
	return m
}

// Peek returns the first visible messages, at most 32, and leaves them untouched.
func (a *Account) Peek(ctx context.Context, name string) (messages []Message, err error) {
	err = a.call(name, "peek", func(q *azqueue.QueueClient) error {
		reply, err := q.PeekMessages(ctx, &azqueue.PeekMessagesOptions{NumberOfMessages: new(int32(MostShown))})
		for _, m := range reply.Messages {
			peeked := message(m.MessageID, m.MessageText, m.InsertionTime, m.ExpirationTime, m.DequeueCount)
			messages = append(messages, peeked)
		}
		return err
	})
	return messages, err
}

func (a *Account) take(ctx context.Context, name string, most int, hide time.Duration) (messages []Message, err error) {
	err = a.call(name, "get", func(q *azqueue.QueueClient) error {
		reply, err := q.DequeueMessages(ctx, &azqueue.DequeueMessagesOptions{
			NumberOfMessages:  new(int32(min(most, MostShown))),
			VisibilityTimeout: new(int32(hide.Seconds())),
		})
		for _, m := range reply.Messages {
			taken := message(m.MessageID, m.MessageText, m.InsertionTime, m.ExpirationTime, m.DequeueCount)
			taken.receipt = deref(m.PopReceipt)
			taken.Waited = max(0, deref(reply.Date).Sub(taken.Inserted))
			messages = append(messages, taken)
		}
		return err
	})
	return messages, err
}

func (a *Account) remove(ctx context.Context, name string, m Message) error {
	return a.call(name, "delete", func(q *azqueue.QueueClient) error {
		_, err := q.DeleteMessage(ctx, m.ID, m.receipt, nil)
		if queueerror.HasCode(err, queueerror.MessageNotFound) {
			return nil
		}
		return err
	})
}

func (a *Account) move(ctx context.Context, from, to string, m Message, delay time.Duration) error {
	err := a.call(to, "put", func(q *azqueue.QueueClient) error {
		_, err := q.EnqueueMessage(ctx, m.Text, &azqueue.EnqueueMessageOptions{
			TimeToLive:        new(int32(neverExpires)),
			VisibilityTimeout: new(int32(delay.Seconds())),
		})
		return err
	})
	if err != nil {
		return err
	}
	return a.remove(ctx, from, m)
}
