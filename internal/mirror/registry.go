package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

const (
	// Keepalive is how often a running replica calls Sync, to say which definitions it has.
	Keepalive = 30 * time.Second
	// abandonedAfter is how long no replica must have had a definition before an older one may come back. It tells a
	// rollback from an old replica that is still running in the middle of a rollout.
	abandonedAfter = 3 * time.Minute
)

// Registry matches the declared views with the stored definitions. It is safe for concurrent use.
type Registry struct {
	Catalog Catalog
	// URL is the FHIR server's.
	URL string

	latest atomic.Pointer[Snapshot]
}

// Sync creates the definitions that are new. It leaves damage to a sweep, which reports it.
func (r *Registry) Sync(ctx context.Context, declared Declared) (Snapshot, error) {
	return r.sync(ctx, &planner{declared: declared, mends: func(string) bool { return false }})
}

// syncForSweep also deals with what is damaged or outdated, and returns only what the sweep is about.
func (r *Registry) syncForSweep(ctx context.Context, req SweepRequest) (Snapshot, error) {
	snapshot, err := r.sync(ctx, &planner{
		declared:       req.Declared,
		goesBackAtOnce: req.Rebuild,
		mends:          func(name string) bool { return !req.leavesOut(name) },
	})
	return snapshot.without(req.leavesOut), err
}

// sync takes the planner's steps. It reads the definitions again after each, since other replicas change them too.
func (r *Registry) sync(ctx context.Context, p *planner) (Snapshot, error) {
	var mended []report.Change
	maxSteps := len(p.declared.Views)*5 + 100
	for range maxSteps {
		definitions, err := r.definitions(ctx)
		if err != nil {
			return Snapshot{}, err
		}
		next, found := p.next(definitions)
		if !found {
			snapshot := match(definitions, p.declared).after(mended, p.failed)
			return r.publish(ctx, snapshot, p.declared.Origin)
		}
		err = r.take(ctx, next, p.declared.Origin)
		p.took(next, err) // One view that fails holds up no other.
		if err == nil && next.note != "" {
			mended = append(mended, repairOf(next.name, next.note))
		}
	}
	return Snapshot{}, errors.New("other replicas keep changing the views' definitions")
}

func (r *Registry) take(ctx context.Context, s step, origin Origin) error {
	switch s.action {
	case retire:
		return r.Catalog.Retire(ctx, s.definition)
	case create:
		return r.Catalog.Create(ctx, s.view, origin, s.definition.ID)
	default:
		return r.Catalog.Refit(ctx, s.definition.target())
	}
}

// publish tells the other replicas which definitions this one has, and makes them its targets.
func (r *Registry) publish(ctx context.Context, snapshot Snapshot, origin Origin) (Snapshot, error) {
	if err := r.Catalog.Keepalive(ctx, snapshot.declared); err != nil {
		return Snapshot{}, err
	}
	if len(snapshot.adopted) > 0 {
		if err := r.Catalog.Adopt(ctx, snapshot.adopted, origin); err != nil {
			return Snapshot{}, err
		}
	}
	r.latest.Store(&snapshot)
	return snapshot, nil
}

// Look is Sync without any change.
func (r *Registry) Look(ctx context.Context, declared Declared) (Snapshot, error) {
	definitions, err := r.definitions(ctx)
	if err != nil {
		return Snapshot{}, err
	}
	return match(definitions, declared), nil
}

func (r *Registry) definitions(ctx context.Context) ([]Definition, error) {
	bound, err := r.Catalog.Bind(ctx, r.URL)
	if err != nil {
		return nil, err
	}
	if bound != r.URL {
		const text = "the database is bound to the FHIR server %s, not %s: " +
			"if the server has moved, run operator verify --rebind"
		return nil, fmt.Errorf(text, bound, r.URL)
	}
	return r.Catalog.Definitions(ctx)
}

// Forget makes the next call of Targets read the store.
func (r *Registry) Forget() { r.latest.Store(nil) }

// Targets returns the definitions of one type that this replica writes, as of the last Sync.
func (r *Registry) Targets(ctx context.Context, declared Declared, resourceType string) ([]projection.Target, error) {
	if !slices.ContainsFunc(declared.Views, func(v *view.View) bool { return v.Resource == resourceType }) {
		return nil, nil
	}
	snapshot := r.latest.Load()
	if snapshot == nil {
		synced, err := r.Sync(ctx, declared)
		if err != nil {
			return nil, err
		}
		snapshot = &synced
	}
	targets := snapshot.byType()[resourceType]
	if len(targets) == 0 {
		return nil, projection.ErrRetired
	}
	return targets, nil
}
