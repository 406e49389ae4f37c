package report

import "time"

// Heartbeat is what is known of the path from the server to the queues.
type Heartbeat struct {
	State PathState `json:"state"`
	// Why says why the path is not checked.
	Why string `json:"why,omitempty"`
	// IsExpected says that it is not checked only for now.
	IsExpected bool `json:"expected,omitempty"`
	// Proven is the server's time when the last beat that arrived in time was sent, and Seconds how long it took.
	Proven  time.Time `json:"proven,omitzero"`
	Seconds float64   `json:"seconds,omitempty"`
	// Lost counts the latest beats that never arrived.
	Lost int `json:"lost,omitempty"`
	// Awaited has the server's time of some that are still on their way, for whichever replica has the job next.
	Awaited []time.Time `json:"awaited,omitempty"`
}

// Arrived is when the last beat that came in time did.
func (h Heartbeat) Arrived() time.Time { return h.Proven.Add(Seconds(h.Seconds)) }

// PathState is what the latest beats show.
type PathState string

// The states.
const (
	PathUnchecked PathState = "unchecked"
	PathDelivers  PathState = "delivering"
	// PathInDoubt: a beat is lost or late, and not yet two in a row.
	PathInDoubt PathState = "doubtful"
	PathSilent  PathState = "silent"
)

// Outcome is what is known of whether an application handles what one Subscription, or the due events, send it.
type Outcome struct {
	Name string `json:"name"`
	// Unchecked says why nothing is known.
	Unchecked string `json:"unchecked,omitempty"`
	// Overdue counts the resources that have been pending for longer than WithinSeconds.
	WithinSeconds float64 `json:"withinSeconds,omitempty"`
	Overdue       int     `json:"overdue"`
	// IsWhole says that the run has also looked into all its gaps, without an error.
	IsWhole bool `json:"-"`
	Evidence
}

// IsDeclared is false of a Subscription that has no handled_within.
func (o Outcome) IsDeclared() bool { return o.WithinSeconds > 0 }

// String says it in a few words.
func (o Outcome) String() string {
	if o.Unchecked != "" {
		return "outcome unchecked: " + o.Unchecked
	}
	return Count(o.Overdue, "resource") + " pending for over " + Span(Seconds(o.WithinSeconds))
}
