package sweeper

import (
	"context"
	"maps"

	"go.uber.org/zap"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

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
	job.Last = run.Abridged()
	if run.Error == "" {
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
