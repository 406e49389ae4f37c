package manifests

import (
	"cmp"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

var (
	namePattern = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,127}$`)
	// fold is the space that YAML leaves where criteria were broken over lines.
	fold        = regexp.MustCompile(`\s*([?&=,])\s*`)
	placeholder = regexp.MustCompile(`\$\{([^}]*)\}`)

	subscriptionKeys = []string{
		"name",
		"owner",
		"tag",
		"criteria",
		"queue",
		"channel",
		"absent",
		"lifetime",
		"extension",
		"trust_criteria",
	}
	channelKeys  = []string{"type", "endpoint", "payload", "header", "deletes", "extension"}
	channelTypes = []string{"message", "rest-hook", "websocket", "email", "sms"}
)

func (l *loader) declarations(document *yaml.Node) {
	fields := l.Fields(document, "a manifest", "subscriptions", "queues", "$schema")
	for _, n := range l.List(fields["subscriptions"], "subscriptions") {
		l.subscription(n)
	}
	for _, n := range l.List(fields["queues"], "queues") {
		l.set.Queues = append(l.set.Queues, l.queue(n, l.String(n, "a queue")))
	}
}

func (l *loader) queue(at *yaml.Node, name string) string {
	if err := input.CheckQueueName(name); err != nil {
		l.Errorf(at, "%v", err)
	}
	return name
}

func (l *loader) subscription(n *yaml.Node) {
	mistakesBefore, queuesBefore := len(l.Errors), len(l.set.Queues)
	fields := l.Fields(n, "a Subscription", subscriptionKeys...)
	at := func(key string) *yaml.Node { return cmp.Or(fields[key], n) }
	d := subscriptions.Declared{
		Name:     l.String(fields["name"], "name"),
		Owner:    l.String(fields["owner"], "owner"),
		Tag:      subscriptions.ParseTag(l.String(fields["tag"], "tag")),
		Criteria: l.criteria(fields["criteria"]),
		Absent:   l.Bool(fields["absent"], "absent"),

		TrustCriteria: l.Bool(fields["trust_criteria"], "trust_criteria"),
	}
	readSecrets := !d.Absent && l.secrets(d.Owner)
	d.Extensions = l.extensions(fields["extension"], readSecrets)
	if !namePattern.MatchString(d.Name) || slices.Contains(report.Jobs(), d.Name) {
		l.Errorf(
			at("name"),
			"name %q: a Subscription needs a name of letters, digits, dots and dashes that is not a job's",
			d.Name,
		)
	}
	if d.Tag.Code == "" || strings.ContainsAny(d.Tag.String(), ",\\$\r\n") || strings.Contains(d.Tag.Code, "|") {
		l.Errorf(at("tag"), "%s: tag must be code or system|code, with no comma and no empty code", d.Name)
	}
	for key, value := range map[string]string{"tag": d.Tag.String(), "criteria": d.Criteria} {
		if strings.ContainsFunc(value, func(r rune) bool { return r > unicode.MaxASCII && !unicode.IsPrint(r) }) {
			l.Errorf(
				at(key),
				"%s: %s has a character that cannot be seen, and would match nothing: %+q",
				d.Name,
				key,
				value,
			)
		}
	}
	for _, other := range l.set.Subscriptions {
		if other.Name == d.Name {
			l.Errorf(at("name"), "the name %s is declared twice", d.Name)
		}
		if other.Tag.Same(d.Tag) {
			l.Errorf(at("tag"), "%s: the tag %s is also declared by %s", d.Name, d.Tag, other.Name)
		}
	}
	if fields["lifetime"] != nil {
		var err error
		if d.Lifetime, err = input.Duration(l.String(fields["lifetime"], "lifetime")); err != nil {
			l.Errorf(at("lifetime"), "%s: lifetime: %v", d.Name, err)
		} else if d.Lifetime < time.Hour {
			l.Errorf(at("lifetime"), "%s: lifetime must be at least 1h, to leave time to extend it", d.Name)
		}
	}
	switch {
	case fields["queue"] != nil && fields["channel"] == nil:
		d.Channel = subscriptions.QueueChannel(l.String(fields["queue"], "queue"))
	case fields["channel"] != nil && fields["queue"] == nil:
		d.Channel = l.channel(fields["channel"], readSecrets)
	case !d.Absent:
		l.Errorf(n, "%s: give either queue or channel", d.Name)
	}
	if !d.Absent {
		for _, mistake := range subscriptions.Lint(d.Criteria) {
			l.Errorf(at("criteria"), "%s: %s", d.Name, mistake)
		}
		for _, flaw := range d.Flaws() {
			l.set.Flaws = append(
				l.set.Flaws,
				input.Error{File: l.Name, Line: at("criteria").Line, Message: d.Name + ": " + flaw.String()},
			)
		}
		if queue := d.Channel.Queue(); queue != "" || fields["queue"] != nil {
			l.set.Queues = append(l.set.Queues, l.queue(at("queue"), queue))
		}
	}
	l.set.Subscriptions = append(l.set.Subscriptions, d)
	if len(l.Errors) == mistakesBefore {
		l.sound.Subscriptions, l.sound.Queues = append(
			l.sound.Subscriptions,
			d,
		), append(
			l.sound.Queues,
			l.set.Queues[queuesBefore:]...)
	}
}

// criteria also takes HAPI's list form without quotes, which YAML reads as a list.
func (l *loader) criteria(n *yaml.Node) string {
	if n == nil || n.Kind != yaml.SequenceNode {
		return fold.ReplaceAllString(l.String(n, "criteria"), "$1")
	}
	var types []string
	for _, item := range n.Content {
		types = append(types, l.String(item, "a type in criteria"))
	}
	return "[" + strings.Join(types, ",") + "]"
}

func (l *loader) channel(n *yaml.Node, readSecrets bool) subscriptions.Channel {
	fields := l.Fields(n, "channel", channelKeys...)
	written := l.String(fields["endpoint"], "endpoint")
	c := subscriptions.Channel{
		Type:     l.String(fields["type"], "type"),
		Endpoint: l.expand(fields["endpoint"], written, readSecrets),
		Payload:  l.String(fields["payload"], "payload"),
		Deletes:  l.Bool(fields["deletes"], "deletes"),

		Extensions: l.extensions(fields["extension"], readSecrets),
	}
	// A secret in the query is masked with the rest of the query.
	beforeQuery, _, _ := strings.Cut(strings.TrimSuffix(written, subscriptions.Keep), "?")
	c.SecretEndpoint = placeholder.MatchString(beforeQuery)
	if !slices.Contains(channelTypes, c.Type) {
		l.Errorf(cmp.Or(fields["type"], n), "channel.type must be one of %s", strings.Join(channelTypes, ", "))
	}
	u, err := url.Parse(c.Endpoint)
	isURL := err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
	if c.Endpoint == "" && c.Type != "websocket" ||
		c.Type == "rest-hook" && !isURL && !placeholder.MatchString(c.Endpoint) {
		l.Errorf(
			cmp.Or(fields["endpoint"], n),
			"the channel needs an endpoint, which for a rest-hook is an http or https URL",
		)
	}
	if fields["header"] != nil {
		c.Headers = []string{}
	}
	for _, item := range l.List(fields["header"], "header") {
		header := item.Value
		if item.Kind == yaml.MappingNode && len(item.Content) == 2 { // Name: value, without quotes.
			header = item.Content[0].Value + ": " + item.Content[1].Value
		}
		header = l.expand(item, strings.TrimSpace(header), readSecrets)
		if strings.ContainsAny(header, "\r\n") || !strings.Contains(header, ":") && !placeholder.MatchString(header) {
			l.Errorf(item, `a header is one line of the form "Name: value"`)
		}
		c.Headers = append(c.Headers, header)
	}
	return c
}

// expand replaces ${NAME} with a variable of the environment, and ${file:PATH} with a file's text.
func (l *loader) expand(at *yaml.Node, text string, readSecrets bool) string {
	text, kept := strings.CutSuffix(text, subscriptions.Keep)
	text = placeholder.ReplaceAllStringFunc(text, func(whole string) string {
		if !readSecrets {
			return whole
		}
		name := whole[len("${") : len(whole)-1]
		secret := input.NewSecret(os.Getenv(name))
		if path, ok := strings.CutPrefix(name, "file:"); ok {
			secret = input.SecretFile(path)
		}
		value, err := secret.Value()
		if err != nil {
			l.Errorf(at, "%v", err)
		} else if value == "" {
			l.Errorf(at, "the environment variable %s is not set", name)
		}
		return value
	})
	if kept {
		return text + subscriptions.Keep
	}
	return text
}
