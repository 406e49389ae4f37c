// Package daemon is operator run: it has the sweeper run every job when it is due, follows and records the manifests,
// and serves the listeners, until it is stopped.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/fhiroperator/fhir-operator/internal/admin"
	"github.com/fhiroperator/fhir-operator/internal/jobs"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/parallel"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/sweeper"
)

const (
	// drainTimeout is within the 30 s that Kubernetes allows by default.
	drainTimeout = 25 * time.Second
	pollEvery    = 2 * time.Second
)

// Daemon is one replica.
type Daemon struct {
	Jobs      *jobs.Runner
	Manifests *manifests.Watcher
	// Leases, Deployed and Problems are nil without a database.
	Leases   sweeper.Store
	Deployed *Deployed
	Problems ProblemStore
	// Holder is unique to this process.
	Holder string
	DryRun bool
	// Reason goes into the audit trail.
	Reason  string
	Version string
	// HasOtherSettings reports whether the process would have started otherwise under a Deployment's settings.
	HasOtherSettings func(deployed map[string]string) bool
	AdminAddress     string
	Intake           Intake
	Log              *zap.Logger

	started time.Time
	sweeper *sweeper.Sweeper
	// failedHints spaces out the sweeps that they bring on.
	failedHints rate.Sometimes
	metrics     *admin.Metrics
	// end stops the process.
	end              context.CancelCauseFunc
	leftWorkInFlight bool
}

// Run returns when ctx has ended and the work in flight is done.
func (d *Daemon) Run(ctx context.Context) error {
	ctx, d.end = context.WithCancelCause(ctx)
	defer d.end(nil)
	d.started = time.Now()
	d.failedHints.Interval = 20 * time.Second
	d.metrics = admin.NewMetrics(d.Jobs.FHIR.Limit)
	d.Jobs.FHIR.Observe = d.metrics.Request
	d.sweeper = d.newSweeper()

	adminServer, err := d.serveAdmin(ctx)
	if err != nil {
		return err
	}
	defer adminServer.Close()
	var running sync.WaitGroup
	if d.Jobs.Mirror != nil {
		if err := d.startIntake(ctx, &running); err != nil {
			return err
		}
		running.Go(func() { parallel.Every(ctx, mirror.Keepalive, func() { d.syncViews(ctx) }) })
	}
	running.Go(func() {
		parallel.Every(ctx, pollEvery, func() {
			d.reload(ctx)
			d.recordDeployed(ctx)
		})
	})
	if d.Problems != nil {
		running.Go(func() { parallel.Every(ctx, pollEvery, func() { _ = d.Jobs.Tracker.Flush(ctx) }) })
		running.Go(func() { parallel.Every(ctx, problemsEvery, func() { d.recordProblems(ctx) }) })
	}
	running.Go(func() { d.sweeper.Run(ctx) })
	d.logStart()

	<-ctx.Done()
	d.drain(&running)
	if cause := context.Cause(ctx); errors.Is(cause, errOtherSettings) {
		return cause
	}
	return nil
}

// LeftWorkInFlight reports whether Run gave up waiting for its work. Closing what that work uses would wait for it.
func (d *Daemon) LeftWorkInFlight() bool { return d.leftWorkInFlight }

func (d *Daemon) newSweeper() *sweeper.Sweeper {
	s := &sweeper.Sweeper{
		Store: d.Leases, Pauses: d.Jobs.Pauses, Holder: d.Holder, Log: d.Log,
		Standby: func() bool { return d.Manifests.Current().Origin != manifests.FromFolder },
	}
	for _, job := range d.Jobs.All() {
		scheduled := sweeper.Job{
			Name: job.Name, Key: d.Jobs.Key(job), NeedsStore: job.NeedsDatabase,
			Every: job.Every, Steady: job.Steady, Schedule: job.Schedule, Timeout: job.Timeout, Trouble: job.Trouble,
			Run: func(ctx context.Context, part string) report.Run { return d.runJob(ctx, job, part) },
		}
		if job.Parts != nil {
			scheduled.Parts = func() []string { return job.Parts(d.Manifests.Current()) }
		}
		s.Add(scheduled)
	}
	return s
}

func (d *Daemon) runJob(ctx context.Context, job jobs.Job, part string) report.Run {
	if job.Name == report.JobReconcile { // What a repair writes is then never ahead of the record.
		d.recordDeployed(ctx)
	}
	order := jobs.Order{Manifests: d.Manifests.Current(), DryRun: d.DryRun, Reason: d.Reason, Part: part}
	switch {
	case job.NeedsDatabase:
		order.Manifests = d.knownManifests(ctx)
	case job.GoesByDeployed, job.SeesOtherOwners && d.Jobs.Settings.Owner != "":
		order.Manifests = d.Manifests.Compared(ctx)
	}
	run := job.Run(ctx, order)
	d.metrics.Run(run)
	return run
}

// syncViews is the keepalive that tells the other replicas that this one still has its definitions. It also learns of
// any swap.
func (d *Daemon) syncViews(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, mirror.Keepalive)
	defer cancel()
	declared, err := jobs.Views(d.knownManifests(ctx))
	if err == nil {
		_, err = d.Jobs.Mirror.Registry.Sync(ctx, declared)
	}
	if err != nil {
		d.Log.Debug("the views' keepalive was not recorded", zap.Error(err)) // The sweep reports the cause.
	}
}

func (d *Daemon) status(ctx context.Context) status.Status {
	src := d.Jobs.StatusSource(d.sweeper.Jobs)
	src.Started = d.started
	return src.Read(ctx, nil, d.Manifests.Problems()...)
}

func (d *Daemon) serveAdmin(ctx context.Context) (*http.Server, error) {
	isReady := func() bool { return ctx.Err() == nil }
	return d.listen("admin.listen", d.AdminAddress, admin.Handler(d.status, isReady, d.metrics))
}

func (d *Daemon) listen(setting, address string, handler http.Handler) (*http.Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	server := &http.Server{
		Handler: handler, ErrorLog: zap.NewStdLog(d.Log), MaxHeaderBytes: 32 << 10,
		ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 15 * time.Second,
		WriteTimeout: 45 * time.Second, IdleTimeout: 2 * time.Minute,
	}
	go func() { _ = server.Serve(listener) }() // It ends when it is closed.
	d.Log.Info("listening", zap.String("setting", setting), zap.Stringer("address", listener.Addr()))
	return server, nil
}

func (d *Daemon) logStart() {
	set := d.Manifests.Current()
	d.Log.Info("started",
		zap.String("version", d.Version), zap.String("fhir", d.Jobs.FHIR.URL), zap.Bool("dryRun", d.DryRun),
		zap.Bool("database", d.Leases != nil), zap.Bool("queues", d.Jobs.Account != nil),
		zap.Stringer("manifests", set.Provenance))
	if set.Refused != nil {
		d.Log.Error("the manifests are refused, and the last good ones are in force", zap.Error(set.Refused))
	}
}

func (d *Daemon) drain(running *sync.WaitGroup) {
	drained := make(chan struct{})
	go func() {
		running.Wait()
		close(drained)
	}()
	select {
	case <-drained:
		d.Log.Info("stopped")
	case <-time.After(drainTimeout):
		d.Log.Warn("stopped with work in flight, which another replica or the next start takes up")
		d.leftWorkInFlight = true
	}
}
