package manifests

import (
	"cmp"
	"regexp"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

var (
	namePattern = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,127}$`)
	// fold is the space that YAML leaves where criteria were broken over lines.
	fold = regexp.MustCompile(`\s*([?&=,])\s*`)

	subscriptionKeys = []string{
		"name", "owner", "tag", "criteria", "queue", "channel", "absent", "lifetime", "extension", "trust_criteria",
		"pending", "handled_within",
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
	sources := LeaveSources
	if !d.Absent {
		sources = l.secrets(d.Owner)
	}
	d.Extensions = l.extensions(fields["extension"], sources)
	l.checkIdentity(d, at)
	d.Lifetime = l.lifetime(fields["lifetime"], d.Name)
	switch {
	case fields["queue"] != nil && fields["channel"] == nil:
		d.Channel = subscriptions.QueueChannel(l.String(fields["queue"], "queue"))
	case fields["channel"] != nil && fields["queue"] == nil:
		d.Channel = l.channel(fields["channel"], sources)
	case !d.Absent:
		l.Errorf(n, "%s: give either queue or channel", d.Name)
	}
	if !d.Absent {
		l.checkCriteria(d, at("criteria"))
		d.Outcome = l.outcome(d, fields["pending"], fields["handled_within"])
		if queue := d.Channel.Queue(); queue != "" || fields["queue"] != nil {
			l.set.Queues = append(l.set.Queues, l.queue(at("queue"), queue))
		}
	}
	l.set.Subscriptions = append(l.set.Subscriptions, d)
	if len(l.Errors) == mistakesBefore && !usesVariable(n) {
		l.sound.Subscriptions = append(l.sound.Subscriptions, d)
		l.sound.Queues = append(l.sound.Queues, l.set.Queues[queuesBefore:]...)
	}
}

// checkIdentity is about a declaration's name and tag, and what cannot be seen in it. at finds a field's place.
func (l *loader) checkIdentity(d subscriptions.Declared, at func(key string) *yaml.Node) {
	if !namePattern.MatchString(d.Name) || report.IsOnlyAJob(d.Name) {
		const message = "name %q: a Subscription needs a name of letters, digits, dots and dashes that is not a job's"
		l.Errorf(at("name"), message, d.Name)
	}
	if d.Tag.Code == "" || strings.ContainsAny(d.Tag.String(), ",\\$\r\n") || strings.Contains(d.Tag.Code, "|") {
		l.Errorf(at("tag"), "%s: tag must be code or system|code, with no comma and no empty code", d.Name)
	}
	isInvisible := func(r rune) bool { return r > unicode.MaxASCII && !unicode.IsPrint(r) }
	for _, field := range [][2]string{{"tag", d.Tag.String()}, {"criteria", d.Criteria}} {
		if key, value := field[0], field[1]; strings.ContainsFunc(value, isInvisible) {
			const message = "%s: %s has a character that cannot be seen, and would match nothing: %+q"
			l.Errorf(at(key), message, d.Name, key, value)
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
}

func (l *loader) checkCriteria(d subscriptions.Declared, at *yaml.Node) {
	for _, mistake := range subscriptions.Lint(d.Criteria) {
		l.Errorf(at, "%s: %s", d.Name, mistake)
	}
	for _, flaw := range d.Flaws() {
		message := d.Name + ": " + flaw.String()
		l.set.Flaws = append(l.set.Flaws, input.Error{File: l.Name, Line: at.Line, Message: message})
	}
}

func (l *loader) lifetime(n *yaml.Node, name string) time.Duration {
	if n == nil {
		return 0
	}
	lifetime, err := input.Duration(l.String(n, "lifetime"))
	if err != nil {
		l.Errorf(n, "%s: lifetime: %v", name, err)
	} else if lifetime < time.Hour {
		l.Errorf(n, "%s: lifetime must be at least 1h, to leave time to extend it", name)
	}
	return lifetime
}

func unfold(query string) string { return fold.ReplaceAllString(query, "$1") }

// criteria also takes HAPI's list form without quotes, which YAML reads as a list.
func (l *loader) criteria(n *yaml.Node) string {
	if n == nil || n.Kind != yaml.SequenceNode {
		return unfold(l.String(n, "criteria"))
	}
	var types []string
	for _, item := range n.Content {
		types = append(types, l.String(item, "a type in criteria"))
	}
	return "[" + strings.Join(types, ",") + "]"
}
