package daemon

import (
	"context"
	"sync"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/intake"
	"github.com/fhiroperator/fhir-operator/internal/jobs"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Intake says where notifications come from. Either way may be left out.
type Intake struct {
	// Address is where to listen for Callers, who may also read a view through Reader.
	Address string
	Callers intake.Callers
	Reader  intake.Reader
	// Queue is the operator's own.
	Queue string
}

func (d *Daemon) startIntake(ctx context.Context, running *sync.WaitGroup) error {
	batcher := d.newBatcher()
	if d.Intake.Address != "" {
		if err := d.startListener(ctx, running, batcher); err != nil {
			return err
		}
	}
	if d.Intake.Queue == "" {
		return nil
	}
	own, err := d.Jobs.Account.Own("queues.intake", d.Intake.Queue, d.Manifests.Current().Queues)
	if err != nil {
		return err
	}
	consumer := &intake.Consumer{
		Queue: own, Batcher: batcher, Count: d.countHint, Log: d.Log,
		Hide: 30 * time.Second, FirstDelay: time.Second, LongestDelay: time.Minute,
	}
	running.Go(func() { consumer.Run(ctx) })
	return nil
}

func (d *Daemon) newBatcher() *intake.Batcher {
	m := d.Jobs.Mirror
	return &intake.Batcher{
		Targets: func(ctx context.Context, resourceType string) ([]projection.Target, error) {
			declared, err := jobs.Views(d.knownManifests(ctx))
			if err != nil {
				return nil, err
			}
			return m.Registry.Targets(ctx, declared, resourceType)
		},
		Stale: m.Registry.Forget,
		// Senders and queues have their own, better, ways to try again.
		Handler: &projection.Handler{FHIR: d.Jobs.FHIR.Once(), Store: m.Handler.Store},
		Workers: d.Jobs.FHIR.Concurrency,
	}
}

func (d *Daemon) startListener(ctx context.Context, running *sync.WaitGroup, batcher *intake.Batcher) error {
	listener := &intake.Listener{
		Callers: d.Intake.Callers, Batcher: batcher, Reader: d.Intake.Reader, Count: d.countHint, Log: d.Log,
		Ping: func() { d.sweeper.Wake(report.JobSweep) },
	}
	server, err := d.listen("intake.listen", d.Intake.Address, listener.Handler())
	if err != nil {
		return err
	}
	running.Go(func() {
		<-ctx.Done()
		_ = server.Shutdown(context.WithoutCancel(ctx)) // Run bounds the wait.
	})
	return nil
}

// countHint has a sweep follow a hint that has failed. That stores the change, or puts the failure on record.
func (d *Daemon) countHint(route, outcome string) {
	d.metrics.Hint(route, outcome)
	if intake.IsFailure(outcome) {
		d.failedHints.Do(func() { d.sweeper.Wake(report.JobSweep) })
	}
}
