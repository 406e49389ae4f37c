package manifests

import (
	"reflect"
	"sync"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Watcher holds the last good manifests of a folder that may change. It is safe for concurrent use.
type Watcher struct {
	load func() (Set, error)

	mu      sync.Mutex
	current Set
	// previous is what the last poll found, and settled the last that two polls agreed on.
	previous, settled outcome
	// refused is why the folder's content is not in force.
	refused error
}

// outcome is what a load found, in a form that can be compared.
type outcome struct {
	set     Set
	mistake string
}

// Watch loads the manifests for the first time.
func Watch(load func() (Set, error)) (*Watcher, error) {
	set, err := load()
	return &Watcher{load: load, current: set, settled: outcomeOf(set, err)}, err
}

func outcomeOf(set Set, err error) outcome {
	if err != nil {
		return outcome{mistake: err.Error()}
	}
	set.Views = nil // ViewFiles stands for them.
	return outcome{set: set}
}

// Poll loads the manifests again. It acts on a change only when two polls in a row agree, so that a folder that is
// half written is never taken for the declared state. It returns each new mistake once.
func (w *Watcher) Poll() (changed bool, err error) {
	set, err := w.load()
	found := outcomeOf(set, err)
	w.mu.Lock()
	defer w.mu.Unlock()
	steady := reflect.DeepEqual(found, w.previous)
	if w.previous = found; !steady || reflect.DeepEqual(found, w.settled) {
		return false, nil
	}
	if w.settled, w.refused = found, err; err == nil {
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

// Problems reports a change that was refused.
func (w *Watcher) Problems() []report.Problem {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.refused == nil {
		return nil
	}
	return []report.Problem{{Kind: report.BadManifest, Subject: "manifests", Next: "operator validate", Detail: "the last good ones stay in force: " + w.refused.Error()}}
}
