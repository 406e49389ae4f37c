package subscriptions

import (
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	queuePrefix = "channel:fire-arrow-azure-queue:"
	// Keep ends a declared endpoint or header whose secret part stays as the server has it.
	Keep = "${keep}"
)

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
	Lifetime time.Duration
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

// Channel is where notifications go.
type Channel struct {
	Type     string
	Endpoint string
	Payload  string
	// Headers is nil when the manifest leaves the server's headers alone.
	Headers []string
	// Deletes asks HAPI to notify deletes as well.
	Deletes bool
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

// HoldsSecret reports whether the channel may carry a credential.
func (c Channel) HoldsSecret() bool {
	return len(c.Headers) > 0 || c.mask(c.Endpoint) != c.Endpoint
}

// PublicEndpoint is the start of an endpoint that can hold no credential, and whether more follows.
func PublicEndpoint(endpoint string) (public string, cut bool) {
	if u, err := url.Parse(endpoint); err != nil || u.User != nil {
		scheme, _, _ := strings.Cut(endpoint, ":")
		return scheme + ":", true
	}
	if path, _, ok := strings.Cut(endpoint, "?"); ok {
		return path + "?", true
	}
	return endpoint, false
}

// mask makes an endpoint of this channel fit to show.
func (c Channel) mask(endpoint string) string {
	public, cut := PublicEndpoint(endpoint)
	switch {
	case c.SecretEndpoint && endpoint != "":
		return "***"
	case endpoint != c.Endpoint && strings.HasPrefix(endpoint, "http"):
		// No declaration says which part of it is secret.
		parts := strings.SplitN(strings.TrimSuffix(public, "?"), "/", 4)
		return strings.Join(parts[:min(3, len(parts))], "/") + "/***"
	case cut:
		return public + "***"
	}
	return endpoint
}

// HeaderName returns the name of a channel header. One that is not "Name: value" may be all secret.
func HeaderName(header string) string {
	if name, _, ok := strings.Cut(header, ":"); ok && !strings.ContainsAny(name, " =") {
		return name
	}
	return "header"
}

func maskHeaders(headers []string) string {
	masked := make([]string, len(headers))
	for i, header := range headers {
		masked[i] = HeaderName(header) + ": ***"
	}
	return strings.Join(masked, ", ")
}

// resolve fills the kept parts of a declared channel from a live one. It is not ok if one cannot be found.
func (c Channel) resolve(live Channel) (resolved Channel, ok bool) {
	ok = true
	fill := func(declared string, candidates ...string) string {
		prefix, kept := strings.CutSuffix(declared, Keep)
		if !kept {
			return declared
		}
		for _, candidate := range candidates {
			if candidate != "" && strings.HasPrefix(candidate, strings.TrimSpace(prefix)) {
				return candidate
			}
		}
		ok = false
		return declared
	}
	c.Endpoint, c.Headers = fill(c.Endpoint, live.Endpoint), slices.Clone(c.Headers)
	unused := slices.Clone(live.Headers)
	for i, header := range c.Headers {
		c.Headers[i] = fill(header, unused...)
		unused = slices.DeleteFunc(unused, func(h string) bool { return h == c.Headers[i] })
	}
	return c, ok
}
