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
	// Heartbeat is how often a running replica calls Sync, to say which definitions it has.
	Heartbeat = 30 * time.Second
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
	return r.sync(ctx, &planner{catalog: r.Catalog, declared: declared, mends: func(string) bool { return false }})
}

// mend is Sync for a sweep. It also deals with what is damaged or outdated, and returns only what the sweep is about.
func (r *Registry) mend(ctx context.Context, req SweepRequest) (Snapshot, error) {
	isOthers := func(name string) bool {
		return req.Type != "" &&
			slices.ContainsFunc(
				req.Declared.Views,
				func(v *view.View) bool { return v.Name == name && v.Resource != req.Type },
			)
	}
	p := planner{
		catalog:  r.Catalog,
		declared: req.Declared,
		rebuild:  req.Rebuild,
		mends:    func(name string) bool { return !isOthers(name) },
	}
	snapshot, err := r.sync(ctx, &p)
	return snapshot.without(isOthers), err
}

func (r *Registry) sync(ctx context.Context, p *planner) (Snapshot, error) {
	failed := map[string]error{}
	var mended []report.Change
	for range len(p.declared.Views)*5 + 100 {
		definitions, err := r.definitions(ctx)
		if err != nil {
			return Snapshot{}, err
		}
		next, found := p.next(where(definitions, func(d Definition) bool { return failed[d.Name] == nil }), failed)
		if found {
			if err := next.take(ctx); err != nil {
				failed[next.view] = err // One view that fails holds up no other.
			} else if next.note != "" {
				mended = append(
					mended,
					report.Change{Action: report.Repair, Subject: report.OfView(next.view), Notes: []string{next.note}},
				)
			}
			continue
		}
		snapshot := match(definitions, p.declared)
		snapshot.failed, snapshot.mended = failed, mended
		snapshot.problems = where(
			snapshot.problems,
			func(p report.Problem) bool { return failed[p.Subject.Name] == nil },
		)
		if err := r.Catalog.Claim(ctx, snapshot.declared); err != nil {
			return Snapshot{}, err
		}
		if len(snapshot.adopted) > 0 {
			if err := r.Catalog.Adopt(ctx, snapshot.adopted, p.declared.Origin); err != nil {
				return Snapshot{}, err
			}
		}
		r.latest.Store(&snapshot)
		return snapshot, nil
	}
	return Snapshot{}, errors.New("other replicas keep changing the views' definitions")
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
		return nil, fmt.Errorf(
			"the database is bound to the FHIR server %s, not %s: if the server has moved, run operator verify --rebind",
			bound,
			r.URL,
		)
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
