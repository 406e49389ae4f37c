package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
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

// The states of a definition.
const (
	Building = "building"
	Live     = "live"
	Retired  = "retired"
)

// Definition is the stored state of one definition of one view.
type Definition struct {
	ID                int
	Name, Hash, State string
	JSON              []byte
	Progress
	// HistoryFrom is the checkpoint at which the server began to refuse _history, if it does.
	HistoryFrom time.Time
	// Unclaimed is how long ago a replica last declared it.
	Unclaimed    time.Duration
	TableMissing bool
}

// Progress is how far a definition has come. The store lets none of it go back.
type Progress struct {
	// Checkpoint is zero until a load begins.
	Checkpoint time.Time
	// LoadedUntil is where a first load resumes.
	LoadedUntil time.Time
	Loaded      bool
}

// Catalog stores definitions and owns their tables.
type Catalog interface {
	// Bind ties an empty database to a server, and returns the server that the database is tied to.
	Bind(ctx context.Context, url string) (bound string, err error)
	Definitions(ctx context.Context) ([]Definition, error)
	// Claim notes that a replica declares these definitions.
	Claim(ctx context.Context, ids []int) error
	// Create adds a definition, unless the view's newest is no longer the given one. It retires any that is building.
	Create(ctx context.Context, v *view.View, newest int) error
	// Retire drops a definition that is building, or whose table is gone.
	Retire(ctx context.Context, id int) error
}

// target is a definition that this replica writes.
type target struct {
	projection.Target
	Definition Definition
}

// Snapshot is the definitions that a replica may write, and why there are others that it may not.
type Snapshot struct {
	targets  []target
	problems []report.Problem
	// failed holds, by name, the views whose tables could not be made or dropped.
	failed map[string]error
}

// Registry matches the declared views with the stored definitions. It is safe for concurrent use.
type Registry struct {
	Catalog Catalog
	// URL is the FHIR server's.
	URL string

	mu     sync.Mutex
	latest *Snapshot
}

// Sync creates the definitions that are new. With rebuild, it goes back to an older one without waiting.
func (r *Registry) Sync(ctx context.Context, views []*view.View, rebuild bool) (Snapshot, error) {
	failed := map[string]error{}
	for range len(views)*3 + 10 {
		definitions, err := r.definitions(ctx)
		if err != nil {
			return Snapshot{}, err
		}
		if name, step := r.nextStep(definitions, views, rebuild, failed); step != nil {
			failed[name] = step(ctx) // One view that fails holds up no other.
			continue
		}
		snapshot, claimed, err := match(definitions, views)
		snapshot.problems = slices.DeleteFunc(snapshot.problems, func(p report.Problem) bool { return failed[p.Subject] != nil })
		if snapshot.failed = failed; err == nil {
			err = r.Catalog.Claim(ctx, claimed)
		}
		if err == nil {
			r.remember(&snapshot)
		}
		return snapshot, err
	}
	return Snapshot{}, errors.New("other replicas keep changing the views' definitions")
}

// Look is Sync without any change.
func (r *Registry) Look(ctx context.Context, views []*view.View) (Snapshot, error) {
	definitions, err := r.definitions(ctx)
	if err != nil {
		return Snapshot{}, err
	}
	snapshot, _, err := match(definitions, views)
	return snapshot, err
}

func (r *Registry) definitions(ctx context.Context) ([]Definition, error) {
	bound, err := r.Catalog.Bind(ctx, r.URL)
	if err != nil {
		return nil, err
	}
	if bound != r.URL {
		return nil, fmt.Errorf("the database is bound to the FHIR server %s, not %s: if the server has moved, run operator verify --rebind", bound, r.URL)
	}
	return r.Catalog.Definitions(ctx)
}

func (r *Registry) remember(snapshot *Snapshot) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.latest = snapshot
}

// Forget makes the next call of Targets read the store.
func (r *Registry) Forget() { r.remember(nil) }

