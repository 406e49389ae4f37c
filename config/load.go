package config

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"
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

// origin names the places at which one source gives a setting: directly, in its _file form, or both.
type origin struct{ direct, file string }

// loader leaves it to viper which value wins. Viper cannot say where that came from, so each source that gives a
// setting replaces its origin, and sources are added from the weakest to the strongest.
type loader struct {
	settings []Setting
	values   *viper.Viper
	origins  map[string]origin
}

// Load reads and checks every setting. It does not insist on fhir.url, which offline commands do without.
// deployed is the Shared settings of the Deployment, if any, which stand in for their defaults.
func Load(flags *pflag.FlagSet, deployed map[string]string) (*Config, error) {
	c := &Config{Shared: map[string]string{}}
	l := loader{settings: c.settings(), values: viper.New(), origins: map[string]origin{}}
	l.addDefaults(deployed)
	if path, _ := flags.GetString("config"); path != "" {
		if err := l.addFile(path); err != nil {
			return nil, err
		}
	}
	l.addEnvironment()
	if err := l.addFlags(flags); err != nil {
		return nil, err
	}
	var errs []error
	for _, s := range l.settings {
		errs = append(errs, l.apply(s))
		if s.Shared {
			c.Shared[s.Key] = l.values.GetString(s.Key)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	c.Warnings = unknownVariables(l.settings)
	return c, c.check()
}

// noteOrigins takes the place at which one source gives each key.
func (l loader) noteOrigins(places map[string]string) {
	for _, s := range l.settings {
		given := origin{direct: places[s.Key], file: places[s.Key+fileSuffix]}
		if given != (origin{}) {
			l.origins[s.Key] = given
		}
	}
}

func (l loader) addDefaults(deployed map[string]string) {
	places := map[string]string{}
	for _, s := range l.settings {
		l.values.SetDefault(s.Key, s.Default)
		if value, ok := deployed[s.Key]; ok && s.Shared {
			l.values.SetDefault(s.Key, value)
			places[s.Key] = "the Deployment's settings"
		}
	}
	l.noteOrigins(places)
}

func (l loader) addFile(path string) error {
	values, places, err := readFile(path, keys(l.settings))
	if err != nil {
		return err
	}
	l.noteOrigins(places)
	return l.values.MergeConfigMap(values)
}

func (l loader) addEnvironment() {
	places := map[string]string{}
	for _, key := range keys(l.settings) {
		variable := Variable(key)
		l.values.MustBindEnv(key, variable)
		if os.Getenv(variable) != "" {
			places[key] = variable
		}
	}
	l.noteOrigins(places)
}

func (l loader) addFlags(flags *pflag.FlagSet) error {
	places := map[string]string{}
	for _, s := range l.settings {
		flag := flags.Lookup(s.Flag)
		if flag == nil || !flag.Changed {
			continue
		}
		if err := l.values.BindPFlag(s.Key, flag); err != nil {
			return err
		}
		places[s.Key] = "--" + s.Flag
	}
	l.noteOrigins(places)
	return nil
}

// apply stores a setting, in the form that its strongest source gives.
func (l loader) apply(s Setting) error {
	from := l.origins[s.Key]
	fileKey := s.Key + fileSuffix
	switch {
	case from.file == "":
		return mistakeAt(from.direct, s.Key, s.store(l.value(s.Key)))
	case from.direct == "":
		return mistakeAt(from.file, fileKey, s.follow(l.value(fileKey)))
	}
	return mistakeAt(from.direct, s.Key, fmt.Errorf("%s is set too: give only one", fileKey))
}

func (l loader) value(key string) string { return strings.TrimSpace(l.values.GetString(key)) }

// mistakeAt is nil if err is.
func mistakeAt(place, key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %s: %w", place, key, err)
}

// unknownVariables only warns, because Kubernetes adds some variables for a Service named operator.
func unknownVariables(settings []Setting) (warnings []string) {
	known := map[string]bool{configVariable: true}
	for _, key := range keys(settings) {
		known[Variable(key)] = true
	}
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		if strings.HasPrefix(name, "OPERATOR_") && !known[name] {
			warnings = append(warnings, name+" is not a setting, and is ignored")
		}
	}
	return warnings
}
