package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/fhiroperator/fhir-operator/internal/admin"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/intake"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/parallel"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/queues"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/sweeper"
)

// drainTimeout is within the 30 s that Kubernetes allows by default.
const drainTimeout = 25 * time.Second

func (a *app) runCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:     "run",
		Short:   "Run every job when it is due, and serve the listeners, until SIGTERM",
		Example: "  operator run --fhir-url https://fhir.example.org/fhir\n  operator run --dry-run",
		Args:    cobra.NoArgs,
		RunE: a.configured(func(ctx context.Context, _ []string) error {
			d, err := a.newDaemon(ctx, dryRun)
			if err != nil {
				return err
			}
			return d.run(ctx)
		}),
	}
	cmd.Flags().BoolVar(
		&dryRun,
		"dry-run",
		false,
		"Only observe the server and the queues. It only reads from the database what is deployed, and takes no notifications.",
	)
	return cmd
}

// daemon is the state of operator run.
type daemon struct {
	*app
	// end stops the process.
	end       context.CancelCauseFunc
	dryRun    bool
	client    *fhir.Client
	manifests *manifests.Watcher
	recording recording
	sweeper   *sweeper.Sweeper
	metrics   *admin.Metrics
	// account and mirror are nil without a storage account and a database.
	account *queues.Account
	mirror  *mirror.Mirror
}

func (a *app) newDaemon(ctx context.Context, dryRun bool) (d *daemon, err error) {
	d = &daemon{app: a, dryRun: dryRun}
	if !dryRun {
		if err := a.cfg.CheckRun(); err != nil {
			return nil, err
		}
	}
	if err := a.openDatabase(); err != nil {
		return nil, err
	}
	if d.manifests, err = manifests.Watch(ctx, a.source(a.ownSecrets)); err != nil {
		return nil, err
	}
	if set := d.manifests.Current(); set.Origin == manifests.FromDeployment { // A record of the defaults may be its own.
		if err := a.inherit(set); err != nil {
			return nil, err
		}
	}
	if dryRun { // An observer that took a lease, or rebuilt a view, would change the live system.
		a.db, a.pauses = nil, nil
	}
	if d.client, err = a.client(dryRun); err != nil {
		return nil, err
	}
	if d.account, err = a.account(); err != nil {
		return nil, err
	}
	d.metrics = admin.NewMetrics(d.client.Limit)
	d.client.Observe = d.metrics.Request
	d.sweeper = &sweeper.Sweeper{Pauses: a.pauses, Holder: a.actor() + "/" + rand.Text(), Log: a.log}
	d.sweeper.Standby = func() bool { return d.manifests.Current().Origin != manifests.FromFolder }
	if a.db != nil {
		d.sweeper.Store, d.mirror = postgres.Jobs{DB: a.db}, a.mirror(d.client)
	}
	d.addJobs()
	return d, nil
}

func (d *daemon) run(ctx context.Context) error {
	ctx, d.end = context.WithCancelCause(ctx)
	defer d.end(nil)
	var parts sync.WaitGroup
	source := d.statusSource(d.sweeper.Jobs)
	adminServer, err := d.listen(
		"admin.listen",
		d.cfg.Admin.Listen,
		admin.Handler(func(ctx context.Context) status.Status {
			return source.Read(ctx, nil, d.manifests.Problems()...)
		}, func() bool { return ctx.Err() == nil }, d.metrics),
	)
	if err != nil {
		return err
	}
	defer adminServer.Close()
	if d.mirror != nil {
		if err := d.startIntake(ctx, &parts); err != nil {
			return err
		}
		parts.Go(func() { parallel.Every(ctx, mirror.Heartbeat, func() { d.claimViews(ctx) }) })
	}
	parts.Go(func() {
		parallel.Every(ctx, 2*time.Second, func() {
			d.reload(ctx)
			d.recordDeployed(ctx)
		})
	})
	parts.Go(func() { d.sweeper.Run(ctx) })
	d.log.Info(
		"started",
		zap.String("version", buildInfo()["version"]),
		zap.String("fhir", d.cfg.FHIR.URL),
		zap.Bool("dryRun", d.dryRun),
		zap.Bool(
			"database",
			d.db != nil,
		),
		zap.Bool("queues", d.account != nil),
		zap.Stringer("manifests", d.manifests.Current().Provenance),
	)
	if refused := d.manifests.Current().Refused; refused != nil {
		d.log.Error("the manifests are refused, and the last good ones are in force", zap.Error(refused))
	}

	<-ctx.Done()
	drained := make(chan struct{})
	go func() {
		parts.Wait()
		close(drained)
	}()
	select {
	case <-drained:
		d.log.Info("stopped")
	case <-time.After(drainTimeout):
		d.log.Warn("stopped with work in flight, which another replica or the next start takes up")
		d.closers = nil // They would wait for it.
	}
	if cause := context.Cause(ctx); errors.Is(cause, errOtherSettings) {
		return cause
	}
	return nil
}

