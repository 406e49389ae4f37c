package report

import (
	"strings"
	"time"
)

// Subscription is the state in which a pass left one managed Subscription.
type Subscription struct {
	Name     string `json:"name"`
	Owner    string `json:"owner,omitempty"`
	ID       string `json:"id,omitempty"`
	Criteria string `json:"criteria"`
	Endpoint string `json:"endpoint"`
	Queue    string `json:"queue,omitempty"`
	// Status is the server's, or "missing", or "absent" when it is declared so, or "unknown".
	Status string `json:"status"`
	Copies int    `json:"copies"`
	// Delivering says that an active copy has the declared criteria and channel.
	Delivering bool `json:"delivering"`
	// SecretsUnchecked says that the declaration has ${keep}, which any value meets.
	SecretsUnchecked bool `json:"secretsUnchecked,omitempty"`
	Evidence
}

// Subject is what changes and problems call the Subscription.
func (s Subscription) Subject() Subject { return OfSubscription(s.Name) }

// The status of a Subscription that works, and those of one that the server does not show.
const (
	StatusActive  = "active"
	StatusMissing = "missing"
	StatusAbsent  = "absent"
	StatusUnknown = "unknown"
)

// Others is the live Subscriptions that nothing declares.
type Others struct {
	Subscriptions []Other `json:"subscriptions"`
	// OfPlans counts those that carry one CarePlan's due events, which are not listed.
	OfPlans int `json:"ofPlans"`
}

// Lines describes them for people. Nil has none.
func (o *Others) Lines() (lines []string) {
	if o == nil {
		return nil
	}
	for _, other := range o.Subscriptions {
		lines = append(lines, other.String())
	}
	if o.OfPlans > 0 {
		lines = append(lines, Count(o.OfPlans, "Subscription")+" of single CarePlans")
	}
	return lines
}

// Other is one Subscription that nothing declares.
type Other struct {
	Resource string `json:"resource"`
	Status   string `json:"status"`
	// Selects is its criteria without their values, which may name a patient.
	Selects  string   `json:"selects"`
	Endpoint string   `json:"endpoint"`
	Tags     []string `json:"tags,omitempty"`
	// Mismatched says that its criteria have a form that HAPI matches wrongly.
	Mismatched bool `json:"mismatched,omitempty"`
}

func (o Other) String() string {
	text := o.Resource + " (" + o.Status + "): " + o.Selects + " -> " + o.Endpoint
	if len(o.Tags) > 0 {
		text += ", tagged " + strings.Join(o.Tags, " ")
	}
	if o.Mismatched {
		text += "; HAPI matches its criteria wrongly"
	}
	return text
}

// Coverage counts active CarePlans by the state of their due events. The four states add up to Active.
type Coverage struct {
	Active        int       `json:"active"`
	Covered       int       `json:"covered"`
	Expiring      int       `json:"expiring"`
	Uncovered     int       `json:"uncovered"`
	Doubled       int       `json:"doubled"`
	NearestExpiry time.Time `json:"nearestExpiry,omitzero"`
	// Unsupported says that the server lacks the two due-event operations.
	Unsupported bool `json:"unsupported,omitempty"`
	Evidence
}

// Tally counts what one run did to one view.
type Tally struct {
	View       string `json:"name"`
	Read       int    `json:"read"`
	Applied    int    `json:"applied"`
	Tombstoned int    `json:"tombstoned"`
	Repaired   int    `json:"repaired"`
	Failed     int    `json:"failed"`
	// Count is empty if the run did not get as far as counting.
	Count CountResult `json:"count,omitempty"`
}

// CountResult is how a view's stored versions compare with the server's counts.
type CountResult string

// The results.
const (
	CountAgrees CountResult = "agrees"
	// CountExplained: they differ only by resources that are erased, withheld, unreadable or held.
	CountExplained CountResult = "explained"
	CountRefused   CountResult = "refused"
)

