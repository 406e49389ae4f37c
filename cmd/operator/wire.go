package main

import (
	"context"
	"errors"
	"time"

	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/audit"
	"github.com/fhiroperator/fhir-operator/internal/deliveries"
	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/heartbeat"
	"github.com/fhiroperator/fhir-operator/internal/jobs"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/reconcile"
)

// connect is how a command that needs the manifests and the FHIR server starts.
func (a *app) connect(
	ctx context.Context,
	access report.Access,
	secrets manifests.Secrets,
) (*jobs.Runner, manifests.Set, error) {
	set, err := a.declared(ctx, secrets)
	if err != nil {
		return nil, set, err
	}
	runner, err := a.runner(access)
	return runner, set, err
}

// connectLastGood is how a command starts that on call needs while a folder is bad.
func (a *app) connectLastGood(ctx context.Context, access report.Access) (*jobs.Runner, manifests.Set, error) {
	set, err := a.lastGood(ctx, a.ownSecrets)
	if err != nil {
		return nil, set, err
	}
	runner, err := a.runner(access)
	return runner, set, err
}

// connectViews is how a command that works on the views starts.
func (a *app) connectViews(ctx context.Context) (*jobs.Runner, manifests.Set, error) {
	if err := a.needDatabase(); err != nil {
		return nil, manifests.Set{}, err
	}
	return a.connect(ctx, report.ReadOnly, manifests.NoSecrets)
}

// connectPlans is how a command about due events starts. It needs no manifests, so a bad folder is no obstacle, but
// without one it takes its settings from the Deployment.
func (a *app) connectPlans(ctx context.Context, access report.Access) (*jobs.Runner, manifests.Set, error) {
	if a.cfg.Manifests == "" && a.cfg.Database.URL != nil {
		return a.connect(ctx, access, manifests.NoSecrets)
	}
	runner, err := a.openRunner(access)
	return runner, manifests.Set{}, err
}

// openRunner is for a command that needs no manifests.
func (a *app) openRunner(access report.Access) (*jobs.Runner, error) {
	if err := a.openDatabase(); err != nil {
		return nil, err
	}
	return a.runner(access)
}

// runner has the FHIR server, and the database if that has been opened. A command that needs the queues adds them, so
// that a mistake in their settings stops no other.
func (a *app) runner(access report.Access) (*jobs.Runner, error) {
	client, err := a.client(access)
	if err != nil {
		return nil, err
	}
	return a.runnerWith(client), nil
}

func (a *app) runnerWith(client *fhir.Client) *jobs.Runner {
	runner := a.baseRunner()
	runner.FHIR = client
	runner.Reconciler = &reconcile.Reconciler{FHIR: client.Urgent(), Deadline: a.cfg.ActivationDeadline}
	runner.Criteria = &reconcile.Watch{FHIR: client}
	runner.Renewer = a.renewer(client)
	runner.Tracker.FHIR = client.Urgent()
	runner.Tracker.Renewer = runner.Renewer
	runner.Reconciler.Witness = runner.Tracker
	runner.Heartbeat = &heartbeat.Monitor{
		FHIR: client.Urgent(), Witness: runner.Tracker, Every: a.cfg.Heartbeat.Every, GiveUp: a.cfg.Heartbeat.GiveUp,
		Reconciler: &reconcile.Reconciler{FHIR: client.Urgent().Once(), Deadline: a.cfg.ActivationDeadline},
	}
	if a.db != nil {
		ledger := postgres.Managed{DB: a.db}
		runner.Reconciler.Ledger, runner.Criteria.Ledger = ledger, ledger
		runner.Renewer.Claims = postgres.Claims{DB: a.db}
		runner.Mirror = a.mirror(client)
	}
	return runner
}

// baseRunner has no FHIR server.
func (a *app) baseRunner() *jobs.Runner {
	c := a.cfg
	runner := &jobs.Runner{Log: a.log, Pauses: a.pauses, Settings: jobs.Settings{
		Owner: c.Owner, Interval: c.Interval, Recheck: c.Recheck,
		ActivationDeadline: c.ActivationDeadline, RequestTimeout: c.FHIR.Timeout, StallAfter: c.Queues.StallAfter,
		RenewSchedule: c.Renew.Schedule, VerifySchedule: c.Verify.Schedule, Subscribe: c.Renew.Subscribe,
		HeartbeatEvery: c.Heartbeat.Every, HeartbeatQueue: c.Heartbeat.Queue, Retention: c.Retention,
	}}
	runner.Tracker = &deliveries.Tracker{DueQueue: c.Renew.Queue, DueWithin: c.Renew.HandledWithin}
	if a.db != nil {
		runner.Tracker.Ledger = postgres.Deliveries{DB: a.db}
		runner.Records = records{postgres.Mirror{DB: a.db}, postgres.Control{DB: a.db}, jobRecords{DB: a.db}}
	}
	return runner
}

// records joins the stores that status reads.
type records struct {
	postgres.Mirror
	postgres.Control
	jobRecords
}

// jobRecords has another name than its method Jobs, which an embedded field would hide.
type jobRecords = postgres.Jobs

func (a *app) addQueues(runner *jobs.Runner) error {
	account, err := a.account()
	runner.Account = account
	return err
}

// client keeps an audit trail if it may write. For that to reach the database, the database must be opened first.
func (a *app) client(access report.Access) (*fhir.Client, error) {
	c := a.cfg.FHIR
	if c.URL == "" {
		return nil, errors.New("fhir.url is not set: give --fhir-url, or set OPERATOR_FHIR_URL")
	}
	options := fhir.Options{
		URL: c.URL, HTTP: fhir.NewHTTP(c.Roots), ReadOnly: access == report.ReadOnly,
		Concurrency: c.Concurrency, Timeout: c.Timeout, Backoff: 200 * time.Millisecond,
	}
	options.Credential = a.credential(options.HTTP)
	if access == report.Writable {
		options.Audit = a.openAuditTrail().Record
	}
	return fhir.New(options), nil
}

func (a *app) openAuditTrail() *audit.Trail {
	var store audit.Store
	if a.db != nil {
		store = postgres.Control{DB: a.db}
	}
	trail := audit.Open(a.actor(), a.log, store)
	a.closers = append(a.closers, trail.Close)
	return trail
}

func (a *app) renewer(client *fhir.Client) *duevents.Renewer {
	c := a.cfg.Renew
	return &duevents.Renewer{
		FHIR: client.Urgent(), Now: time.Now, LastTick: c.Schedule.Last, Window: c.Window, Queue: c.Queue,
		Names: duevents.ParameterNames(c.Parameters), Deadline: a.cfg.ActivationDeadline, Progress: a.progress(),
	}
}

func (a *app) mirror(client *fhir.Client) *mirror.Mirror {
	url := a.cfg.FHIR.URL
	m := &mirror.Mirror{
		Registry: &mirror.Registry{Catalog: postgres.Catalog{DB: a.db}, URL: url},
		Handler:  &projection.Handler{FHIR: client, Store: postgres.Projection{DB: a.db, Server: url}},
		Store:    postgres.Mirror{DB: a.db, Server: url},
		Now:      time.Now, Overlap: a.cfg.Sweep.Overlap, PageSize: a.cfg.Sweep.PageSize, Progress: a.progress(),
	}
	if a.cfg.FHIR.Dialect != "auto" {
		m.Dialect = feed.Named(a.cfg.FHIR.Dialect)
	}
	return m
}
