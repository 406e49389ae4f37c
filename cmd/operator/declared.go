package main

import (
	"context"
	"errors"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/fhiroperator/fhir-operator/config"
	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/queues"
	"github.com/fhiroperator/fhir-operator/manifests"
)

// ownSecrets reads the channel secrets of the Subscriptions that this process manages, and of no others.
func (a *app) ownSecrets(owner string) manifests.Sources {
	if a.cfg.Owner == "" || owner == a.cfg.Owner {
		return manifests.ReadSources
	}
	return manifests.LeaveSources
}

// source asks the database only if that has been opened.
func (a *app) source(secrets manifests.Secrets) manifests.Source {
	intake := a.cfg.Queues.Intake
	src := manifests.Source{
		Dir: a.cfg.Manifests, Owner: a.cfg.Owner, Intake: intake, Secrets: secrets, Variables: a.cfg.Variables,
		Check: func(set manifests.Set) error { return queues.CheckOwn("queues.intake", intake, set.Queues) },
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
	_, isMistake := errors.AsType[input.Errors](err)
	hasSoundPart := isMistake && len(set.Subscriptions) > 0
	if err != nil && !hasSoundPart {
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
	if a.cfg.Manifests != "" || set.Deployed() == nil {
		return nil
	}
	cfg, err := a.loadSettings(a.flags, set.Deployed().Settings)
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

// hasOtherSettings reports whether a process without manifests has not taken these from the Deployment.
func (a *app) hasOtherSettings(deployed map[string]string) bool {
	if a.cfg.Manifests != "" {
		return false
	}
	cfg, err := config.Load(a.flags, deployed)
	return err == nil && !maps.Equal(cfg.Shared, a.cfg.Shared)
}
