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
	// The first is now, or the time of the oldest version that hints have already stored: a load cannot see that such a
	// one has since been deleted. A later one goes back by as much as the server's clock has lost against the operator's.
	Begin(ctx context.Context, id int, clock Clock) (Progress, error)
	AdvanceLoad(ctx context.Context, ids []int, until time.Time) error
	AdvanceCheckpoint(ctx context.Context, ids []int, checkpoint time.Time) error
	// NoteHistory remembers the checkpoints at which _history was first refused, or forgets them.
	NoteHistory(ctx context.Context, ids []int, refused bool) error
	// NoteCount records a count that left nothing unexplained, which also ends a first load.
	NoteCount(ctx context.Context, ids []int, counted Counted) error
	// Lacking compares a definition with the live one that it is built to replace.
	Lacking(ctx context.Context, id int) (Lack, error)
	// Swap makes a building definition live. If objects of the users' stand in the way, it names them instead.
	Swap(ctx context.Context, target projection.Target) (blockers []string, err error)
	Views(ctx context.Context) ([]report.View, error)
	// LiveIDs yields, in batches, the ids of the resources that are stored and not deleted.
	LiveIDs(ctx context.Context, id int) iter.Seq2[[]string, error]
	// Strays counts, and may remove, the rows that belong to no stored live resource.
	Strays(ctx context.Context, id int, remove bool) (int, error)
}

// Ledger is the stored versions that are not tombstones, by their time, and why the server's counts differ from them.
type Ledger interface {
	Count(ctx context.Context, id int, windows []feed.Window) ([]int, error)
	// Oldest and Newest return the times at ranks within a window, from 1. Ranks that it does not reach are left out.
	Oldest(ctx context.Context, id int, w feed.Window, ranks ...int) ([]time.Time, error)
	Newest(ctx context.Context, id int, w feed.Window, ranks ...int) ([]time.Time, error)
	Within(ctx context.Context, id int, w feed.Window) ([]Stored, error)
	// Differences are in order of time, and do not overlap.
	Differences(ctx context.Context, id int) ([]Difference, error)
	// Explain replaces the differences that overlap any of the windows.
	Explain(ctx context.Context, id int, windows []feed.Window, differences []Difference) error
}

// Lack is the resources of a live definition that its rebuild has no word of.
type Lack struct {
	// Count is how many of the Stored ones they are, and IDs names the first 10,000.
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
	// LoadedUntil is where a first load resumes.
	LoadedUntil time.Time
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

// Stored is one stored version.
type Stored struct {
	ID      string
	Updated time.Time
	// Hidden is an erased Patient's, of which only the version is kept.
	Hidden bool
}

// Difference explains why the server's count of a window is not the stored one.
type Difference struct {
	Window feed.Window
	// Stored is the stored count when it was explained.
	Stored int
	// Surplus is how many more the server counts: one for each that it counts and that is not stored in the window, less
	// one for each that is stored there and not counted.
	Surplus int
	// Withheld are counted, and not shown to the operator's role.
	Withheld int
	// Held are gone from the server, and kept because too many are.
	Held int
	// Unreadable are the ids that the server will not give, and Unnamed counts those that it does not name.
	Unreadable []string
	Unnamed    int
}

func (d Difference) hasUnreadable() bool { return len(d.Unreadable)+d.Unnamed > 0 }

func (d Difference) isNone() bool {
	return d.Surplus == 0 && d.Withheld == 0 && d.Held == 0 && !d.hasUnreadable()
}
