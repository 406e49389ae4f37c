package sweeper

import (
	"context"
	"sync"

	"github.com/fhiroperator/fhir-operator/internal/parallel"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// runWatched is runOnce, which meanwhile records a failure if the job says that it is in trouble. The run goes on,
// since a server that is only slow must still be repaired.
func (s *Sweeper) runWatched(ctx context.Context, w *worker, p *part) report.Run {
	if w.Trouble == nil {
		return runOnce(ctx, w.Job, p.name)
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	running, ended := context.WithCancel(ctx)
	defer ended()
	watching.Go(func() {
		interim := report.Start(w.Name, false)
		parallel.Every(running, beat/4, func() {
			if err := w.Trouble(); err != nil {
				s.record(ctx, w, p, interim.Finish(err))
				ended()
			}
		})
	})
	return runOnce(ctx, w.Job, p.name)
}
