package manifests

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// Manifest is a file of declarations, for writing.
type Manifest struct {
	Subscriptions []Entry  `json:"subscriptions" yaml:"subscriptions"`
	Queues        []string `json:"queues,omitempty" yaml:"queues,omitempty,flow"`
}

// Entry is one Subscription of a Manifest.
type Entry struct {
	Name     string        `json:"name" yaml:"name"`
	Owner    string        `json:"owner,omitempty" yaml:"owner,omitempty"`
	Tag      string        `json:"tag" yaml:"tag"`
	Criteria string        `json:"criteria" yaml:"criteria"`
	Queue    string        `json:"queue,omitempty" yaml:"queue,omitempty"`
	Channel  *EntryChannel `json:"channel,omitempty" yaml:"channel,omitempty"`
	Lifetime string        `json:"lifetime,omitempty" yaml:"lifetime,omitempty"`
}

// EntryChannel is a channel that is not a plain queue.
type EntryChannel struct {
	Type     string   `json:"type" yaml:"type"`
	Endpoint string   `json:"endpoint,omitempty" yaml:"endpoint,omitempty"`
	Payload  string   `json:"payload,omitempty" yaml:"payload,omitempty"`
	Header   []string `json:"header,omitempty" yaml:"header,omitempty"`
	Deletes  bool     `json:"deletes,omitempty" yaml:"deletes,omitempty"`
}

var notInName = regexp.MustCompile(`^[\W_]+|[^\w.-]+`)

// Export describes live Subscriptions, taking names and owners from the set where it declares their tags.
// Secrets are replaced by ${keep}. The notes say what was left out, and what would not load.
func (s Set) Export(lives []subscriptions.Live, owner string) (m Manifest, notes []string) {
	m.Subscriptions = []Entry{}
	slices.SortFunc(lives, subscriptions.First)
	carriers := map[subscriptions.Tag]int{}
	for _, live := range lives {
		for _, tag := range live.Tags {
			carriers[tag]++
		}
	}
	var exported []subscriptions.Tag
	for _, live := range lives {
		d, ok := s.identify(live, carriers)
		if !ok || owner != "" && d.Owner != owner {
			continue
		}
		if slices.ContainsFunc(exported, func(t subscriptions.Tag) bool { return t.Matches(d.Tag) || d.Tag.Matches(t) }) {
			notes = append(notes, fmt.Sprintf("%s is left out: it also carries the tag %s, so a pass would take it for a duplicate", live.Ref(), d.Tag))
			continue
		}
		if slices.ContainsFunc(m.Subscriptions, func(e Entry) bool { return e.Name == d.Name }) {
			d.Name += "-" + live.ID
		}
		for _, mistake := range subscriptions.Lint(live.Criteria) {
			notes = append(notes, fmt.Sprintf("%s must be corrected before the manifest loads: %s", d.Name, mistake))
		}
		exported, m.Subscriptions = append(exported, d.Tag), append(m.Subscriptions, entry(d, live))
	}
	slices.SortFunc(m.Subscriptions, func(a, b Entry) int { return cmp.Compare(a.Name, b.Name) })
	return m, notes
}

// identify picks the tag that names a Subscription: a declared one, or else the one that the fewest others carry.
func (s Set) identify(live subscriptions.Live, carriers map[subscriptions.Tag]int) (subscriptions.Declared, bool) {
	tags := slices.DeleteFunc(slices.Clone(live.Tags), func(t subscriptions.Tag) bool {
		return t.Code == "" || strings.HasPrefix(t.System, "http://hapifhir.io/")
	})
	slices.SortStableFunc(tags, func(a, b subscriptions.Tag) int { return cmp.Compare(len(b.System), len(a.System)) })
	for _, d := range s.Subscriptions {
		if i := slices.IndexFunc(tags, d.Tag.Matches); i >= 0 {
			d.Tag = tags[i]
			return d, true
		}
	}
	if len(tags) == 0 || live.IsForOnePlan() {
		return subscriptions.Declared{}, false
	}
	tag := slices.MinFunc(tags, func(a, b subscriptions.Tag) int { return cmp.Compare(carriers[a], carriers[b]) })
	return subscriptions.Declared{Name: cmp.Or(notInName.ReplaceAllString(tag.Code, ""), live.ID), Tag: tag}, true
}

func entry(d subscriptions.Declared, live subscriptions.Live) Entry {
	e := Entry{Name: d.Name, Owner: d.Owner, Tag: d.Tag.String(), Criteria: live.Criteria}
	if d.Lifetime > 0 && !live.End.IsZero() {
		e.Lifetime = d.Lifetime.String()
	}
	c := live.Channel
	if plain := subscriptions.QueueChannel(c.Queue()); c.Queue() != "" && c.Type == plain.Type && c.Payload == plain.Payload && len(c.Headers) == 0 && !c.Deletes {
		e.Queue = c.Queue()
		return e
	}
	e.Channel = &EntryChannel{Type: c.Type, Endpoint: c.Endpoint, Payload: c.Payload, Deletes: c.Deletes}
	if public, cut := subscriptions.PublicEndpoint(c.Endpoint); d.Channel.SecretEndpoint {
		e.Channel.Endpoint = subscriptions.Keep
	} else if cut {
		e.Channel.Endpoint = public + subscriptions.Keep
	}
	for _, header := range c.Headers {
		prefix := subscriptions.HeaderName(header) + ":"
		if !strings.HasPrefix(header, prefix) {
			prefix = ""
		}
		e.Channel.Header = append(e.Channel.Header, strings.TrimSpace(prefix+" "+subscriptions.Keep))
	}
	return e
}

// YAML writes the manifest.
func (m Manifest) YAML() ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := encoder.Encode(m)
	return text.Bytes(), err
}
