package manifests

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v4"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// Manifest is a file of declarations, for writing.
type Manifest struct {
	Subscriptions []Entry  `json:"subscriptions" yaml:"subscriptions"`
	Queues        []string `json:"queues,omitempty" yaml:"queues,omitempty,flow"`
}

// Entry is one Subscription of a Manifest.
type Entry struct {
	Name          string        `json:"name" yaml:"name"`
	Owner         string        `json:"owner,omitempty" yaml:"owner,omitempty"`
	Tag           string        `json:"tag" yaml:"tag"`
	Absent        bool          `json:"absent,omitempty" yaml:"absent,omitempty"`
	Criteria      string        `json:"criteria,omitempty" yaml:"criteria,omitempty"`
	TrustCriteria bool          `json:"trust_criteria,omitempty" yaml:"trust_criteria,omitempty"`
	Pending       string        `json:"pending,omitempty" yaml:"pending,omitempty"`
	HandledWithin string        `json:"handled_within,omitempty" yaml:"handled_within,omitempty"`
	Queue         string        `json:"queue,omitempty" yaml:"queue,omitempty"`
	Channel       *EntryChannel `json:"channel,omitempty" yaml:"channel,omitempty"`
	Lifetime      string        `json:"lifetime,omitempty" yaml:"lifetime,omitempty"`
	Extension     []any         `json:"extension,omitempty" yaml:"extension,omitempty"`
}

// EntryChannel is a channel that is not a plain queue.
type EntryChannel struct {
	Type     string `json:"type" yaml:"type"`
	Endpoint string `json:"endpoint,omitempty" yaml:"endpoint,omitempty"`
	Payload  string `json:"payload,omitempty" yaml:"payload,omitempty"`
	// Header is nil to leave the server's alone.
	Header    *[]string `json:"header,omitempty" yaml:"header,omitempty"`
	Deletes   bool      `json:"deletes,omitempty" yaml:"deletes,omitempty"`
	Extension []any     `json:"extension,omitempty" yaml:"extension,omitempty"`
}

var notInName = regexp.MustCompile(`^[\W_]+|[^\w.-]+`)

// Export describes live Subscriptions, taking names and owners from the set where it declares their tags. Secrets are
// replaced by ${keep}. The notes say what nothing declares, what was left out, and what validate would fail.
func (s Set) Export(lives []subscriptions.Live, owner string) (m Manifest, notes []string) {
	m.Subscriptions = []Entry{}
	// Those that feed the operator's own queues follow from the settings.
	lives = slices.DeleteFunc(slices.Clone(lives), func(l subscriptions.Live) bool {
		return l.IsIntake() || l.IsHeartbeat() || s.Intake != "" && l.Channel.Queue() == s.Intake
	})
	slices.SortFunc(lives, subscriptions.First)
	carriers := map[subscriptions.Tag]int{}
	for _, live := range lives {
		for _, tag := range live.Tags {
			carriers[tag]++
		}
	}
	var exported []subscriptions.Tag
	ofPlans := 0
	note := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	for _, live := range lives {
		d, isDeclared := s.identify(live, carriers)
		_, err := subscriptions.ParseCriteria(live.Criteria)
		switch {
		case isDeclared && owner != "" && d.Owner != owner:
		case !isDeclared && live.IsForOnePlan():
			ofPlans++
		case errors.Is(err, subscriptions.ErrTopic):
			note("Left out, since its %v: %s", err, live.Describe())
		case d.Tag.Code == "":
			note("Not declared, and left out since it has no tag: %s", live.Describe())
		case !isDeclared && owner != "":
			note("Not declared, and left out since it has no owner: %s", live.Describe())
		case slices.ContainsFunc(exported, d.Tag.Same):
			const message = "%s is left out: it also carries the tag %s, so a pass would take it for a duplicate"
			note(message, live.Ref(), d.Tag)
		default:
			if slices.ContainsFunc(m.Subscriptions, func(e Entry) bool { return e.Name == d.Name }) {
				d.Name += "-" + live.ID
			}
			if !isDeclared {
				note("Not declared until now, and exported as %s: %s", d.Name, live.Describe())
			}
			actual := asDeclared(d, live)
			notes = append(notes, corrections(actual)...)
			exported = append(exported, d.Tag)
			m.Subscriptions = append(m.Subscriptions, entry(d, actual))
		}
	}
	if ofPlans > 0 {
		note("Left out: %s of single CarePlans, which renew keeps.", report.Count(ofPlans, "Subscription"))
	}
	slices.SortFunc(m.Subscriptions, func(a, b Entry) int { return cmp.Compare(a.Name, b.Name) })
	return m, notes
}

