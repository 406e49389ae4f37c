package queues

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/input"
)

// Own is the operator's own queue.
type Own struct {
	account *Account
	name    string
}

// CheckOwn refuses, as the operator's own queue, one that an application owns.
func CheckOwn(name string, applications []string) error {
	if slices.Contains(applications, name) {
		const advice = "the operator needs one of its own, that no manifest names"
		return fmt.Errorf("queues.intake is %s, which is an application's queue: %s", name, advice)
	}
	return nil
}

// Own opens a queue for consuming.
func (a *Account) Own(name string, applications []string) (Own, error) {
	return Own{a, name}, CheckOwn(name, applications)
}

// Take gets up to 32 messages and hides them for a time.
func (o Own) Take(ctx context.Context, hide time.Duration) ([]Message, error) {
	return o.account.take(ctx, o.name, batch, hide)
}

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
