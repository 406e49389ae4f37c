package daemon

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// problemsEvery is how often the problems that are no run's are recorded. A run's are recorded with it.
const problemsEvery = 30 * time.Second

// ProblemStore keeps each problem's start and end.
type ProblemStore interface {
	RecordFindings(ctx context.Context, source string, found report.Findings) error
}

// recordProblems speaks for the replica that has the heartbeat, of which there is one among all owners.
func (d *Daemon) recordProblems(ctx context.Context) {
	if !d.sweeper.Holds(report.JobHeartbeat) {
		return
	}
	found := d.status(ctx).Standing
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	if err := d.Problems.RecordFindings(ctx, "status", found); err != nil {
		d.Log.Debug("problems were not recorded", zap.Error(err)) // The sweeper reports a database that is down.
	}
}
