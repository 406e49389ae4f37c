package subscriptions

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

const queuePrefix = "channel:fire-arrow-azure-queue:"

// The tag that Fire Arrow puts on a subscribed CarePlan.
const (
	SchedulingSystem = "https://firearrow.io/fhir/careplan-scheduling"
	SchedulingCode   = "scheduled"
)

// Declared is a Subscription as the manifests want it.
type Declared struct {
	Name     string
	Owner    string
	Tag      Tag
	Criteria string
	Channel  Channel
	Absent   bool
	// Lifetime, if set, is how far ahead the Subscription's end is put.
	Lifetime   time.Duration
	Extensions Extensions
	Outcome    Outcome
	// TrustCriteria is a person's word that this server has none of the Flaws that its criteria have on HAPI 8.8.
	TrustCriteria bool
	// Default says that it is one of the embedded defaults, which nobody chose.
	Default bool
}

// Outcome says how to tell that an application has handled a message: it changes the resource.
type Outcome struct {
	// Pending holds the parameters, beyond the criteria, that find what has not been handled. It may be empty.
	Pending string
	// Within is how long after its last change a resource may stay pending.
	Within time.Duration
}

// LongestWithin leaves days in which something overdue is seen, before it is too old to be looked at.
const LongestWithin = 3 * 24 * time.Hour

// IsChecked is false of a declaration that says nothing of its outcome.
func (o Outcome) IsChecked() bool { return o.Within > 0 }

// PendingCriteria finds what the Subscription's application has yet to handle.
func (d Declared) PendingCriteria() Criteria {
	c, _ := ParseCriteria(d.Criteria) // The manifests' loader has checked both.
	pending, _ := parseQuery(d.Outcome.Pending)
	return c.And(Criteria{c.Types, pending})
}

// Tag is a token. A declared one without a system matches its code under any system.
type Tag struct {
	System string `json:"system,omitempty"`
	Code   string `json:"code"`
}

// ParseTag reads "code" or "system|code".
func ParseTag(token string) Tag {
	if system, code, ok := strings.Cut(token, "|"); ok {
		return Tag{strings.TrimSpace(system), strings.TrimSpace(code)}
	}
	return Tag{Code: token}
}

func (t Tag) String() string { return strings.TrimPrefix(t.System+"|"+t.Code, "|") }

// Matches reports whether a tag on a resource answers to t.
func (t Tag) Matches(other Tag) bool {
	return t.Code == other.Code && (t.System == "" || t.System == other.System)
}

// Same reports whether two declared tags may find the same Subscription.
func (t Tag) Same(other Tag) bool { return t.Matches(other) || other.Matches(t) }

// Pause returns the pause that holds the Subscription. That goes by its tag, whatever it was called when it was paused.
func (d Declared) Pause(pauses report.Pauses) (report.Pause, bool) {
	for _, key := range slices.Sorted(maps.Keys(pauses)) {
		pause := pauses[key]
		if pause.Tag == "" && pause.Name == d.Name || pause.Tag != "" && d.Tag.Same(ParseTag(pause.Tag)) {
			pause.Name = d.Name
			return pause, true
		}
	}
	return report.Pause{}, false
}

// IntakeOwner owns the Subscriptions that feed the operator's own queue.
const IntakeOwner = "operator"

// Intake declares the Subscription that sends every change and delete of a type to the operator's own queue.
func Intake(queue, resourceType string) Declared {
	name := queue + "-" + strings.ToLower(resourceType)
	channel := QueueChannel(queue)
	channel.Deletes = true
	return Declared{
		Name:     name,
		Owner:    IntakeOwner,
		Tag:      Tag{Code: IntakeOwner + "-" + name},
		Criteria: resourceType + "?",
		Channel:  channel,
	}
}

// HeartbeatTag is the name and the tag of the Subscription that carries the heartbeat.
const HeartbeatTag = IntakeOwner + "-heartbeat"

// Heartbeat declares the Subscription that selects only itself, and sends to a queue of the operator's own.
func Heartbeat(queue string) Declared {
	return Declared{
		Name:     HeartbeatTag,
		Owner:    IntakeOwner,
		Tag:      Tag{Code: HeartbeatTag},
		Criteria: "Subscription?_tag=" + HeartbeatTag,
		Channel:  QueueChannel(queue),
	}
}

// Channel is where notifications go.
type Channel struct {
	Type     string
	Endpoint string
	Payload  string
	// Headers is nil when the manifest leaves the server's headers alone.
	Headers []string
	// Deletes asks HAPI to notify deletes as well.
	Deletes    bool
	Extensions Extensions
	// SecretEndpoint says that the endpoint was put together from a secret, which may be in any part of it.
	SecretEndpoint bool
}

// QueueChannel is the channel that Fire Arrow delivers to an Azure Storage Queue.
func QueueChannel(queue string) Channel {
	return Channel{Type: "message", Endpoint: queuePrefix + queue, Payload: "application/fhir+json"}
}

// Queue returns the queue that the channel delivers to, or "".
func (c Channel) Queue() string {
	if queue, ok := strings.CutPrefix(c.Endpoint, queuePrefix); ok {
		return queue
	}
	return ""
}
