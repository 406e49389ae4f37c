package fhir

import (
	"context"
	"math/bits"
	"slices"
	"sync"
	"time"
)

const (
	// patience is how long a request may take before it counts as hanging.
	patience = time.Second
	// settle is the least time between two changes of the limit, so that each shows its effect first.
	settle = time.Second
	// A reply is slow when it takes this many times as long as is usual for its class, and slack longer.
	slowFactor = 3
	slack      = 250 * time.Millisecond
	// slowRunLimit is how many slow replies in a row lower the limit.
	slowRunLimit = 3
)

// limiter bounds the requests under way. Its limit halves when the server is overloaded or a run of replies is slow,
// and rises by one for each second in which neither is so.
//
// While a request hangs, each lane may have one under way whatever the limit, so that no lane can hold up another.
type limiter struct {
	mu       sync.Mutex
	most     int
	limit    int
	inUse    []*slot // The oldest comes first.
	waiting  []*slot // The urgent ones come first.
	usual    map[class]time.Duration
	slowRun  int
	lowered  time.Time
	troubled time.Time // Also set by a rise, which must settle too.
}

// lane groups requests that are likely to hang together.
type lane struct {
	resourceType string
	priority     priority
}

// priority orders the requests that wait.
type priority int

const (
	ordinary priority = iota
	urgent
)

// slot is one request's place, first in the queue and then among those under way.
type slot struct {
	lane    lane
	granted chan struct{}
	since   time.Time
}

// class groups requests that should take about as long as each other.
type class struct {
	method, resourceType string
	magnitude            int
}

func classOf(req request, replySize int) class {
	return class{req.method, req.resourceType(), bits.Len(uint(replySize))}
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

func (l *limiter) acquire(ctx context.Context, lane lane) (*slot, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s := l.enqueue(lane)
	for {
		select {
		case <-s.granted:
			return s, nil
		case <-time.After(patience / 4):
			l.mu.Lock()
			l.grant()
			l.mu.Unlock()
		case <-ctx.Done():
			l.mu.Lock()
			l.remove(s)
			l.mu.Unlock()
			return nil, ctx.Err()
		}
	}
}

func (l *limiter) enqueue(lane lane) *slot {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := &slot{lane: lane, granted: make(chan struct{})}
	place := slices.IndexFunc(l.waiting, func(other *slot) bool { return lane.priority > other.lane.priority })
	if place < 0 {
		place = len(l.waiting)
	}
	l.waiting = slices.Insert(l.waiting, place, s)
	l.grant()
	return s
}

// grant starts the waiting requests that may start.
func (l *limiter) grant() {
	hanging := len(l.inUse) > 0 && time.Since(l.inUse[0].since) >= patience
	l.waiting = slices.DeleteFunc(l.waiting, func(s *slot) bool {
		mayStart := len(l.inUse) < l.limit || hanging && l.isIdle(s.lane)
		if mayStart {
			s.since = time.Now()
			l.inUse = append(l.inUse, s)
			close(s.granted)
		}
		return mayStart
	})
}

func (l *limiter) isIdle(lane lane) bool {
	return !slices.ContainsFunc(l.inUse, func(s *slot) bool { return s.lane == lane })
}

func (l *limiter) remove(s *slot) {
	isIt := func(other *slot) bool { return other == s }
	l.waiting = slices.DeleteFunc(l.waiting, isIt)
	l.inUse = slices.DeleteFunc(l.inUse, isIt)
	l.grant()
}

func (l *limiter) release(s *slot, result sample) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.adapt(result)
	l.remove(s)
}

func (l *limiter) adapt(s sample) {
	usual, known := l.usual[s.class]
	if !known {
		usual = s.took
	}
	if s.took > slowFactor*usual+slack {
		l.slowRun++
	} else {
		l.slowRun = 0
	}
	if !s.overloaded {
		// What is usual follows slowly, so that a server that stays slow gets its concurrency back in the end.
		l.usual[s.class] = usual + (s.took-usual)/50
	}
	now := time.Now()
	switch {
	case s.overloaded || l.slowRun >= slowRunLimit:
		l.troubled = now
		if now.Sub(l.lowered) >= settle {
			l.limit = max(1, l.limit/2)
			l.lowered = now
		}
	case l.limit < l.most && l.slowRun == 0 && now.Sub(l.troubled) >= settle:
		l.limit++
		l.troubled = now
	}
}
