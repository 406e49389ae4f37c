package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"

	"github.com/fhiroperator/fhir-operator/internal/input"
)

const (
	fileSuffix     = "_file"
	configVariable = "OPERATOR_CONFIG"
)

// AddFlags declares the flags that Load reads.
func AddFlags(flags *pflag.FlagSet) {
	flags.String("config", os.Getenv(configVariable), "A YAML file of settings. "+configVariable+" can name it too.")
	for _, s := range Settings() {
		if s.Flag != "" {
			flags.String(s.Flag, "", s.Help)
		}
	}
}

// source is where a key was set. A higher rank wins.
type source struct {
	rank  int
	place string
}

type loader struct {
	*viper.Viper
	sources map[string]source
}

// Load reads and checks every setting. It does not insist on fhir.url, which offline commands do without.
// deployed is the Shared settings of the Deployment, if any, which stand in for their defaults.
func Load(flags *pflag.FlagSet, deployed map[string]string) (*Config, error) {
	c := &Config{Shared: map[string]string{}}
	l := loader{viper.New(), map[string]source{}}
	for _, s := range c.settings() {
		l.SetDefault(s.Key, s.Default)
		l.sources[s.Key] = source{}
		if value, ok := deployed[s.Key]; ok && s.Shared {
			l.SetDefault(s.Key, value)
			l.sources[s.Key] = source{place: "the Deployment's settings"}
		}
		if s.Secret() {
			l.sources[s.Key+fileSuffix] = source{}
		}
	}
	if path, _ := flags.GetString("config"); path != "" {
		if err := l.readFile(path); err != nil {
			return nil, err
		}
	}
	c.Warnings = l.bindEnvironment()
	var mistakes []error
	for _, s := range c.settings() {
		if flag := flags.Lookup(s.Flag); flag != nil && flag.Changed {
			mistakes = append(mistakes, l.BindPFlag(s.Key, flag))
			l.sources[s.Key] = source{3, "--" + s.Flag}
		}
		mistakes = append(mistakes, l.apply(s))
		if s.Shared {
			c.Shared[s.Key] = l.GetString(s.Key)
		}
	}
	if err := errors.Join(mistakes...); err != nil {
		return nil, err
	}
	return c, c.check()
}

// readFile hands viper each value as it was typed, since its own YAML reader would turn 010 into 8.
func (l loader) readFile(path string) error {
	text, err := input.ReadFile(path)
	if err != nil {
		return err
	}
	file := input.Parse(path, text)
	var walk func(n *yaml.Node, prefix string)
	walk = func(n *yaml.Node, prefix string) {
		fields := file.Fields(n, "the configuration")
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			key, value := prefix+name, fields[name]
			earlier, known := l.sources[key]
			switch {
			case !known && value.Kind == yaml.MappingNode:
				walk(value, key+".")
			case !known:
				file.Errorf(value, "unknown key %s: docs/settings.md lists them all", key)
			case earlier.rank > 0:
				file.Errorf(value, "%s is already set at %s", key, earlier.place)
			default:
				l.sources[key] = source{1, fmt.Sprintf("%s:%d", path, value.Line)}
				_ = l.MergeConfigMap(map[string]any{key: scalars(file, value, key)}) // It cannot fail.
			}
		}
	}
	for _, document := range file.Documents {
		walk(document, "")
	}
	return file.Err()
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

// bindEnvironment only warns of an unknown variable, because Kubernetes adds some for a Service named operator.
func (l loader) bindEnvironment() (warnings []string) {
	known := map[string]bool{configVariable: true}
	for key := range l.sources {
		variable := Variable(key)
		known[variable] = true
		l.MustBindEnv(key, variable)
		if os.Getenv(variable) != "" {
			l.sources[key] = source{2, variable}
		}
	}
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "OPERATOR_") && !known[name] {
			warnings = append(warnings, name+" is not a setting, and is ignored")
		}
	}
	return warnings
}

func (l loader) apply(s Setting) (err error) {
	key, fileKey := s.Key, s.Key+fileSuffix
	value := strings.TrimSpace(l.GetString(key))
	switch direct, file := l.sources[key], l.sources[fileKey]; {
	case file.rank > direct.rank:
		key, *s.secret = fileKey, input.SecretFile(strings.TrimSpace(l.GetString(fileKey)))
		_, err = (*s.secret).Value()
	case file.rank > 0 && file.rank == direct.rank:
		err = fmt.Errorf("%s is set too: give only one", fileKey)
	case value == "" && s.Default != "":
		err = errors.Join(errors.New("the value is empty"), s.parse(s.Default))
	case value == "":
	case s.Secret():
		*s.secret = input.NewSecret(value)
	default:
		err = s.parse(value)
	}
	if err != nil {
		return fmt.Errorf("%s: %s: %w", l.sources[key].place, key, err)
	}
	return nil
}
