package sweeper

import (
	"context"
	"maps"
	"slices"

	"go.uber.org/zap"
)

// Holds reports whether this replica has a job's lease, paused or not.
func (s *Sweeper) Holds(key string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, held := s.held[key]
	return held
}

// coordinate reads the pauses, passes on requests for early runs, and takes or extends the leases.
func (s *Sweeper) coordinate(ctx context.Context) {
	if s.Store == nil {
		return
	}
	held, err := s.askStore(ctx)
	if ctx.Err() != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && s.errStore == nil {
		s.Log.Warn("the database is down: repair and renewal go on without it", zap.Error(err))
	} else if err == nil && s.errStore != nil {
		s.Log.Info("the database is back")
	}
	for _, w := range s.workers {
		before, had := s.held[w.Key]
		if now, has := held[w.Key]; has && had && now != before {
			w.nudge()
		}
	}
	s.errStore = err
	s.held = held
	if len(held) == 0 { // It will record nothing that could clear this.
		s.errRecord = nil
	}
}

func (s *Sweeper) askStore(ctx context.Context) (held map[string]int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	s.mu.Lock()
	asking := slices.Collect(maps.Keys(s.asking))
	s.asking = map[string]bool{}
	s.mu.Unlock()
	if err := s.Pauses.Refresh(ctx); err != nil {
		return nil, err
	}
	if len(asking) > 0 {
		if err := s.Store.Ask(ctx, asking); err != nil {
			return nil, err
		}
	}
	keys := make([]string, len(s.workers))
	for i, w := range s.workers {
		keys[i] = w.Key
	}
	holder := Holder{ID: s.Holder, Standby: s.Standby != nil && s.Standby()}
	return s.Store.Lease(ctx, holder, keys, leaseTTL)
}

func (s *Sweeper) mayRun(job Job) bool {
	_, paused := s.Pauses.InForce()[job.Name]
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.errStore != nil {
		return !paused && !job.NeedsStore
	}
	_, held := s.held[job.Key]
	return !paused && (s.Store == nil || held)
}
