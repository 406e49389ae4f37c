package sweeper

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/parallel"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// timetable is when one part of a job runs next.
type timetable struct {
	job Job
	// due is zero while this replica does not have the job.
	due time.Time
	// retry is how long to wait after the next failure.
	retry    time.Duration
	previous report.Run
}

// work runs one part of a job whenever it is due, until ctx ends.
func (s *Sweeper) work(ctx context.Context, w *worker, p *part) {
	started := time.Now()
	t := timetable{job: w.Job, retry: firstRetry}
	for ctx.Err() == nil {
		var wait time.Duration
		switch {
		case !s.mayRun(w.Job):
			t.due = time.Time{}
			w.forget(p)
			wait = beat
		case t.due.IsZero():
			t.due = s.firstDue(ctx, w.Job, started)
		case time.Now().Before(t.due):
			wait = min(beat, time.Until(t.due))
		default:
			run := s.runWatched(ctx, w, p)
			if ctx.Err() != nil {
				return
			}
			logRun(s.Log, t.previous, run)
			s.record(ctx, w, p, run)
			t.advance(run)
		}
		select {
		case <-time.After(wait):
		case <-p.wake:
			t.bringForward()
		case <-ctx.Done():
		}
	}
}

// advance sets the time of the run after this one.
func (t *timetable) advance(run report.Run) {
	t.previous = run
	t.due = nextDue(t.job, run.Started)
	if run.Error == "" {
		t.retry = firstRetry
	} else {
		t.due = earliest(t.due, time.Now().Add(t.retry))
		t.retry = min(2*t.retry, longestRetry)
	}
	if run.Unfinished {
		t.due = time.Now()
	}
}

// bringForward turns a storm of requests into two runs a second.
func (t *timetable) bringForward() {
	soonest := time.Now().Add(max(0, time.Until(t.previous.Started.Add(beat/2))))
	t.due = earliest(t.due, soonest)
}

// firstDue is when a job runs after this replica has taken it on.
func (s *Sweeper) firstDue(ctx context.Context, job Job, processStarted time.Time) time.Time {
	if job.Every > 0 {
		return time.Now()
	}
	// Without the record, the next tick is the best guess.
	if last := s.recorded(ctx, job.Key).LastSuccess; !last.IsZero() {
		return job.Schedule.Next(last)
	}
	return job.Schedule.Next(processStarted)
}

func nextDue(job Job, runStarted time.Time) time.Time {
	switch {
	case job.Steady:
		return runStarted.Add(job.Every)
	case job.Schedule == nil:
		return time.Now().Add(job.Every)
	case job.Every == 0:
		return job.Schedule.Next(runStarted)
	}
	return earliest(time.Now().Add(job.Every), job.Schedule.Next(runStarted))
}

func earliest(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }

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
