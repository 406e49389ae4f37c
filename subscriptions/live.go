package subscriptions

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// The statuses of a Subscription.
const (
	Requested = "requested"
	Active    = "active"
	Errored   = "error"
	Off       = "off"
)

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
	// Extensions leave out the Mark.
	Extensions Extensions
	Mark       Mark
	// Labelled says that the operator created it, and that nobody has let it go since.
	Labelled bool
	// JSON is the resource as it was read. An update edits it, so that no field is lost.
	JSON string
}

// ParseLive reads a Subscription from valid JSON, with which the result shares memory. What a safe write depends on
// must be there.
func ParseLive(resource string) (Live, error) {
	live, resourceType := Live{JSON: resource}, ""
	for key, value := range gjson.Parse(resource).ForEach {
		switch key.Str {
		case "resourceType":
			resourceType = value.Str
		case "id":
			live.ID = value.Str
		case "status":
			live.Status = value.Str
		case "criteria":
			live.Criteria = value.Str
		case "end":
			live.End = parseEnd(value.Str)
		case "reason":
			live.Labelled = strings.HasSuffix(value.Str, label)
		case "extension":
			live.Extensions = parseExtensions(value)
			live.Mark = Mark(value.Get(withURL(markExtension) + ".valueCode").Str)
		case "channel":
			live.Channel = parseChannel(value)
		case "meta":
			live.Version = value.Get("versionId").Str
			live.Updated = value.Get("lastUpdated").Time()
			for _, tag := range value.Get("tag").Array() {
				live.Tags = append(live.Tags, Tag{tag.Get("system").Str, tag.Get("code").Str})
			}
		}
	}
	hasKnownStatus := slices.Contains([]string{Requested, Active, Errored, Off}, live.Status)
	if resourceType != "Subscription" || live.ID == "" || live.Version == "" || !hasKnownStatus {
		return Live{}, fmt.Errorf("the server sent Subscription/%s without an id, a version or a known status", live.ID)
	}
	return live, nil
}

func parseChannel(channel gjson.Result) (c Channel) {
	for key, value := range channel.ForEach {
		switch key.Str {
		case "type":
			c.Type = value.Str
		case "endpoint":
			c.Endpoint = value.Str
		case "payload":
			c.Payload = value.Str
		case "header":
			for _, header := range value.Array() {
				c.Headers = append(c.Headers, header.Str)
			}
		case "extension":
			c.Extensions = parseExtensions(value)
			c.Deletes = value.Get(withURL(deletesExtension) + ".valueBoolean").Bool()
		}
	}
	return c
}

// parseEnd also takes the instants without a zone or a time that HAPI lets through, as UTC.
func parseEnd(text string) time.Time {
	layouts := []string{
		time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04Z07:00", "2006-01-02T15:04",
		time.DateOnly, "2006-01", "2006",
	}
	for _, layout := range layouts {
		if end, err := time.Parse(layout, text); err == nil {
			return end
		}
	}
	return time.Time{}
}

// exists is false of the blank from which a new Subscription starts.
func (l Live) exists() bool { return l.ID != "" }

// Ref is the Subscription's Type/id.
func (l Live) Ref() string { return "Subscription/" + l.ID }

// Carries reports whether the Subscription has a tag.
func (l Live) Carries(tag Tag) bool { return slices.ContainsFunc(l.Tags, tag.Matches) }

// IsOn reports whether the server delivers to the Subscription, or is about to.
func (l Live) IsOn() bool { return l.Status == Active || l.Status == Requested }

// IsForOnePlan reports whether the Subscription carries the due events of a CarePlan.
func (l Live) IsForOnePlan() bool {
	c, _ := ParseCriteria(l.Criteria)
	return c.Selects("Task") && len(c.Plans(func(string) bool { return false })) > 0
}

// IsIntake reports whether the Subscription feeds an operator's own queue.
func (l Live) IsIntake() bool { return l.Carries(Intake(l.Channel.Queue(), TypeOf(l.Criteria)).Tag) }

// IsHeartbeat reports whether the Subscription carries an operator's heartbeat.
func (l Live) IsHeartbeat() bool {
	heartbeat := Heartbeat(l.Channel.Queue())
	return l.Carries(heartbeat.Tag) && SameCriteria(l.Criteria, heartbeat.Criteria)
}

// OwnTags leaves out those that HAPI adds.
func (l Live) OwnTags() []Tag {
	return slices.DeleteFunc(slices.Clone(l.Tags), func(t Tag) bool {
		return t.Code == "" || strings.HasPrefix(t.System, "http://hapifhir.io/")
	})
}

// Brief keeps what Describe needs, and shares no memory with the JSON. A server may have 100,000 Subscriptions.
func (l Live) Brief() Live {
	brief := Live{
		ID: strings.Clone(l.ID), Status: strings.Clone(l.Status), Criteria: strings.Clone(l.Criteria),
		Channel: Channel{Endpoint: strings.Clone(l.Channel.Endpoint)},
		Mark:    Mark(strings.Clone(string(l.Mark))), Labelled: l.Labelled, Updated: l.Updated,
	}
	for _, tag := range l.OwnTags() {
		brief.Tags = append(brief.Tags, Tag{strings.Clone(tag.System), strings.Clone(tag.Code)})
	}
	return brief
}

// Describe shows a Subscription that nothing declares, with no value of its criteria and no secret.
func (l Live) Describe() report.Other {
	other := report.Other{
		Resource: l.Ref(), Status: l.Status, Selects: "a topic",
		Endpoint:   cmp.Or(l.Channel.Queue(), Channel{}.Mask(l.Channel.Endpoint)),
		Mismatched: len(WithEffect(Flaws(l.Criteria), Mismatches)) > 0,
	}
	if c, err := ParseCriteria(l.Criteria); !errors.Is(err, ErrTopic) {
		other.Selects = c.Shape()
	}
	for _, tag := range l.OwnTags() {
		other.Tags = append(other.Tags, tag.String())
	}
	return other
}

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