// View is the stored state of one definition of one view.
type View struct {
	Name     string `json:"name"`
	Resource string `json:"resource"`
	// Live is false for a changed definition that is being built beside the live one.
	Live   bool `json:"live"`
	Loaded bool `json:"loaded"`
	// Trial says that a command made it from other manifests than the deployed ones, so nothing keeps it current.
	Trial bool `json:"trial,omitempty"`
	// Rows is nil where they have not been counted.
	Rows *RowCount `json:"rows,omitempty"`
	// Checkpoint is the server's time up to which every change is stored.
	Checkpoint time.Time `json:"checkpoint,omitzero"`
	LagSeconds float64   `json:"lagSeconds"`
	// NoHistory says that the server refuses _history, so only hints and verify find deletes.
	NoHistory bool `json:"noHistory,omitempty"`
	Failed    int  `json:"failed"`
	// Failures describes the first few resources that the view could not evaluate.
	Failures []string `json:"failures,omitempty"`
	// Counted is the server's time at the last count that agreed or was explained.
	Counted time.Time `json:"counted,omitzero"`
	// Verified is the server's time at which the part was verified that has gone without for longest. It is zero until
	// every part has been.
	Verified time.Time `json:"verified,omitzero"`
	// NoCounts says that the server refuses to count, so only verify finds what a sweep has missed.
	NoCounts bool `json:"noCounts,omitempty"`
	// Withheld resources are counted by the server, and not shown to the operator's role.
	Withheld int `json:"withheld,omitempty"`
	// Unreadable resources cannot be loaded by the server, or it will not say whether they are gone.
	Unreadable int `json:"unreadable,omitempty"`
	// UnreadableIDs names the first few.
	UnreadableIDs []string `json:"unreadableIds,omitempty"`
	// Held resources are gone from the server, and kept until a person allows so large a removal.
	Held int `json:"held,omitempty"`
	// Damage says what someone has dropped or altered of the view's objects.
	Damage string `json:"damage,omitempty"`
	// Error is set when the view's stored versions could not be read.
	Error string `json:"error,omitempty"`
	Evidence
}

// RowCount is the size of a view's table.
type RowCount struct {
	Count int `json:"count"`
	// IsEstimate says that it comes from PostgreSQL's statistics.
	IsEstimate bool `json:"estimate,omitempty"`
}

func (c RowCount) String() string {
	if c.IsEstimate {
		return "about " + Count(c.Count, "row")
	}
	return Count(c.Count, "row")
}

// Subject is what changes and problems call the view.
func (v View) Subject() Subject { return OfView(v.Name) }

// Queue is the state of one queue.
type Queue struct {
	Name   string `json:"name"`
	Poison bool   `json:"poison"`
	Exists bool   `json:"exists"`
	Depth  int    `json:"depth"`
	// The rest comes from the first 32 visible messages, which is all that Azure shows.
	OldestSeconds float64   `json:"oldestSeconds"`
	Expires       time.Time `json:"expires,omitzero"`
	// Newest is when the latest of them was put there. It is the time of the inspection if there are others besides.
	Newest time.Time `json:"newest,omitzero"`
	// Identity tells the queue from an earlier one of its name. It is empty if the operator could not give it one.
	Identity string `json:"-"`
	Evidence
}

// Subject is what changes and problems call the queue.
func (q Queue) Subject() Subject { return OfQueue(q.Name) }

// Pause keeps the operator's hands off a job or a Subscription.
type Pause struct {
	Name string `json:"name"`
	// Tag is what a Subscription's pause belongs to. Without it, the pause belongs to the name.
	Tag    string    `json:"tag,omitempty"`
	Actor  string    `json:"actor"`
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`
	Until  time.Time `json:"until,omitzero"`
}

// Key tells the pause from every other. A job's is its name.
func (p Pause) Key() string {
	if p.Tag == "" {
		return p.Name
	}
	return p.Name + " " + p.Tag
}

// Pauses are the pauses in force, by Key.
type Pauses map[string]Pause

// Audit records one write to the FHIR server.
type Audit struct {
	Time   time.Time `json:"time"`
	Actor  string    `json:"actor"`
	Reason string    `json:"reason"`
	Change Change    `json:"change"`
	// Error is set when the server refused the write, or its answer was lost.
	Error string `json:"error,omitempty"`
	// Plans are those of the change. They are stored, and not read back.
	Plans []string `json:"plans,omitempty" db:"-"`
}

// Job is what is remembered of a job between runs.
type Job struct {
	Last        Run       `json:"last"`
	LastSuccess time.Time `json:"lastSuccess,omitzero"`
}

// Point is one past run, reduced to what a chart needs.
type Point struct {
	Job     string    `json:"job"`
	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds"`
	Changes int       `json:"changes"`
	Failed  bool      `json:"failed"`
	// LagSeconds is, for a sweep, how long before its end the last successful one began.
	LagSeconds float64 `json:"lagSeconds"`
}
