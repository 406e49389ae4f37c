package manifests

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/view"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// Deployment is what one operator run has in force. It holds no secret, and does not say where to find one.
type Deployment struct {
	// Owner is the one whose Subscriptions it manages, or "" for all.
	Owner string
	// Chosen is false for the embedded defaults.
	Chosen bool
	Files  Folder
	// Intake is the operator's own queue, if it has one.
	Intake string
	// Settings are those that a command must share to act as it does.
	Settings map[string]string
	// Actor recorded it, at Since.
	Actor string
	Since time.Time
	// Running says that some operator run is alive now. Absent is for how long none has held this owner's jobs.
	Running bool
	Absent  time.Duration
}

// Deployment returns the record of a set that one owner's process, or everyone's, has in force.
func (s Set) Deployment(owner string) (Deployment, error) {
	written, err := s.folder.Parse(NoSecrets, s.variables)
	if err != nil {
		return Deployment{}, err
	}
	files, err := written.Files(Manifest{Subscriptions: written.entries(owner)})
	deployment := Deployment{Owner: owner, Chosen: s.Origin != FromDefaults, Files: files}
	if owner == "" || owner == subscriptions.IntakeOwner {
		deployment.Intake = s.Intake
	}
	return deployment, err
}

// entries describes one owner's declarations, or all, with no secret.
func (s Set) entries(owner string) []Entry {
	entries := []Entry{}
	for _, d := range s.Subscriptions {
		if owner == "" || d.Owner == owner {
			entries = append(entries, entry(d, d))
		}
	}
	return entries
}

// Files returns a whole folder: a manifest, with the set's queues and views.
func (s Set) Files(m Manifest) (Folder, error) {
	m.Queues = s.Queues
	var folder Folder
	if len(m.Subscriptions)+len(m.Queues) > 0 {
		text, err := m.YAML()
		if err != nil {
			return nil, err
		}
		folder = append(folder, File{"subscriptions.yaml", string(text)})
	}
	for _, name := range slices.Sorted(maps.Keys(s.ViewFiles)) {
		folder = append(folder, File{"view-" + name + ".yaml", string(s.ViewFiles[name])})
	}
	return folder, nil
}

// inForce drops the records that others have replaced. What somebody chose comes first, and then the newest.
func inForce(deployments []Deployment) []Deployment {
	rank := func(d Deployment) int {
		if d.Chosen {
			return 0
		}
		return 1
	}
	deployments = slices.Clone(deployments)
	slices.SortStableFunc(deployments, func(a, b Deployment) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), b.Since.Compare(a.Since))
	})
	if all := slices.IndexFunc(deployments, func(d Deployment) bool { return d.Owner == "" }); all >= 0 {
		return deployments[:all+1]
	}
	return deployments
}

// merge joins the records that are in force. Each owner has its own Subscriptions, and all share the first one's views.
func merge(deployments []Deployment) (Set, error) {
	var merged Set
	covered := map[string]bool{}
	for i, deployment := range deployments {
		set, err := deployment.Files.Parse(NoSecrets, nil)
		if err != nil {
			return Set{}, fmt.Errorf("the manifests that %s deployed do not load: %w", deployment.Actor, err)
		}
		if i == 0 {
			merged = Set{Views: set.Views, ViewFiles: set.ViewFiles, Default: !deployment.Chosen}
		}
		merged.Intake = cmp.Or(merged.Intake, deployment.Intake)
		merged.Queues = append(merged.Queues, set.Queues...)
		for _, d := range set.Subscriptions {
			d.Default = !deployment.Chosen
			if !covered[d.Owner] && !merged.clashesWith(d) {
				merged.Subscriptions = append(merged.Subscriptions, d)
			}
		}
		covered[deployment.Owner] = true
	}
	slices.Sort(merged.Queues)
	merged.Queues = slices.Compact(merged.Queues)
	return merged, nil
}

func (s Set) clashesWith(d subscriptions.Declared) bool {
	return slices.ContainsFunc(s.Subscriptions, func(other subscriptions.Declared) bool {
		return other.Name == d.Name || other.Tag.Same(d.Tag)
	})
}

// declaresSame reports whether a folder's set has the deployed views and queues, and one owner's Subscriptions or all.
func (s Set) declaresSame(deployed Set, owner string) bool {
	written, _ := s.folder.Parse(NoSecrets, s.variables) // It has loaded once.
	summarize := func(s Set) (map[string]Entry, map[string]string) {
		entries, views := map[string]Entry{}, map[string]string{}
		for _, e := range s.entries(owner) {
			entries[e.Name] = e
		}
		for _, v := range s.Views {
			views[v.Name] = fmt.Sprint(v.Hash(), v.Indexed())
		}
		return entries, views
	}
	entries, views := summarize(written)
	deployedEntries, deployedViews := summarize(deployed)
	// The deployed queues are those of all owners.
	sameQueues := owner != "" || slices.Equal(written.Queues, deployed.Queues)
	return sameQueues && reflect.DeepEqual(entries, deployedEntries) && maps.Equal(views, deployedViews)
}

// WithViews replaces the set's views.
func (s Set) WithViews(views []*view.View) Set {
	s.Views, s.ViewFiles = views, map[string][]byte{}
	for _, v := range views {
		s.ViewFiles[v.Name] = v.Definition
	}
	return s
}
