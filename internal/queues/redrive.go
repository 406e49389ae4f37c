package queues

import (
	"context"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/input"
)

// Redrive moves up to limit messages from a main queue's poison twin back to it, and returns their ids.
func (a *Account) Redrive(ctx context.Context, name string, limit int) (moved []string, err error) {
	main := strings.TrimSuffix(name, input.PoisonSuffix)
	poison := main + input.PoisonSuffix
	state, err := a.Inspect(ctx, poison)
	if err != nil {
		return nil, err
	}
	// Those that fail again at once, and come back, are not moved twice.
	limit = min(limit, state.Depth)
	for len(moved) < limit {
		messages, err := a.take(ctx, poison, limit-len(moved), time.Minute)
		if err != nil || len(messages) == 0 {
			return moved, err
		}
		for _, m := range messages {
			if err := a.move(context.WithoutCancel(ctx), poison, main, m, 0); err != nil {
				return moved, err
			}
			moved = append(moved, m.ID)
		}
	}
	return moved, nil
}
