package sweeper

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/fhiroperator/fhir-operator/internal/parallel"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

const (
	// beat is how often leases and pauses are read, and so how soon a released lease is taken over.
	beat = time.Second
	// leaseTTL is how long a lease outlives a holder that was killed.
	leaseTTL     = 15 * time.Second
	storeTimeout = 3 * time.Second
	firstRetry   = 5 * time.Second
	longestRetry = 15 * time.Minute
)

// Job is work to repeat.
type Job struct {
	// Name is what a pause names. Key names its lease and its records, and is Name unless replicas share the work out.
	Name, Key string
	// Every, if set, runs the job at start and then that long after each run.
	Every time.Duration
	// Schedule, if set, runs it at each tick.
	Schedule *Schedule
	// Timeout ends a run that hangs.
	Timeout time.Duration
	// NeedsStore holds the job back while the store is down.
	NeedsStore bool
	// Parts, if set, names the job's present shares. Each runs on its own time, so one that hangs delays no other. They
	// share the job's lease, pause and record.
	Parts func() []string
	// Run is given the part, or "" if the job has none.
	Run func(ctx context.Context, part string) report.Run
}

// Holder is a replica that asks for leases.
type Holder struct {
	ID      string
	Standby bool
}

// Store keeps leases and the records of runs.
type Store interface {
	// Lease takes or extends the leases that are free, the holder's own, or a standby's if the holder is none. It returns
	// their keys, each with the number of times that an early run has been asked for.
	Lease(ctx context.Context, holder Holder, keys []string, ttl time.Duration) (map[string]int64, error)
	// Ask asks whoever holds these leases for an early run.
	Ask(ctx context.Context, keys []string) error
	Release(ctx context.Context, holder string) error
	RecordRun(ctx context.Context, key string, run report.Run) error
	Jobs(ctx context.Context) (map[string]report.Job, error)
}

// Sweeper runs jobs until it is stopped.
type Sweeper struct {
	// Store is nil for a replica that works alone.
	Store  Store
	Pauses *Pauses
	// Holder is unique to this process.
	Holder string
	// Standby, if set, says whether this replica is to work only while no other wants to.
	Standby func() bool
	Log     *zap.Logger

	workers []*worker

	mu        sync.Mutex
	held      map[string]int64
	asking    map[string]bool
	storeDown bool
	records   map[string]report.Job
}

// Add registers a job. It must come before Run.
func (s *Sweeper) Add(job Job) {
	s.workers = append(s.workers, &worker{Job: job, parts: map[string]*part{}})
}

// Wake asks for an early run of a job, on whichever replica has it.
func (s *Sweeper) Wake(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.workers {
		if w.Name != name {
			continue
		}
		w.nudge()
		if _, held := s.held[w.Key]; !held && s.asking != nil {
			s.asking[w.Key] = true
		}
	}
}

// Holds reports whether this replica has a job's lease, paused or not.
func (s *Sweeper) Holds(key string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, held := s.held[key]
	return held
}

// Jobs returns the latest record of each job, by key, from this replica or another. With an error, it returns this
// replica's own.
func (s *Sweeper) Jobs(ctx context.Context) (map[string]report.Job, error) {
	jobs := map[string]report.Job{}
	var err error
	if s.Store != nil {
		var stored map[string]report.Job
		stored, err = s.Store.Jobs(ctx)
		maps.Copy(jobs, stored)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, own := range s.records {
		job := jobs[key]
		if own.Last.Started.After(job.Last.Started) {
			job.Last = own.Last
		}
		if own.LastSuccess.After(job.LastSuccess) {
			job.LastSuccess = own.LastSuccess
		}
		jobs[key] = job
	}
	return jobs, err
}

// Run returns when ctx has ended, every job has stopped and the leases are released.
func (s *Sweeper) Run(ctx context.Context) {
	s.coordinate(ctx)
	var running sync.WaitGroup
	for ticker := time.Tick(beat); ctx.Err() == nil; {
		for _, w := range s.workers {
			w.keepParts(ctx, func(ctx context.Context, p *part) {
				running.Go(func() { s.work(ctx, w, p) })
			})
		}
		select {
		case <-ticker:
			s.coordinate(ctx)
		case <-ctx.Done():
		}
	}
	running.Wait()
	if s.Store != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
		defer cancel()
		_ = s.Store.Release(ctx, s.Holder) // If it fails, the leases run out.
	}
}

