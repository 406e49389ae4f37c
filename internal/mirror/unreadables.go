package mirror

import (
	"slices"
	"sync"

	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// unreadables collects what a feed could not read. It is safe for concurrent use.
type unreadables struct {
	mu      sync.Mutex
	named   []string
	unnamed bool
}

// add is a feed.Sink's Unreadable, which gives no id if the server names none.
func (u *unreadables) add(id string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if id == "" {
		u.unnamed = true
		return
	}
	if at, known := slices.BinarySearch(u.named, id); !known {
		u.named = slices.Insert(u.named, at, id)
	}
}

// count is how many there are at least.
func (u *unreadables) count() int {
	if u.unnamed {
		return len(u.named) + 1
	}
	return len(u.named)
}

// report flags the targets, if anything was unreadable.
func (u *unreadables) report(rec *record, targets ...projection.Target) {
	if u.count() == 0 {
		return
	}
	for _, t := range targets {
		rec.flag(report.UnreadableProblem(t.View.Name, t.View.Resource, u.count(), u.named))
	}
}
