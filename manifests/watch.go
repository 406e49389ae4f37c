package manifests

import (
	"context"
	"reflect"
	"sync"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Watcher holds the last good manifests of a source that may change. It is safe for concurrent use.
type Watcher struct {
	source Source

	mu      sync.Mutex
	current Set
	// previous is what the last poll found, and agreed the last that two polls in a row found.
	previous, agreed outcome
	// refused is why the folder's content is not in force.
	refused error
}

// outcome is what a load found, in a form that can be compared.
type outcome struct {
	set      Set
	settings map[string]string
	mistake  string
}

// Watch loads the manifests for the first time. If the folder is bad, it starts with the last that were deployed.
func Watch(ctx context.Context, source Source) (*Watcher, error) {
	set, err := source.LoadLastGood(ctx)
	return &Watcher{source: source, current: set, agreed: outcomeOf(set, set.Refused), refused: set.Refused}, err
}

func outcomeOf(set Set, err error) outcome {
	if err != nil {
		return outcome{mistake: err.Error()}
	}
	set.Views, set.folder = nil, nil // ViewFiles and the declarations stand for them.
	var settings map[string]string
	if set.Origin == FromDeployment {
		settings = set.Deployed().Settings
	}
	set.Provenance = Provenance{Origin: set.Origin}
	return outcome{set: set, settings: settings}
}

// Poll loads the manifests again. It acts on a change only when two polls in a row agree, so that a folder that is
// half written is never taken for the declared state. It returns each new mistake once.
func (w *Watcher) Poll(ctx context.Context) (changed bool, err error) {
	set, err := w.source.Load(ctx)
	if set.Unknown != nil { // What is deployed does not change by being out of reach.
		return false, nil
	}
	found := outcomeOf(set, err)
	w.mu.Lock()
	defer w.mu.Unlock()
	isRepeated := reflect.DeepEqual(found, w.previous)
	w.previous = found
	if w.current.Unknown == nil && (!isRepeated || reflect.DeepEqual(found, w.agreed)) {
		return false, nil
	}
	w.agreed, w.refused = found, err
	if err == nil {
		w.current = set
	}
	return err == nil, err
}

// Current returns the manifests in force.
func (w *Watcher) Current() Set {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.current
}

// Compared is Current, with how that stands to what is deployed.
func (w *Watcher) Compared(ctx context.Context) Set { return w.source.Compare(ctx, w.Current()) }

// Problems reports a change that was refused.
func (w *Watcher) Problems() []report.Problem {
	w.mu.Lock()
	defer w.mu.Unlock()
	return Provenance{Origin: FromDeployment, Refused: w.refused}.Problems()
}
