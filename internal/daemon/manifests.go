package daemon

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

var errOtherSettings = errors.New("the Deployment has other settings than this process started with: start it again")

// reload acts on a change of the manifests.
func (d *Daemon) reload(ctx context.Context) {
	changed, err := d.Manifests.Poll(ctx)
	if err != nil {
		d.Log.Error("the changed manifests are refused, and the last good ones stay in force", zap.Error(err))
	}
	if !changed {
		return
	}
	set := d.Manifests.Current()
	d.Log.Info("the manifests changed", zap.Stringer("manifests", set.Provenance))
	if set.Origin == manifests.FromDeployment && d.HasOtherSettings(set.Deployed().Settings) {
		d.end(errOtherSettings)
	}
	if d.Deployed != nil {
		d.Deployed.bringForward()
	}
	if d.Jobs.Mirror != nil {
		d.Jobs.Mirror.Registry.Forget()
	}
	for _, job := range d.Jobs.All() {
		if job.FollowsManifests {
			d.sweeper.Wake(job.Name)
		}
	}
}

// knownManifests asks the database at once, if it has not yet said what is deployed.
func (d *Daemon) knownManifests(ctx context.Context) manifests.Set {
	if d.Manifests.Current().IsGuess() {
		d.reload(ctx)
	}
	return d.Manifests.Current()
}

const (
	// recordEvery is how often a replica says again what it has in force, in case another has said otherwise.
	recordEvery   = 30 * time.Second
	recordTimeout = 3 * time.Second
)

// DeploymentStore keeps what is deployed.
type DeploymentStore interface {
	Record(ctx context.Context, deployment manifests.Deployment, declared []subscriptions.Declared) error
}

// Deployed records the manifests in force.
type Deployed struct {
	Store DeploymentStore
	Actor string
	// Settings are those that a command shares with the Deployment.
	Settings map[string]string

	mu      sync.Mutex
	due     time.Time
	failing bool
}

// recordDeployed speaks for the replica that repairs the Subscriptions, since its manifests are the ones in force.
func (d *Daemon) recordDeployed(ctx context.Context) {
	if d.Deployed == nil || !d.sweeper.Holds(d.Jobs.Key(d.Jobs.Named(report.JobReconcile))) {
		return
	}
	err := d.Deployed.recordIfDue(ctx, d.Manifests, d.Jobs.Settings.Owner)
	if err != nil && ctx.Err() == nil {
		d.Log.Warn("the manifests in force were not recorded", zap.Error(err))
	}
}

func (r *Deployed) bringForward() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.due = time.Time{}
}

// recordIfDue returns only the first error of a run of them.
func (r *Deployed) recordIfDue(ctx context.Context, watcher *manifests.Watcher, owner string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	set := watcher.Current()
	isOwn := set.Origin != manifests.FromDeployment && !set.IsGuess()
	if !isOwn || time.Now().Before(r.due) {
		return nil
	}
	err := r.record(ctx, set, owner)
	wasFailing := r.failing
	r.failing = err != nil
	if err == nil {
		r.due = time.Now().Add(recordEvery)
	}
	if wasFailing {
		return nil
	}
	return err
}

func (r *Deployed) record(ctx context.Context, set manifests.Set, owner string) error {
	deployment, err := set.Deployment(owner)
	if err != nil {
		return err
	}
	deployment.Settings, deployment.Actor = r.Settings, r.Actor
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	return r.Store.Record(ctx, deployment, set.WithIntake().Subscriptions)
}
