package sweeper

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// worker is a job with the parts of it that are running.
type worker struct {
	Job

	// recording keeps the records of the parts' runs in order.
	recording sync.Mutex
	mu        sync.Mutex
	parts     map[string]*part
}

// part is a share of a job that keeps its own time.
type part struct {
	name string
	wake chan struct{}
	stop context.CancelFunc
	// last is its latest run since this replica took the job on.
	last *report.Run
}

// keepParts starts each part that the job has now, and stops those that it no longer has.
func (w *worker) keepParts(ctx context.Context, start func(context.Context, *part)) {
	var names []string
	if w.Parts != nil {
		names = w.Parts()
	}
	if len(names) == 0 {
		names = []string{""}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for name, p := range w.parts {
		if !slices.Contains(names, name) {
			p.stop()
			delete(w.parts, name)
		}
	}
	for _, name := range names {
		if w.parts[name] != nil {
			continue
		}
		ctx, stop := context.WithCancel(ctx)
		w.parts[name] = &part{name: name, wake: make(chan struct{}, 1), stop: stop}
		start(ctx, w.parts[name])
	}
}

func (w *worker) nudge() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range w.parts {
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
}

func (w *worker) forget(p *part) {
	w.mu.Lock()
	defer w.mu.Unlock()
	p.last = nil
}

// merge returns a part's run as the whole job's: with what the other parts found when they last ran.
func (w *worker) merge(ran *part, run report.Run) report.Run {
	w.mu.Lock()
	defer w.mu.Unlock()
	ran.last = &run
	if len(w.parts) == 1 {
		return run
	}
	whole := run
	whole.Problems, whole.Tallies = []report.Problem{}, nil
	var failures []string
	for _, name := range slices.Sorted(maps.Keys(w.parts)) {
		last := w.parts[name].last
		if last == nil {
			continue
		}
		whole.Problems = report.AppendNew(whole.Problems, last.Problems...)
		whole.Tallies = append(whole.Tallies, last.Tallies...)
		if last.Error != "" && !slices.Contains(failures, last.Error) {
			failures = append(failures, last.Error)
		}
	}
	whole.Error = strings.Join(failures, "\n")
	return whole
}
