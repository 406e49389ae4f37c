package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"
)

const (
	fileSuffix     = "_file"
	configVariable = "OPERATOR_CONFIG"
	manifestsKey   = "manifests"
)

// origin names the places at which one source gives a setting: directly, in its _file form, or both.
type origin struct{ direct, file string }

// loader leaves it to viper which value wins. Viper cannot say where that came from, so each source that gives a
// setting replaces its origin, and sources are added from the weakest to the strongest.
type loader struct {
	settings  []Setting
	values    *viper.Viper
	origins   map[string]origin
	variables map[string]variable
	// inFile holds the places of the file's keys.
	inFile map[string]string
}

// Load reads and checks every setting. It does not insist on fhir.url, which offline commands do without.
// deployed is the Shared settings of the Deployment, if any, which stand in for their defaults.
func Load(flags *pflag.FlagSet, deployed map[string]string) (*Config, error) {
	c, err := Review(flags, deployed)
	if err != nil {
		return nil, err
	}
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(c.Absent)) {
		errs = append(errs, c.Absent[key])
	}
	return c, errors.Join(errs...)
}

// Review is Load for a settings file that may be another machine's. The files that it names, and that are not here, are
// no mistake, but Absent.
func Review(flags *pflag.FlagSet, deployed map[string]string) (*Config, error) {
	c := &Config{Shared: map[string]string{}, Absent: map[string]error{}}
	l := loader{
		settings: c.settings(), values: viper.New(),
		origins: map[string]origin{}, variables: map[string]variable{}, inFile: map[string]string{},
	}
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
	var err error
	c.Variables, err = l.checkedVariables()
	errs := []error{err}
	for _, s := range l.settings {
		if err := l.apply(s); errors.Is(err, fs.ErrNotExist) && l.isFromFile(s.Key) {
			c.Absent[s.Key] = err
		} else {
			errs = append(errs, err)
		}
		if s.Shared {
			c.Shared[s.Key] = l.values.GetString(s.Key)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	c.IsAnotherMachines = len(c.Absent) > 0 && l.isFromFile(manifestsKey) && filepath.IsAbs(c.Manifests)
	c.Warnings = unknownVariables(l.settings)
	return c, c.check()
}

// isFromFile reports whether the file's value of a setting is the one that has won.
func (l loader) isFromFile(key string) bool {
	return l.origins[key] == origin{direct: l.inFile[key], file: l.inFile[key+fileSuffix]} && l.origins[key] != origin{}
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
	maps.Copy(l.inFile, places)
	for key, value := range values {
		if strings.HasPrefix(key, variablePrefix) {
			l.addVariable(variable{key: key, value: value.(string), place: places[key]})
		}
	}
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
	l.addEnvironmentVariables()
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
		if strings.HasPrefix(name, "OPERATOR_") && !known[name] && !strings.HasPrefix(name, Variable(variablePrefix)) {
			warnings = append(warnings, name+" is not a setting, and is ignored")
		}
	}
	return warnings
}
