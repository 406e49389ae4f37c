package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/fhiroperator/fhir-operator/internal/input"
)

// readFile returns, by key, each value as it was typed and its place. Viper's own YAML reader would turn 010 into 8.
func readFile(path string, keys []string) (values map[string]any, places map[string]string, err error) {
	text, err := input.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	file := input.Parse(path, text)
	values = map[string]any{}
	places = map[string]string{}
	var walk func(n *yaml.Node, prefix string)
	walk = func(n *yaml.Node, prefix string) {
		fields := file.Fields(n, "the configuration")
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			key := prefix + name
			value := fields[name]
			known := slices.Contains(keys, key)
			if strings.HasPrefix(key, variablePrefix) { // Its name has no case, as in the environment.
				known = true
				key = variablePrefix + strings.ToUpper(strings.TrimPrefix(key, variablePrefix))
			}
			switch {
			case !known && value.Kind == yaml.MappingNode:
				walk(value, key+".")
			case !known:
				file.Errorf(value, "unknown key %s: docs/settings.md lists them all", key)
			case places[key] != "":
				file.Errorf(value, "%s is already set at %s", key, places[key])
			default:
				values[key] = scalars(file, value, key)
				places[key] = fmt.Sprintf("%s:%d", path, value.Line)
			}
		}
	}
	for _, document := range file.Documents {
		walk(document, "")
	}
	return values, places, file.Err()
}

// scalars reads a value, or a list of values as if they were parted by commas.
func scalars(file *input.File, n *yaml.Node, key string) string {
	if n.Kind != yaml.SequenceNode {
		return file.String(n, key)
	}
	var items []string
	for _, item := range n.Content {
		items = append(items, file.String(item, key))
	}
	return strings.Join(items, ",")
}
