package mirror

import (
	"time"

	"github.com/fhiroperator/fhir-operator/internal/feed"
)

// restoreWatch tells when a census must count again in fine spans.
//
// A restore of the server takes resources back to earlier times, which leaves the count of a long span as it was. But
// it also takes away the newest version that was known. So a repair from that time on raises the suspicion, and
// repairs that are all older cannot be a restore's.
type restoreWatch struct {
	// newestKnown is zero if no version was known.
	newestKnown time.Time
	isSuspected bool
	// hasRepaired is about the time since the last count in fine spans.
	hasRepaired bool
}

// noteRepair is told of a repair in some windows, which are in order.
func (w *restoreWatch) noteRepair(windows []feed.Window) {
	w.hasRepaired = true
	if windows[len(windows)-1].To.After(w.newestKnown) {
		w.isSuspected = true
	}
}

func (w *restoreWatch) noteFineCount() { w.hasRepaired = false }

func (w *restoreWatch) needsFineCount() bool { return w.isSuspected && w.hasRepaired }
