package config

import (
	"errors"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
)

// variablePrefix starts the keys of the manifests' variables, whose names are the user's own.
const variablePrefix = "var."

var variableName = regexp.MustCompile(`^\w+$`)

// variable is one value, with the key and the place at which it was given.
type variable struct{ key, value, place string }

// addVariable lets it replace any of the same name, in whatever case. An empty one is not set.
func (l loader) addVariable(v variable) {
	v.value = strings.TrimSpace(v.value)
	if v.value != "" {
		l.variables[strings.ToUpper(strings.TrimPrefix(v.key, variablePrefix))] = v
	}
}

func (l loader) addEnvironmentVariables() {
	for _, pair := range os.Environ() {
		place, value, _ := strings.Cut(pair, "=")
		if name, isOne := strings.CutPrefix(place, Variable(variablePrefix)); isOne {
			l.addVariable(variable{key: variablePrefix + name, value: value, place: place})
		}
	}
}

func (l loader) checkedVariables() (map[string]string, error) {
	values := map[string]string{}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(l.variables)) {
		v := l.variables[name]
		values[name] = v.value
		var m mistakes
		m.refuse(!variableName.MatchString(name), "a variable's name has only letters, digits and underscores")
		m.refuse(strings.Contains(v.value, "${"), "a variable cannot hold another, or a secret's source")
		errs = append(errs, mistakeAt(v.place, v.key, errors.Join(m...)))
	}
	return values, errors.Join(errs...)
}