func (s *Sweeper) coordinate(parent context.Context) {
	if s.Store == nil {
		return
	}
	ctx, cancel := context.WithTimeout(parent, storeTimeout)
	defer cancel()
	var keys []string
	for _, w := range s.workers {
		keys = append(keys, w.Key)
	}
	s.mu.Lock()
	asking := slices.Collect(maps.Keys(s.asking))
	s.asking = map[string]bool{}
	s.mu.Unlock()
	var held map[string]int64
	err := s.Pauses.Refresh(ctx)
	if err == nil && len(asking) > 0 {
		err = s.Store.Ask(ctx, asking)
	}
	if err == nil {
		held, err = s.Store.Lease(ctx, Holder{s.Holder, s.Standby != nil && s.Standby()}, keys, leaseTTL)
	}
	if parent.Err() != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && !s.storeDown {
		s.Log.Warn("the database is down: repair and renewal go on without it", zap.Error(err))
	} else if err == nil && s.storeDown {
		s.Log.Info("the database is back")
	}
	for _, w := range s.workers {
		before, had := s.held[w.Key]
		if now, has := held[w.Key]; has && had && now != before {
			w.nudge()
		}
	}
	s.storeDown, s.held = err != nil, held
}

func (s *Sweeper) mayRun(job Job) bool {
	_, paused := s.Pauses.InForce()[job.Name]
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.storeDown {
		return !paused && !job.NeedsStore
	}
	_, held := s.held[job.Key]
	return !paused && (s.Store == nil || held)
}

func (s *Sweeper) work(ctx context.Context, w *worker, p *part) {
	started, retry := time.Now(), firstRetry
	var due time.Time // Zero until this replica has the job.
	var previous report.Run
	for ctx.Err() == nil {
		wait := beat
		switch {
		case !s.mayRun(w.Job):
			due = time.Time{}
			w.forget(p)
		case due.IsZero():
			due, wait = s.firstDue(ctx, w.Job, started), 0
		case time.Now().Before(due):
			wait = min(beat, time.Until(due))
		default:
			run := runOnce(ctx, w.Job, p.name)
			if ctx.Err() != nil {
				return
			}
			logRun(s.Log, previous, run)
			s.record(ctx, w, p, run)
			previous, due, wait = run, nextDue(w.Job, run.Started), 0
			if run.Error == "" {
				retry = firstRetry
			} else {
				due, retry = earliest(due, time.Now().Add(retry)), min(2*retry, longestRetry)
			}
			if run.Unfinished {
				due = time.Now()
			}
		}
		select {
		case <-time.After(wait):
		case <-p.wake:
			// A storm of requests comes to one run a second.
			due = earliest(due, latest(time.Now(), previous.Started.Add(beat)))
		case <-ctx.Done():
		}
	}
}

// firstDue is when a job runs after this replica has taken it on.
func (s *Sweeper) firstDue(ctx context.Context, job Job, processStarted time.Time) time.Time {
	if job.Every > 0 {
		return time.Now()
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	jobs, _ := s.Jobs(ctx) // Without the record, the next tick is the best guess.
	if last := jobs[job.Key].LastSuccess; !last.IsZero() {
		return job.Schedule.Next(last)
	}
	return job.Schedule.Next(processStarted)
}

func nextDue(job Job, runStarted time.Time) time.Time {
	switch {
	case job.Schedule == nil:
		return time.Now().Add(job.Every)
	case job.Every == 0:
		return job.Schedule.Next(runStarted)
	}
	return earliest(time.Now().Add(job.Every), job.Schedule.Next(runStarted))
}

func earliest(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func runOnce(ctx context.Context, job Job, part string) report.Run {
	ctx, cancel := context.WithTimeout(ctx, job.Timeout)
	defer cancel()
	run := report.Start(job.Name, false)
	err := parallel.Catch(func() error {
		run = job.Run(ctx, part)
		return nil
	})
	if err != nil {
		return run.Finish(err)
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		run = run.Finish(fmt.Errorf("the job did not end within %s", job.Timeout))
	}
	return run
}

func (s *Sweeper) record(ctx context.Context, w *worker, p *part, run report.Run) {
	w.recording.Lock()
	defer w.recording.Unlock()
	key := w.Key
	run = w.merge(p, run)
	s.mu.Lock()
	if s.records == nil {
		s.records = map[string]report.Job{}
	}
	job := s.records[key]
	if job.Last = run.Abridged(); run.Error == "" {
		job.LastSuccess = run.Started
	}
	s.records[key] = job
	skip := s.Store == nil || s.storeDown
	s.mu.Unlock()
	if skip {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := s.Store.RecordRun(ctx, key, run); err != nil {
		s.Log.Warn("the run was not recorded", zap.String("job", run.Job), zap.Error(err))
	}
}