// Targets returns the definitions of one type that this replica writes, as of the last Sync.
func (r *Registry) Targets(ctx context.Context, views []*view.View, resourceType string) ([]projection.Target, error) {
	if !slices.ContainsFunc(views, func(v *view.View) bool { return v.Resource == resourceType }) {
		return nil, nil
	}
	r.mu.Lock()
	snapshot := r.latest
	r.mu.Unlock()
	if snapshot == nil {
		synced, err := r.Sync(ctx, views, false)
		if err != nil {
			return nil, err
		}
		snapshot = &synced
	}
	targets := plain(snapshot.byType()[resourceType])
	if len(targets) == 0 {
		return nil, projection.ErrRetired
	}
	return targets, nil
}

// nextStep returns the first change that the store needs, if any, and the view that it is for.
func (r *Registry) nextStep(definitions []Definition, views []*view.View, rebuild bool, failed map[string]error) (string, func(context.Context) error) {
	abandoned := func(d Definition) bool { return rebuild || d.Unclaimed > abandonedAfter }
	for _, d := range definitions {
		declared := slices.ContainsFunc(views, func(v *view.View) bool { return v.Name == d.Name && v.Hash() == d.Hash })
		if failed[d.Name] == nil && (d.State != Retired && d.TableMissing || d.State == Building && !declared && abandoned(d)) {
			return d.Name, func(ctx context.Context) error { return r.Catalog.Retire(ctx, d.ID) }
		}
	}
	for _, v := range views {
		var newest Definition
		var current, wasRetired bool
		for _, d := range definitions {
			if d.Name != v.Name {
				continue
			}
			if d.State != Retired {
				newest = d
			}
			if d.Hash == v.Hash() {
				current, wasRetired = current || d.State != Retired, wasRetired || d.State == Retired
			}
		}
		if failed[v.Name] == nil && !current && (newest.ID == 0 || !wasRetired || abandoned(newest)) {
			return v.Name, func(ctx context.Context) error { return r.Catalog.Create(ctx, v, newest.ID) }
		}
	}
	return "", nil
}

// match picks the definitions to write: each declared one, and the live one that it is being built to replace.
func match(definitions []Definition, views []*view.View) (s Snapshot, claimed []int, err error) {
	flag := func(kind report.Kind, name, detail, next string) {
		s.problems = append(s.problems, report.Problem{Kind: kind, Subject: name, Detail: detail, Next: next})
	}
	definitions = slices.DeleteFunc(slices.Clone(definitions), func(d Definition) bool { return d.State == Retired || d.TableMissing })
	own := map[string]Definition{}
	for _, v := range views {
		if i := slices.IndexFunc(definitions, func(d Definition) bool { return d.Name == v.Name && d.Hash == v.Hash() }); i >= 0 {
			own[v.Name], claimed = definitions[i], append(claimed, definitions[i].ID)
		} else {
			flag(report.Superseded, v.Name, "the database does not have this definition of the view, so nothing is written for it: "+
				"an older one comes back by itself once no replica has had the newer for "+report.Span(abandonedAfter), "operator sweep --rebuild")
		}
	}
	for _, d := range definitions {
		declared := slices.IndexFunc(views, func(v *view.View) bool { return v.Name == d.Name })
		switch {
		case own[d.Name].ID == d.ID:
			s.targets = append(s.targets, target{projection.Target{ID: d.ID, View: views[declared]}, d})
		case own[d.Name].State == Building && d.State == Live:
			v, err := view.Compile("the stored definition of "+d.Name, d.JSON)
			if err != nil {
				return s, nil, err
			}
			s.targets = append(s.targets, target{projection.Target{ID: d.ID, View: v}, d})
		case declared < 0 && d.State == Live:
			flag(report.Undeclared, d.Name, "the view is not in the manifests, so its table is kept and no longer updated: declare it again, or drop it",
				fmt.Sprintf(`psql "$OPERATOR_DATABASE_URL" -c 'DROP VIEW "%s_projection"; DROP TABLE "%[1]s"'`, d.Name))
		}
	}
	return s, claimed, nil
}

func (s Snapshot) byType() map[string][]target {
	groups := map[string][]target{}
	for _, t := range s.targets {
		groups[t.View.Resource] = append(groups[t.View.Resource], t)
	}
	return groups
}

func plain(targets []target) []projection.Target {
	result := make([]projection.Target, len(targets))
	for i, t := range targets {
		result[i] = t.Target
	}
	return result
}
