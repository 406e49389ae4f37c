package sweeper

import (
	"context"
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
	// Steady counts Every from the start of a run, and not from its end.
	Steady bool
	// Schedule, if set, runs it at each tick.
	Schedule *Schedule
	// Timeout ends a run that hangs.
	Timeout time.Duration
	// NeedsStore holds the job back while the store is down.
	NeedsStore bool
	// Parts, if set, names the job's present shares. Each runs on its own time, so one that hangs delays no other. They
	// share the job's lease, pause and record.
	Parts func() []string
	// Trouble, if set, is asked during a run. Its error is recorded without waiting for the run's end.
	Trouble func() error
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
	// Lease takes or extends the leases that are free, the holder's own, or a standby's if the holder is none. It
	// returns their keys, each with the number of times that an early run has been asked for.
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

	mu     sync.Mutex
	held   map[string]int64
	asking map[string]bool
	// errStore is why the leases cannot be taken, and errRecord why the last run could not be recorded.
	errStore, errRecord error
	records             map[string]report.Job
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

// Run returns when ctx has ended, every job has stopped and the leases are released.
func (s *Sweeper) Run(ctx context.Context) {
	var running sync.WaitGroup
	keepUp := func() {
		s.coordinate(ctx)
		for _, w := range s.workers {
			w.keepParts(ctx, func(ctx context.Context, p *part) {
				running.Go(func() { s.work(ctx, w, p) })
			})
		}
	}
	keepUp()
	parallel.Every(ctx, beat, keepUp)
	running.Wait()
	if s.Store != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
		defer cancel()
		_ = s.Store.Release(ctx, s.Holder) // If it fails, the leases run out.
	}
}