func corrections(d subscriptions.Declared) (notes []string) {
	for _, mistake := range subscriptions.Lint(d.Criteria) {
		notes = append(notes, d.Name+" must be corrected before the manifest loads: "+mistake)
	}
	for _, flaw := range d.Flaws() {
		notes = append(notes, d.Name+" should be corrected: "+flaw.String())
	}
	return notes
}

// identify picks the tag that names a Subscription: a declared one, or else the one that the fewest others carry.
func (s Set) identify(
	live subscriptions.Live,
	carriers map[subscriptions.Tag]int,
) (d subscriptions.Declared, isDeclared bool) {
	tags := live.OwnTags()
	slices.SortStableFunc(tags, func(a, b subscriptions.Tag) int { return cmp.Compare(len(b.System), len(a.System)) })
	for _, d := range s.Subscriptions {
		if i := slices.IndexFunc(tags, d.Tag.Matches); i >= 0 {
			d.Tag = tags[i]
			return d, true
		}
	}
	if len(tags) == 0 {
		return subscriptions.Declared{}, false
	}
	tag := slices.MinFunc(tags, func(a, b subscriptions.Tag) int { return cmp.Compare(carriers[a], carriers[b]) })
	return subscriptions.Declared{Name: cmp.Or(notInName.ReplaceAllString(tag.Code, ""), live.ID), Tag: tag}, false
}

// asDeclared returns the declaration that a live Subscription meets as it is.
func asDeclared(d subscriptions.Declared, live subscriptions.Live) subscriptions.Declared {
	d.Absent = false
	if subscriptions.TypeOf(d.Criteria) != subscriptions.TypeOf(live.Criteria) {
		d.Outcome = subscriptions.Outcome{}
	}
	d.Criteria = live.Criteria
	d.Channel = live.Channel
	d.Extensions = live.Extensions
	if live.End.IsZero() {
		d.Lifetime = 0
	}
	return d
}

// entry describes actual with no secret. Only what written spells out of an endpoint's path is shown.
func entry(written, actual subscriptions.Declared) Entry {
	e := Entry{Name: actual.Name, Owner: actual.Owner, Tag: actual.Tag.String(), Absent: actual.Absent}
	if actual.Absent {
		return e
	}
	e.Criteria, e.TrustCriteria = actual.Criteria, actual.TrustCriteria
	e.Extension = documents(written.Extensions.Kept(actual.Extensions))
	if actual.Lifetime > 0 {
		e.Lifetime = actual.Lifetime.String()
	}
	if actual.Outcome.IsChecked() {
		e.Pending, e.HandledWithin = actual.Outcome.Pending, actual.Outcome.Within.String()
	}
	c := written.Channel.Kept(actual.Channel)
	if c.Queue() != "" && reflect.DeepEqual(c, subscriptions.QueueChannel(c.Queue())) {
		e.Queue = c.Queue()
		return e
	}
	e.Channel = &EntryChannel{
		Type:      c.Type,
		Endpoint:  c.Endpoint,
		Payload:   c.Payload,
		Deletes:   c.Deletes,
		Extension: documents(c.Extensions),
	}
	if c.Headers != nil {
		e.Channel.Header = &c.Headers
	}
	return e
}

func documents(extensions subscriptions.Extensions) (values []any) {
	for _, e := range extensions {
		values = append(values, gjson.Parse(e.JSON).Value())
	}
	return values
}

// YAML writes the manifest.
func (m Manifest) YAML() ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := encoder.Encode(m)
	return text.Bytes(), err
}
