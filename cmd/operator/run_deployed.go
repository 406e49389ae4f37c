package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/fhiroperator/fhir-operator/config"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/manifests"
)

const (
	// recordEvery is how often a replica says again what it has in force, in case another has said otherwise.
	recordEvery   = 30 * time.Second
	recordTimeout = 3 * time.Second
)

// recording is when the manifests in force are to be recorded next.
type recording struct {
	mu      sync.Mutex
	due     time.Time
	failing bool
}

func (r *recording) bringForward() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.due = time.Time{}
}

// recordDeployed speaks for the replica that repairs the Subscriptions, since its manifests are the ones in force.
func (d *daemon) recordDeployed(ctx context.Context) {
	d.recording.mu.Lock()
	defer d.recording.mu.Unlock()
	set := d.manifests.Current()
	isOwn := set.Origin != manifests.FromDeployment && set.Unknown == nil
	if !isOwn || !d.sweeper.Holds(d.jobKey(report.JobReconcile)) || time.Now().Before(d.recording.due) {
		return
	}
	err := d.record(ctx, set)
	if err == nil {
		d.recording.due = time.Now().Add(recordEvery)
	} else if !d.recording.failing && ctx.Err() == nil {
		d.log.Warn("the manifests in force were not recorded", zap.Error(err))
	}
	d.recording.failing = err != nil
}

func (d *daemon) record(ctx context.Context, set manifests.Set) error {
	deployment, err := set.Deployment(d.cfg.Owner)
	if err != nil {
		return err
	}
	deployment.Settings, deployment.Actor = d.cfg.Shared, d.actor()
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	return postgres.Deployments{DB: d.db}.Record(ctx, deployment, set.WithIntake().Subscriptions)
}

var errOtherSettings = errors.New("the Deployment has other settings than this process started with: start it again")

// settingsAreOutdated is about a process that takes them from the Deployment.
func (d *daemon) settingsAreOutdated() bool {
	set := d.manifests.Current()
	if d.cfg.Manifests != "" || set.Origin != manifests.FromDeployment {
		return false
	}
	cfg, err := config.Load(d.flags, set.Deployed.Settings)
	return err == nil && !maps.Equal(cfg.Shared, d.cfg.Shared)
}

// views waits for the database to say what is deployed, before the embedded defaults may add a table to it.
func (d *daemon) views(ctx context.Context) (mirror.Declared, error) {
	if d.manifests.Current().Unknown != nil {
		d.reload(ctx)
	}
	set := d.manifests.Current()
	if set.Unknown != nil {
		return mirror.Declared{}, fmt.Errorf("what is deployed is not known: %w", set.Unknown)
	}
	return views(set), nil
}
