package sweeper

import (
	"cmp"
	"context"
	"maps"

	"go.uber.org/zap"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Jobs returns the latest record of each job, by key, from this replica or another. It also fails if the store can be
// read and not written. With an error, it returns at least this replica's own.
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
	return jobs, cmp.Or(err, s.errStore, s.errRecord)
}

func (s *Sweeper) record(ctx context.Context, w *worker, p *part, run report.Run) {
	w.recording.Lock()
	defer w.recording.Unlock()
	run = w.merge(p, run)
	var previous report.Run
	if run.Error != "" {
		previous = s.recorded(ctx, w.Key).Last
	}
	run = run.After(previous)
	if storeIsUp := s.remember(w.Key, run); !storeIsUp {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	err := s.Store.RecordRun(ctx, w.Key, run)
	if err != nil {
		s.Log.Warn("the run was not recorded", zap.String("job", run.Job), zap.Error(err))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.errRecord = err
}

// recorded is as much as can be read of a job's record.
func (s *Sweeper) recorded(ctx context.Context, key string) report.Job {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	jobs, _ := s.Jobs(ctx)
	return jobs[key]
}

// remember keeps a run in this replica's own records.
func (s *Sweeper) remember(key string, run report.Run) (storeIsUp bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.records == nil {
		s.records = map[string]report.Job{}
	}
	job := s.records[key]
	job.Last = run.Abridged()
	if run.Error == "" {
		job.LastSuccess = run.Started
	}
	s.records[key] = job
	return s.Store != nil && s.errStore == nil
}
