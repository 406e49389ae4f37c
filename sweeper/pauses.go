package sweeper

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// PauseStore is where pauses are kept.
type PauseStore interface {
	Pauses(ctx context.Context) (report.Pauses, error)
}

// Pauses remembers the pauses last read, in a file too, so that they hold while the store is down: across a restart,
// and for a command typed on the same machine. Nil has none.
type Pauses struct {
	store PauseStore
	file  string

	mu   sync.Mutex
	last report.Pauses
}

// NewPauses starts from the file, if there is one.
func NewPauses(store PauseStore, file string) *Pauses {
	p := &Pauses{store: store, file: file}
	if text, err := os.ReadFile(file); err == nil {
		_ = json.Unmarshal(text, &p.last) // A damaged file is as good as none.
	}
	return p
}

// Refresh reads the store.
func (p *Pauses) Refresh(ctx context.Context) error {
	if p == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	pauses, err := p.store.Pauses(ctx)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !maps.EqualFunc(pauses, p.last, func(a, b report.Pause) bool { return a.Since.Equal(b.Since) }) {
		// Without a folder to write in, the pauses still hold for as long as this process lives.
		_ = p.save(pauses)
	}
	p.last = pauses
	return nil
}

func (p *Pauses) save(pauses report.Pauses) error {
	if err := os.MkdirAll(filepath.Dir(p.file), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(p.file), "")
	if err != nil {
		return err
	}
	defer f.Close()
	if err := json.NewEncoder(f).Encode(pauses); err != nil {
		return err
	}
	return os.Rename(f.Name(), p.file)
}

// InForce returns those of the pauses last read that have not run out.
func (p *Pauses) InForce() report.Pauses {
	if p == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	pauses := maps.Clone(p.last)
	maps.DeleteFunc(pauses, func(_ string, pause report.Pause) bool {
		return !pause.Until.IsZero() && pause.Until.Before(time.Now())
	})
	return pauses
}
