// Package manifests loads the declared state: Subscriptions, queues and views.
//
// A folder loads whole or not at all, and every mistake is reported with its file and line. The folder base holds the
// embedded Projo defaults beside the Kubernetes objects that run the operator.
package manifests

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/view"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// Set is one snapshot of the manifests. It is never changed once loaded.
type Set struct {
	Subscriptions []subscriptions.Declared
	// Queues lists the applications' main queues, in order.
	Queues []string
	Views  []*view.View
	// ViewFiles holds the text of each view, by the view's name.
	ViewFiles map[string][]byte
	// Intake is the operator's own queue, if it has one.
	Intake string
	// Default says that nobody chose its views and queues.
	Default bool
	// Flaws load, and do not do what they say: criteria that HAPI matches wrongly, and misspelt elements in views.
	Flaws input.Errors
	// AbsentSecrets are the sources that ReadPresentSources has not found.
	AbsentSecrets []string
	Provenance

	folder    Folder
	variables Variables
}

// Unchecked says which secrets are not compared with the server's.
func (s Set) Unchecked() []string {
	if len(s.AbsentSecrets) == 0 {
		return nil
	}
	return []string{"the secrets that are not on this machine: " + strings.Join(s.AbsentSecrets, ", ")}
}

// Select returns the Subscriptions of one owner, or of all, narrowed to the given names if there are any.
func (s Set) Select(owner string, names ...string) ([]subscriptions.Declared, error) {
	owned := slices.DeleteFunc(slices.Clone(s.Subscriptions), func(d subscriptions.Declared) bool {
		return owner != "" && d.Owner != owner
	})
	if owner != "" && owner != subscriptions.IntakeOwner && len(owned) == 0 {
		return nil, fmt.Errorf("no Subscription in the manifests has the owner %q", owner)
	}
	known := make([]string, len(owned))
	for i, d := range owned {
		known[i] = d.Name
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("no Subscription is named %q: the names are %s", name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(owned, func(d subscriptions.Declared) bool {
		return len(names) > 0 && !slices.Contains(names, d.Name)
	}), nil
}

// Types lists the resource types that have a view.
func (s Set) Types() []string {
	var types []string
	for _, v := range s.Views {
		types = append(types, v.Resource)
	}
	slices.Sort(types)
	return slices.Compact(types)
}

// WithIntake adds one Subscription for each projected type, if the operator has a queue of its own.
func (s Set) WithIntake() Set {
	if s.Intake == "" {
		return s
	}
	s.Subscriptions = slices.Clone(s.Subscriptions)
	for _, resourceType := range s.Types() {
		intake := subscriptions.Intake(s.Intake, resourceType)
		if !slices.ContainsFunc(s.Subscriptions, func(d subscriptions.Declared) bool { return d.Name == intake.Name }) {
			s.Subscriptions = append(s.Subscriptions, intake)
		}
	}
	return s
}