// claimViews tells the other replicas that this one still has its definitions, and learns of any swap.
func (d *daemon) claimViews(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, mirror.Heartbeat)
	defer cancel()
	declared, err := d.views(ctx)
	if err == nil {
		_, err = d.mirror.Registry.Sync(ctx, declared)
	}
	if err != nil {
		d.log.Debug("the views were not claimed", zap.Error(err)) // The sweep reports the cause.
	}
}

func (d *daemon) reload(ctx context.Context) {
	changed, err := d.manifests.Poll(ctx)
	switch {
	case err != nil:
		d.log.Error("the changed manifests are refused, and the last good ones stay in force", zap.Error(err))
	case changed:
		d.log.Info("the manifests changed", zap.Stringer("manifests", d.manifests.Current().Provenance))
		d.recording.bringForward()
		if d.settingsAreOutdated() {
			d.end(errOtherSettings)
		}
		if d.mirror != nil {
			d.mirror.Registry.Forget()
		}
		for _, job := range []string{report.JobReconcile, report.JobCriteria, report.JobQueues, report.JobSweep} {
			d.sweeper.Wake(job)
		}
	}
}

func (d *daemon) listen(key, address string, handler http.Handler) (*http.Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	server := &http.Server{
		Handler:           handler,
		ErrorLog:          zap.NewStdLog(d.log),
		MaxHeaderBytes:    32 << 10,
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       15 * time.Second,
		WriteTimeout:      45 * time.Second,
		IdleTimeout:       2 * time.Minute,
	}
	go func() { _ = server.Serve(listener) }() // It ends when it is closed.
	d.log.Info("listening", zap.String("setting", key), zap.Stringer("address", listener.Addr()))
	return server, nil
}

func (d *daemon) startIntake(ctx context.Context, parts *sync.WaitGroup) error {
	batcher := &intake.Batcher{
		Targets: func(ctx context.Context, resourceType string) ([]projection.Target, error) {
			declared, err := d.views(ctx)
			if err != nil {
				return nil, err
			}
			return d.mirror.Registry.Targets(ctx, declared, resourceType)
		},
		Stale: d.mirror.Registry.Forget,
		// Senders and queues have their own, better, ways to try again.
		Handler: &projection.Handler{FHIR: d.client.Once(), Store: d.mirror.Handler.Store},
		Workers: d.cfg.FHIR.Concurrency,
	}
	if c := d.cfg.Intake; c.Listen != "" {
		listener := &intake.Listener{
			Callers: intake.Callers{
				Key:            c.Key,
				DispatchSecret: c.DispatchSecret,
			},
			Batcher: batcher,
			Reader:  postgres.Projection{DB: d.db},
			Ping:    func() { d.sweeper.Wake(report.JobSweep) },
			Count:   d.metrics.Hint,
			Log:     d.log,
		}
		if c.Entra.Issuer != "" {
			listener.Callers.Entra = &intake.Entra{
				Issuer:   c.Entra.Issuer,
				Audience: c.Entra.Audience,
				AppIDs:   c.Entra.AppIDs,
			}
		}
		server, err := d.listen("intake.listen", c.Listen, listener.Handler())
		if err != nil {
			return err
		}
		parts.Go(func() {
			<-ctx.Done()
			_ = server.Shutdown(context.WithoutCancel(ctx)) // run bounds the wait.
		})
	}
	if name := d.cfg.Queues.Intake; name != "" {
		own, err := d.account.Own(name, d.manifests.Current().Queues)
		if err != nil {
			return err
		}
		consumer := &intake.Consumer{
			Queue:        own,
			Batcher:      batcher,
			Hide:         30 * time.Second,
			FirstDelay:   time.Second,
			LongestDelay: time.Minute,
			Count:        d.metrics.Hint,
			Log:          d.log,
		}
		parts.Go(func() { consumer.Run(ctx) })
	}
	return nil
}
