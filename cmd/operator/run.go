package main

import (
	"context"
	"crypto/rand"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/daemon"
	"github.com/fhiroperator/fhir-operator/internal/intake"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/manifests"
)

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
			err = d.Run(ctx)
			if d.LeftWorkInFlight() {
				a.closers = nil
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "Only observe the server and the queues. "+
		"It only reads from the database what is deployed, and takes no notifications.")
	return cmd
}

func (a *app) newDaemon(ctx context.Context, dryRun bool) (*daemon.Daemon, error) {
	if !dryRun {
		if err := a.cfg.CheckRun(); err != nil {
			return nil, err
		}
	}
	watcher, err := a.watchManifests(ctx)
	if err != nil {
		return nil, err
	}
	if dryRun { // An observer that took a lease, or rebuilt a view, would change the live system.
		a.db, a.pauses = nil, nil
	}
	runner, err := a.runner(report.AccessFor(dryRun))
	if err != nil {
		return nil, err
	}
	if err := a.addQueues(runner); err != nil {
		return nil, err
	}
	d := &daemon.Daemon{
		Jobs: runner, Manifests: watcher, HasOtherSettings: a.hasOtherSettings,
		Holder: a.actor() + "/" + rand.Text(), DryRun: dryRun, Reason: a.command, Version: buildInfo()["version"],
		AdminAddress: a.cfg.Admin.Listen, Log: a.log,
	}
	if a.db != nil {
		d.Leases = postgres.Jobs{DB: a.db}
		d.Problems = postgres.Jobs{DB: a.db}
		d.Deployed = &daemon.Deployed{Store: postgres.Deployments{DB: a.db}, Actor: a.actor(), Settings: a.cfg.Shared}
		d.Intake = a.intake()
	}
	return d, nil
}

func (a *app) watchManifests(ctx context.Context) (*manifests.Watcher, error) {
	if err := a.openDatabase(); err != nil {
		return nil, err
	}
	watcher, err := manifests.Watch(ctx, a.source(a.ownSecrets))
	if err != nil {
		return nil, err
	}
	if set := watcher.Current(); set.Origin == manifests.FromDeployment { // A record of the defaults may be its own.
		return watcher, a.inherit(set)
	}
	return watcher, nil
}

func (a *app) intake() daemon.Intake {
	c := a.cfg.Intake
	callers := intake.Callers{Key: c.Key, DispatchSecret: c.DispatchSecret}
	if c.Entra.Issuer != "" {
		callers.Entra = &intake.Entra{Issuer: c.Entra.Issuer, Audience: c.Entra.Audience, AppIDs: c.Entra.AppIDs}
	}
	return daemon.Intake{
		Address: c.Listen, Callers: callers, Reader: postgres.Projection{DB: a.db}, Queue: a.cfg.Queues.Intake,
	}
}
