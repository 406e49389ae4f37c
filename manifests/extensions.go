package manifests

import (
	"encoding/json"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// hapiExtensions starts the URLs of those that hold no secret, and may hold HAPI's own ${matched_resource_id}.
const hapiExtensions = "http://hapifhir.io/"

// extensions reads a list of FHIR extensions. A valueString may hold a secret's source, as a header may.
func (l *loader) extensions(n *yaml.Node, sources Sources) (extensions subscriptions.Extensions) {
	for _, item := range l.List(n, "extension") {
		fields := l.Fields(item, "an extension")
		url := l.String(fields["url"], "url")
		switch {
		case url == "" || len(fields) < 2:
			l.Errorf(item, "an extension needs a url and a value, such as valueString")
		case subscriptions.IsReservedExtension(url):
			const message = "the operator writes the extension %s itself: " +
				"for deletes, write deletes: true in the channel"
			l.Errorf(item, message, url)
		}
		object := l.object(fields)
		written, _ := object["valueString"].(string)
		hasSource := placeholder.MatchString(written) && !strings.HasPrefix(url, hapiExtensions)
		if hasSource {
			object["valueString"] = l.expand(item, written, sources)
		}
		text, err := json.Marshal(object)
		if err != nil {
			l.Errorf(item, "the extension %s has a number that JSON cannot hold", url)
		}
		extension := subscriptions.NewExtension(string(text))
		extension.Secret = extension.Secret || hasSource
		extensions = append(extensions, extension)
	}
	return extensions
}

func (l *loader) object(fields map[string]*yaml.Node) map[string]any {
	object := map[string]any{}
	for key, value := range fields {
		object[key] = l.value(key, value)
	}
	return object
}

// textual matches the elements that are text in FHIR, however much they look like a number in YAML.
var textual = regexp.MustCompile(`^(code|value(String|Code|Id|Markdown|Date|DateTime))$`)

func (l *loader) value(key string, n *yaml.Node) any {
	switch {
	case n.Kind == yaml.MappingNode:
		return l.object(l.Fields(n, key))
	case n.Kind == yaml.SequenceNode:
		items := make([]any, len(n.Content))
		for i, item := range n.Content {
			items[i] = l.value(key, item)
		}
		return items
	case textual.MatchString(key) || n.Tag != "!!int" && n.Tag != "!!float" && n.Tag != "!!bool":
		return n.Value
	}
	var scalar any
	if err := n.Decode(&scalar); err != nil {
		l.Errorf(n, "%s: %v", key, err)
	}
	return scalar
}
