package mirror

import (
	"context"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/feed"
)

// Ledger is the stored versions that are not tombstones, by their time, and why the server's counts differ from them.
type Ledger interface {
	Count(ctx context.Context, id int, windows []feed.Window) ([]int, error)
	// Oldest and Newest return the times at ranks within a window, from 1. Ranks beyond its end are left out.
	Oldest(ctx context.Context, id int, w feed.Window, ranks ...int) ([]time.Time, error)
	Newest(ctx context.Context, id int, w feed.Window, ranks ...int) ([]time.Time, error)
	Within(ctx context.Context, id int, w feed.Window) ([]Stored, error)
	// Differences are in order of time, and do not overlap.
	Differences(ctx context.Context, id int) ([]Difference, error)
	// Explain replaces the differences that overlap any of the windows.
	Explain(ctx context.Context, id int, windows []feed.Window, differences []Difference) error
}

// Stored is one stored version.
type Stored struct {
	ID      string
	Updated time.Time
	// Redacted is an erased Patient's, of which only the version is kept.
	Redacted bool
}

// Difference explains why the server's count of a window is not the stored one.
type Difference struct {
	Window feed.Window
	// Stored is the stored count when it was explained.
	Stored int
	// Surplus is how many more the server counts: one for each that it counts and that is not stored in the window,
	// less one for each that is stored there and not counted.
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

func windowsOf(differences []Difference) []feed.Window {
	windows := make([]feed.Window, len(differences))
	for i, d := range differences {
		windows[i] = d.Window
	}
	return windows
}
