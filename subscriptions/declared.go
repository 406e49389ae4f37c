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
	// TrustCriteria is a person's word that this server has none of the Flaws that its criteria have on HAPI 8.8.
	TrustCriteria bool
	// Default says that it is one of the embedded defaults, which nobody chose.
	Default bool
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
