package mirror

import (
	"context"
	"iter"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Store is what sweeps and verifies need beyond the handler. Its ids are those of definitions.
type Store interface {
	Ledger
	// Dialect returns the dialect stored for the server. If there is none, it stores what detect returns.
	Dialect(ctx context.Context, detect func() (string, error)) (string, error)
	// Begin returns a definition's progress, with a checkpoint that holds on the given clock.
	//
	// The first is now, or the time of the oldest version that hints have already stored: a load cannot see that such
	// a one has since been deleted. A later one goes back by as much as the server's clock has lost against the
	// operator's.
	Begin(ctx context.Context, id int, clock Clock) (Progress, error)
	// NoteLoaded adds to the spans that a first load has finished.
	NoteLoaded(ctx context.Context, ids []int, w feed.Window) error
	AdvanceCheckpoint(ctx context.Context, ids []int, checkpoint time.Time) error
	// NoteHistoryRefused remembers the checkpoints at which _history was first refused, and NoteHistoryRead forgets
	// them, and replaces the overlap.
	NoteHistoryRefused(ctx context.Context, ids []int) error
	NoteHistoryRead(ctx context.Context, ids []int, overlap []feed.Stretch) error
	// NoteCount records a count that left nothing unexplained, which also ends a first load.
	NoteCount(ctx context.Context, ids []int, counted Counted) error
	// Lacking compares a definition with the live one that it is built to replace.
	Lacking(ctx context.Context, id int) (Lack, error)
	// Swap makes a building definition live. If objects of the users' stand in the way, it names them instead.
	Swap(ctx context.Context, target projection.Target) (obstacles []string, err error)
	Views(ctx context.Context) ([]report.View, error)
	// LiveIDs yields, in batches, the ids of the resources that are stored in a span of time, and not deleted.
	LiveIDs(ctx context.Context, id int, span feed.Window) iter.Seq2[[]string, error]
	Verified(ctx context.Context, id int) (Parts, error)
	NoteVerified(ctx context.Context, id int, parts Parts) error
	// CountStrays counts the rows that belong to no stored live resource, and RemoveStrays also removes them.
	CountStrays(ctx context.Context, id int) (int, error)
	RemoveStrays(ctx context.Context, id int) (int, error)
}

// MaxLackingIDs is the most resources that the server is asked for before a swap.
const MaxLackingIDs = 10_000

// Lack is the resources of a live definition that its rebuild has no word of.
type Lack struct {
	// Count is how many of the Stored ones they are, and IDs names the first MaxLackingIDs.
	Count, Stored int
	IDs           []string
}

// Clock is one reading of the server's clock.
type Clock struct {
	Now time.Time
	// Lead is how far it is ahead of the operator's.
	Lead time.Duration
}

const (
	// ClockJitter is how much a Clock's lead may fall from one reading to the next with neither clock having been set.
	ClockJitter = 2 * time.Second
	// ClockLookback is how far behind the server's present a checkpoint starts again if it is found as far ahead of it.
	ClockLookback = time.Hour
)

// Progress is how far a definition has come. Its times are the server's.
type Progress struct {
	Checkpoint time.Time
	// Overlap is the recent history that is stored, in order.
	Overlap []feed.Stretch
	// LoadedSpans are what a first load need not read again.
	LoadedSpans []feed.Window
	Loaded      bool
	// HistoryFrom is the checkpoint at which the server began to refuse _history, if it does.
	HistoryFrom time.Time
	// Counted and NextPart are those of the last Counted.
	Counted, NextPart time.Time
}

// Counted is the end of one count check.
type Counted struct {
	// Refused says that the server would not count. The rest is then zero.
	Refused bool
	At      time.Time
	// NextPart is where the next older part starts, or zero for the beginning.
	NextPart time.Time
}
