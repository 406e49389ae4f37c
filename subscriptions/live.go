package subscriptions

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// The statuses of a Subscription.
const (
	Requested = "requested"
	Active    = "active"
	Errored   = "error"
	Off       = "off"
)

const deletesExtension = "http://hapifhir.io/fhir/StructureDefinition/subscription-send-delete-messages"

// Live is a Subscription as the server has it.
type Live struct {
	ID       string
	Version  string
	Updated  time.Time
	Tags     []Tag
	Status   string
	Criteria string
	Channel  Channel
	End      time.Time
	// JSON is the resource as it was read. An update edits it, so that no field is lost.
	JSON string
}

// ParseLive reads a Subscription. What a safe write depends on must be there.
func ParseLive(resource string) (Live, error) {
	var s struct {
		ResourceType, ID, Status, Criteria, End string
		Meta                                    struct {
			VersionID   string
			LastUpdated time.Time
			Tag         []Tag
		}
		Channel struct {
			Type, Endpoint, Payload string
			Header                  []string
			Extension               []struct {
				URL          string
				ValueBoolean bool
			}
		}
	}
	if json.Unmarshal([]byte(resource), &s) != nil || s.ResourceType != "Subscription" {
		return Live{}, errors.New("the server sent something that is not a valid Subscription")
	}
	if s.ID == "" || s.Meta.VersionID == "" || !slices.Contains([]string{Requested, Active, Errored, Off}, s.Status) {
		return Live{}, fmt.Errorf("the server sent Subscription/%s without an id, a version or a known status", s.ID)
	}
	live := Live{
		ID: s.ID, Version: s.Meta.VersionID, Updated: s.Meta.LastUpdated, Tags: s.Meta.Tag,
		Status: s.Status, Criteria: s.Criteria, End: parseEnd(s.End), JSON: resource,
		Channel: Channel{Type: s.Channel.Type, Endpoint: s.Channel.Endpoint, Payload: s.Channel.Payload, Headers: s.Channel.Header},
	}
	for _, e := range s.Channel.Extension {
		live.Channel.Deletes = live.Channel.Deletes || e.URL == deletesExtension && e.ValueBoolean
	}
	return live, nil
}

// parseEnd also takes the instants without a zone or a time that HAPI lets through, as UTC.
func parseEnd(text string) (end time.Time) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04Z07:00", "2006-01-02T15:04", time.DateOnly, "2006-01", "2006"} {
		if end, _ = time.Parse(layout, text); text == "" || !end.IsZero() {
			break
		}
	}
	return end
}

// Ref is the Subscription's Type/id.
func (l Live) Ref() string { return "Subscription/" + l.ID }

// Carries reports whether the Subscription has a tag.
func (l Live) Carries(tag Tag) bool { return slices.ContainsFunc(l.Tags, tag.Matches) }

// Activating is true of a Subscription whose activation would overwrite an edit, or undo a delete.
func (l Live) Activating(now time.Time, deadline time.Duration) bool {
	return l.Status == Requested && now.Sub(l.Updated) < deadline
}

// systems lists the systems under which the Subscription has a tag's code.
func (l Live) systems(tag Tag) []string {
	var systems []string
	for _, t := range l.Tags {
		if tag.Matches(t) && t.System != "" {
			systems = append(systems, t.System)
		}
	}
	return systems
}

// First orders copies as every replica does: active before any other status, then the lowest id.
func First(a, b Live) int {
	rank := func(l Live) (inactive, digits int) {
		if l.Status != Active {
			inactive = 1
		}
		if strings.Trim(l.ID, "0123456789") != "" {
			return inactive, 1 << 30
		}
		return inactive, len(l.ID)
	}
	inactiveA, digitsA := rank(a)
	inactiveB, digitsB := rank(b)
	return cmp.Or(cmp.Compare(inactiveA, inactiveB), cmp.Compare(digitsA, digitsB), cmp.Compare(a.ID, b.ID))
}
