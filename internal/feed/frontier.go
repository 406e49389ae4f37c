package feed

import (
	"context"
	"sync"
	"time"
)

// frontier follows the unbroken run of finished windows.
type frontier struct {
	mu sync.Mutex
	at time.Time
	// ahead holds the end of each finished window beyond at, by its start in milliseconds.
	ahead   map[int64]time.Time
	reached func(context.Context, time.Time) error
}

func (f *frontier) add(ctx context.Context, w Window) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	before := f.at
	f.ahead[w.From.UnixMilli()] = w.To
	for {
		from := f.at.UnixMilli()
		to, finished := f.ahead[from]
		if !finished {
			break
		}
		delete(f.ahead, from)
		f.at = to
	}
	if !f.at.After(before) {
		return nil
	}
	return f.reached(ctx, f.at)
}
