package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/fhiroperator/fhir-operator/config"
	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/queues"
	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/reconcile"
)

// ownSecrets reads the channel secrets of the Subscriptions that this process manages, and of no others.
func (a *app) ownSecrets(owner string) bool { return a.cfg.Owner == "" || owner == a.cfg.Owner }

// source asks the database only if that has been opened.
func (a *app) source(secrets manifests.Secrets) manifests.Source {
	intake := a.cfg.Queues.Intake
	src := manifests.Source{
		Dir: a.cfg.Manifests, Owner: a.cfg.Owner, Intake: intake, Secrets: secrets,
		Check: func(set manifests.Set) error { return queues.CheckOwn(intake, set.Queues) },
	}
	if a.db != nil {
		src.Store = postgres.Deployments{DB: a.db}
	}
	return src
}

// declared opens the database, and returns the manifests that a command goes by.
func (a *app) declared(ctx context.Context, secrets manifests.Secrets) (manifests.Set, error) {
	if err := a.openDatabase(); err != nil {
		return manifests.Set{}, err
	}
	set, err := a.source(secrets).Load(ctx)
	if err != nil {
		return set, err
	}
	return a.accept(ctx, set)
}

// lastGood lets on-call work while a folder is bad: with what is deployed, or else with what has no mistake.
func (a *app) lastGood(ctx context.Context, secrets manifests.Secrets) (manifests.Set, error) {
	if err := a.openDatabase(); err != nil {
		return manifests.Set{}, err
	}
	set, err := a.source(secrets).LoadLastGood(ctx)
	if _, isMistake := errors.AsType[input.Errors](err); err != nil && (!isMistake || len(set.Subscriptions) == 0) {
		return set, err
	}
	return a.accept(ctx, set)
}

// accept says where manifests came from, unless they are the folder that was given.
func (a *app) accept(ctx context.Context, set manifests.Set) (manifests.Set, error) {
	if set.Origin != manifests.FromFolder {
		a.note("The manifests are %s.", set.Provenance)
	}
	if err := a.inherit(set); err != nil {
		return set, err
	}
	return a.source(manifests.NoSecrets).Compare(ctx, set), nil
}

// inherit gives a process without manifests the settings that it must share with the Deployment.
func (a *app) inherit(set manifests.Set) error {
	if a.cfg.Manifests != "" || set.Deployed == nil {
		return nil
	}
	cfg, err := config.Load(a.flags, set.Deployed.Settings)
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(cfg.Shared)) {
		if cfg.Shared[key] != a.cfg.Shared[key] {
			a.log.Info("a setting is taken from the Deployment", zap.String(key, cfg.Shared[key]))
		}
	}
	a.cfg = cfg
	a.db.UseSchema(cfg.Database.Schema)
	return nil
}

// mayWrite keeps a command from acting on the embedded defaults only because the database is out of reach.
func mayWrite(set manifests.Set) error {
	if set.Origin != manifests.FromDefaults || set.Unknown == nil {
		return nil
	}
	return fmt.Errorf("nothing is written, since what is deployed is not known: give --manifests, "+
		"or run this in the Deployment's Pod: %w", set.Unknown)
}

// views says how far a set's views may change those in the database.
func views(set manifests.Set) mirror.Declared {
	declared := mirror.Declared{Views: set.Views, BesideService: set.Deployed != nil && set.Deployed.Running}
	switch {
	case set.Default:
		declared.Origin = mirror.Defaults
	case set.Trial:
		declared.Origin = mirror.Trial
	}
	return declared
}

// watchRequest holds the live Subscriptions against a set, and what is deployed besides.
func (a *app) watchRequest(set manifests.Set) reconcile.WatchRequest {
	req := reconcile.WatchRequest{Declared: slices.Concat(set.WithIntake().Subscriptions, set.Elsewhere)}
	isPart := a.cfg.Owner != "" || set.Refused != nil
	switch {
	case set.Origin == manifests.FromDefaults:
		req.Reach = reconcile.OnlyDefaults
	case isPart && set.Deployed == nil:
		req.Reach = reconcile.OnlyAPart
	}
	return req
}
