package manifests

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

func (l *loader) channel(n *yaml.Node, sources Sources) subscriptions.Channel {
	fields := l.Fields(n, "channel", channelKeys...)
	written := l.String(fields["endpoint"], "endpoint")
	c := subscriptions.Channel{
		Type:     l.String(fields["type"], "type"),
		Endpoint: l.expand(fields["endpoint"], written, sources),
		Payload:  l.String(fields["payload"], "payload"),
		Deletes:  l.Bool(fields["deletes"], "deletes"),

		Extensions: l.extensions(fields["extension"], sources),
	}
	// A secret in the query is masked with the rest of the query.
	beforeQuery, _, _ := strings.Cut(strings.TrimSuffix(written, subscriptions.Keep), "?")
	c.SecretEndpoint = placeholder.MatchString(beforeQuery)
	if !slices.Contains(channelTypes, c.Type) {
		l.Errorf(cmp.Or(fields["type"], n), "channel.type must be one of %s", strings.Join(channelTypes, ", "))
	}
	u, err := url.Parse(c.Endpoint)
	isURL := err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
	lacksEndpoint := c.Endpoint == "" && c.Type != "websocket"
	lacksURL := c.Type == "rest-hook" && !isURL && !placeholder.MatchString(c.Endpoint)
	if lacksEndpoint || lacksURL {
		const message = "the channel needs an endpoint, which for a rest-hook is an http or https URL"
		l.Errorf(cmp.Or(fields["endpoint"], n), message)
	}
	if isURL && input.CheckPort(u.Port()) != nil {
		l.Errorf(fields["endpoint"], "the endpoint's port is not from 0 to 65535")
	}
	if fields["header"] != nil {
		c.Headers = []string{}
	}
	for _, item := range l.List(fields["header"], "header") {
		header := item.Value
		if item.Kind == yaml.MappingNode && len(item.Content) == 2 { // Name: value, without quotes.
			header = item.Content[0].Value + ": " + item.Content[1].Value
		}
		header = l.expand(item, strings.TrimSpace(header), sources)
		if strings.ContainsAny(header, "\r\n") || !strings.Contains(header, ":") && !placeholder.MatchString(header) {
			l.Errorf(item, `a header is one line of the form "Name: value"`)
		}
		c.Headers = append(c.Headers, header)
	}
	return c
}
