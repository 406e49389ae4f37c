package queues

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/input"
)

// Own is a queue of the operator's own.
type Own struct {
	account *Account
	name    string
}

// CheckOwn refuses, as the operator's own queue, one that an application owns. The setting is what names it.
func CheckOwn(setting, name string, applications []string) error {
	if slices.Contains(applications, name) {
		const advice = "the operator needs one of its own, that no manifest names"
		return fmt.Errorf("%s is %s, which is an application's queue: %s", setting, name, advice)
	}
	return nil
}

// Own opens a queue for consuming.
func (a *Account) Own(setting, name string, applications []string) (Own, error) {
	return Own{a, name}, CheckOwn(setting, name, applications)
}

// Take gets up to 32 messages and hides them for a time.
func (o Own) Take(ctx context.Context, hide time.Duration) ([]Message, error) {
	return o.account.take(ctx, o.name, MostShown, hide)
}

// TakeSome is Take for at most so many. It creates the queue if that is missing.
func (o Own) TakeSome(ctx context.Context, most int, hide time.Duration) ([]Message, error) {
	messages, err := o.account.take(ctx, o.name, most, hide)
	if errors.Is(err, errMissing) {
		return nil, o.Ensure(ctx)
	}
	return messages, err
}

// Ensure creates the queue if it is missing.
func (o Own) Ensure(ctx context.Context) error { return o.account.create(ctx, o.name) }

// Done deletes a message.
func (o Own) Done(ctx context.Context, m Message) error { return o.account.remove(ctx, o.name, m) }

// PutBack replaces a message by a copy that appears after a delay, with none of its tries spent.
func (o Own) PutBack(ctx context.Context, m Message, delay time.Duration) error {
	return o.account.move(ctx, o.name, o.name, m, delay)
}

// SetAside moves a message to the poison queue.
func (o Own) SetAside(ctx context.Context, m Message) error {
	return o.account.move(ctx, o.name, o.name+input.PoisonSuffix, m, 0)
}
