package deliveries

import (
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

const (
	// edge is how long after a write HAPI may match it, and after a Subscription's change may take that in.
	edge = 5 * time.Second
	// LookBack bounds what is unhandled, and a gap whose start is not known.
	LookBack = 7 * 24 * time.Hour
	// dueTasks selects what a plan's Subscription sends, apart from the plan.
	dueTasks = "Task?status=ready"
)

// Receiver is whom messages are for: a declared Subscription, one plan's due events, or those of every plan.
type Receiver struct {
	Name string
	// Tag is what a declared Subscription's records belong to, whatever it is called. One from schema 1 has none.
	Tag subscriptions.Tag
}

const planPrefix = "CarePlan/"

func ofDeclared(d subscriptions.Declared) Receiver { return Receiver{d.Name, d.Tag} }
func ofPlan(id string) Receiver                    { return Receiver{Name: planPrefix + id} }
func everyPlan() Receiver                          { return ofPlan("*") }

// plan returns the id of the plan whose due events these are.
func (r Receiver) plan() (id string, ok bool) { return strings.CutPrefix(r.Name, planPrefix) }

// Covers reports whether it has a name, or stands for every plan and the name is a plan's.
func (r Receiver) Covers(name string) bool {
	return r.Name == name || r == everyPlan() && strings.HasPrefix(name, planPrefix)
}

func (r Receiver) is(other Receiver) bool {
	if r.Tag.Code == "" || other.Tag.Code == "" {
		return r.Name == other.Name
	}
	return r.Tag.Same(other.Tag)
}

func (r Receiver) subject() report.Subject {
	if _, isOfPlan := r.plan(); isOfPlan {
		return report.OfResource(r.Name)
	}
	return report.OfSubscription(r.Name)
}

// MarshalText writes its name.
func (r Receiver) MarshalText() ([]byte, error) { return []byte(r.Name), nil }

// Cause is why messages may have been lost.
type Cause string

// The causes that a Subscription's own record shows.
const (
	Deleted      Cause = "deleted"
	Off          Cause = "off"
	Errored      Cause = "error"
	Requested    Cause = "requested"
	Expired      Cause = "expired"
	Narrowed     Cause = "narrowed"
	Misrouted    Cause = "misrouted"
	Altered      Cause = "altered"
	Unsubscribed Cause = "unsubscribed"
	Unknown      Cause = "unknown"
)

// The causes that lie elsewhere. Each opens a gap for many receivers.
const (
	BadCriteria   Cause = "bad-criteria"
	Silence       Cause = "silence"
	QueueVanished Cause = "queue-vanished"
)

// IsOutage is true of the causes that lie elsewhere.
func (c Cause) IsOutage() bool { return c == BadCriteria || c == Silence || c == QueueVanished }

// causeWords have ABOUT for what a gap is About.
var causeWords = map[Cause]string{
	Deleted:       "ABOUT was deleted",
	Off:           "ABOUT was off",
	Errored:       "ABOUT was in error",
	Requested:     "ABOUT was not yet active",
	Expired:       "ABOUT had expired",
	Narrowed:      "ABOUT had other criteria",
	Misrouted:     "ABOUT delivered to another queue",
	Altered:       "ABOUT had another channel",
	Unsubscribed:  "no Subscription could be seen",
	Unknown:       "the Subscription changed in a way that the server's record does not show",
	BadCriteria:   "ABOUT had bad criteria",
	Silence:       "the path to the queues was silent",
	QueueVanished: "the queue ABOUT had vanished",
}

// Gap is a time in which a receiver's messages may have been lost. Its edges are on the server's clock.
type Gap struct {
	// ID is zero for one that is not stored.
	ID       int64    `json:"-"`
	Receiver Receiver `json:"name"`
	Cause    Cause    `json:"cause"`
	// About is the Subscription or the queue at fault, if there is one.
	About string    `json:"about,omitempty"`
	Since time.Time `json:"since"`
	// Until is zero while the cause lasts, and Closed while anything in it is still to be dealt with.
	Until  time.Time `json:"until,omitzero"`
	Closed time.Time `json:"closed,omitzero"`
	// Certain says that the cause let nothing through.
	Certain bool `json:"certain"`
	// Criteria are the declared ones that were in force, if that is known. Delivered are those that the server had.
	Criteria  string   `json:"-"`
	Delivered []string `json:"-"`
	// Stop is the command that switched the Subscription off, if the audit trail has one.
	Stop *Stop `json:"stop,omitempty"`
}

// Stop is a person's operator stop.
type Stop struct {
	Actor  string `json:"actor"`
	Reason string `json:"reason"`
}

func (g Gap) lasts() bool { return g.Until.IsZero() }

// Why puts the cause into words.
func (g Gap) Why() string { return strings.ReplaceAll(causeWords[g.Cause], "ABOUT", g.About) }

func (g Gap) String() string {
	if g.lasts() {
		return g.Why() + " from " + report.Time(g.Since) + " until now"
	}
	return g.Why() + " from " + report.Time(g.Since) + " to " + report.Time(g.Until)
}

// Span is a stretch of the server's time, with both its ends. One that is zero is open.
type Span struct{ Since, Until time.Time }

func (s Span) holds(t time.Time) bool {
	return !t.Before(s.Since) && (s.Until.IsZero() || !t.After(s.Until))
}

// join returns the least span that holds both.
func (s Span) join(other Span) Span {
	s.Since = earliest(s.Since, other.Since)
	if s.Until.IsZero() || other.Until.IsZero() {
		return Span{Since: s.Since}
	}
	return Span{s.Since, latest(s.Until, other.Until)}
}

// reach is when a write may have been lost in the gap.
func (g Gap) reach() Span {
	if g.lasts() {
		return Span{Since: g.Since.Add(-edge)}
	}
	return Span{g.Since.Add(-edge), g.Until.Add(edge)}
}

// isSureOf reports whether a write at a time is known to have been lost. A gap that lasts may end at any moment.
func (g Gap) isSureOf(written, now time.Time) bool {
	until := g.Until
	if g.lasts() {
		until = now
	}
	return g.Certain && written.Sub(g.Since) > edge && until.Sub(written) > edge
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
