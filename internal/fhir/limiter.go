package fhir

import (
	"context"
	"math/bits"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// patience is how long an urgent request waits before it takes the one spare slot, so that requests that hang
	// cannot hold up repair.
	patience = 2 * time.Second
	// settle is the least time between two changes of the limit, so that each shows its effect first.
	settle = time.Second
	// A reply is slow when it takes this many times as long as is usual for its class, and slack longer.
	slowFactor = 3
	slack      = 250 * time.Millisecond
)

// limiter bounds the requests under way. Its limit halves when the server is overloaded or a run of replies is slow,
// and rises by one for each second in which neither is so.
type limiter struct {
	mu       sync.Mutex
	most     int
	limit    int
	inUse    int
	waiting  []*waiter // The urgent ones come first.
	usual    map[class]time.Duration
	slowRun  int
	lowered  time.Time
	troubled time.Time // Also set by a rise, which must settle too.
}

type waiter struct {
	urgent  bool
	granted chan struct{}
}

// class groups requests that should take about as long as each other.
type class struct {
	method, resourceType string
	magnitude            int
}

func classOf(req request, replySize int) class {
	resourceType, _, _ := strings.Cut(req.path, "/")
	return class{req.method, resourceType, bits.Len(uint(replySize))}
}

type sample struct {
	class      class
	took       time.Duration
	overloaded bool
}

func newLimiter(most int) *limiter {
	return &limiter{most: most, limit: most, usual: map[class]time.Duration{}}
}

func (l *limiter) current() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.limit
}

func (l *limiter) acquire(ctx context.Context, urgent bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w := &waiter{urgent, make(chan struct{})}
	l.mu.Lock()
	place := slices.IndexFunc(l.waiting, func(other *waiter) bool { return urgent && !other.urgent })
	if place < 0 {
		place = len(l.waiting)
	}
	l.waiting = slices.Insert(l.waiting, place, w)
	l.grant(l.limit)
	l.mu.Unlock()
	for {
		var impatient <-chan time.Time
		if urgent {
			impatient = time.After(patience)
		}
		select {
		case <-w.granted:
			return nil
		case <-impatient:
			l.mu.Lock()
			if len(l.waiting) > 0 && l.waiting[0] == w {
				l.grant(min(l.inUse, l.most) + 1)
			}
			l.mu.Unlock()
		case <-ctx.Done():
			l.mu.Lock()
			defer l.mu.Unlock()
			if i := slices.Index(l.waiting, w); i >= 0 {
				l.waiting = slices.Delete(l.waiting, i, i+1)
			} else {
				l.inUse--
				l.grant(l.limit)
			}
			return ctx.Err()
		}
	}
}

func (l *limiter) grant(upTo int) {
	for ; l.inUse < upTo && len(l.waiting) > 0; l.inUse++ {
		close(l.waiting[0].granted)
		l.waiting = slices.Delete(l.waiting, 0, 1)
	}
}

func (l *limiter) release(s sample) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inUse--
	l.adapt(s)
	l.grant(l.limit)
}

func (l *limiter) adapt(s sample) {
	usual, known := l.usual[s.class]
	if !known {
		usual = s.took
	}
	if l.slowRun++; s.took <= slowFactor*usual+slack {
		l.slowRun = 0
	}
	if !s.overloaded {
		// What is usual follows slowly, so that a server that stays slow gets its concurrency back in the end.
		l.usual[s.class] = usual + (s.took-usual)/50
	}
	switch now := time.Now(); {
	case s.overloaded || l.slowRun >= 3:
		if l.troubled = now; now.Sub(l.lowered) >= settle {
			l.limit, l.lowered = max(1, l.limit/2), now
		}
	case l.limit < l.most && l.slowRun == 0 && now.Sub(l.troubled) >= settle:
		l.limit, l.troubled = l.limit+1, now
	}
}
