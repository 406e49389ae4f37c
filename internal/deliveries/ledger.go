package deliveries

import (
	"context"
	"sync"
	"time"

	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Tracker is safe for concurrent use, apart from what it asks of its Renewer.
type Tracker struct {
	// FHIR and Renewer are nil for a command that works only on the queues.
	FHIR    *fhir.Client
	Renewer *duevents.Renewer
	// Ledger is nil without a database. No gap is then known.
	Ledger Ledger
	// DueQueue is where due events go, and DueWithin how long a due Task may stay ready, if that is checked.
	DueQueue  string
	DueWithin time.Duration

	mu sync.Mutex
	// unrecorded holds the outages that wait for the database, in order.
	unrecorded []outage
	flushing   sync.Mutex
}

// now is the server's time.
func (t *Tracker) now() time.Time {
	if t.FHIR == nil {
		return time.Now()
	}
	return t.FHIR.ServerNow()
}

// ledgerTimeout is all that a database that hangs can add to a step that has other work to do.
const ledgerTimeout = 3 * time.Second

// reachLedger fails soon if the database does not answer. It comes before work that may rightly take longer.
func (t *Tracker) reachLedger(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	return t.Ledger.Reach(ctx)
}

// Ledger is what the database keeps of deliveries.
type Ledger interface {
	TrackStore
	GapStore
	MarkStore
	// Reach fails if the database cannot be used.
	Reach(ctx context.Context) error
	QueueSightings(ctx context.Context) ([]QueueSighting, error)
	SaveQueueSightings(ctx context.Context, sightings []QueueSighting) error
	// Stops returns the audit records of operator stop.
	Stops(ctx context.Context, since time.Time) ([]report.Audit, error)
	// Claimed returns those of the plans on which there is a claim.
	Claimed(ctx context.Context, plans []string) ([]string, error)
}

// TrackStore keeps how far each receiver's Subscriptions have been followed.
type TrackStore interface {
	// Tracks returns those of the declared Subscriptions.
	Tracks(ctx context.Context) ([]Track, error)
	PlanTracks(ctx context.Context, names []string) ([]Track, error)
	// TroubledPlanTracks returns those of the plans that were not delivering.
	TroubledPlanTracks(ctx context.Context) ([]Track, error)
	// SaveTracings passes over any whose track has been saved from a later look.
	SaveTracings(ctx context.Context, tracings []Tracing) error
}

// GapStore keeps gaps.
type GapStore interface {
	OpenGaps(ctx context.Context) ([]Gap, error)
	// GapsSince returns those that are open, or that have ended or been closed since a time.
	GapsSince(ctx context.Context, since time.Time) ([]Gap, error)
	// OutageGaps returns those of one cause that last.
	OutageGaps(ctx context.Context, cause Cause) ([]Gap, error)
	// BeginGaps passes over any whose receiver has the same one, or one that lasts with the same Cause and About.
	BeginGaps(ctx context.Context, gaps []Gap) error
	// EndGaps ends those that last.
	EndGaps(ctx context.Context, cause Cause, about string, at time.Time) error
	CloseGaps(ctx context.Context, ids []int64) error
}

// MarkStore keeps what people have done about items.
type MarkStore interface {
	// Marks returns those of the versions that were written or resent since a time.
	Marks(ctx context.Context, since time.Time) ([]Mark, error)
	// RecordResends commits a record for each version that has none, or with again for each, and returns those.
	RecordResends(ctx context.Context, to Receiver, versions []Version, again bool) ([]Version, error)
	// ConfirmResends says that the server has accepted them, and RetractResends that it is known not to have.
	ConfirmResends(ctx context.Context, to Receiver, versions []Version, at time.Time) error
	RetractResends(ctx context.Context, to Receiver, versions []Version) error
	Dismiss(ctx context.Context, to Receiver, versions []Version) error
}

// Version is one version of one resource. Its time is part of it, since numbers start again after an expunge.
type Version struct {
	// Resource is its Type/id.
	Resource string    `json:"resource"`
	Number   string    `json:"version"`
	Written  time.Time `json:"time"`
}

// Mark is what people have done about one version, for one receiver.
type Mark struct {
	Receiver Receiver
	Version
	// Resent says that a resend is recorded. Confirmed is when the server accepted the last, or zero.
	Resent    bool
	Confirmed time.Time
	Dismissed bool
}
