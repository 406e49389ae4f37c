package subscriptions

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/fhiroperator/fhir-operator/internal/fhirpath"
)

var (
	commonParameters = strings.Fields(
		"_id _lastUpdated _tag _profile _security _source _text _content _list _has _filter _language")
	modifiers        = strings.Fields("missing exact contains text not above below in not-in of-type identifier")
	parameterPattern = regexp.MustCompile(`^[\w.:-]+$`)
)

// Lint finds the mistakes in criteria that HAPI accepts without a word, and that change what is delivered.
func Lint(criteria string) []string {
	c, err := ParseCriteria(criteria)
	if err != nil {
		return []string{err.Error()}
	}
	var found []string
	for _, resourceType := range c.Types {
		if !fhirpath.IsResource(resourceType) && resourceType != AnyType {
			found = append(found, fmt.Sprintf("%q is not a FHIR R4 resource type", resourceType))
		}
	}
	return append(found, lintParameters(c.Params)...)
}

// LintParameters is Lint for what follows the question mark.
func LintParameters(query string) []string {
	params, err := parseQuery(query)
	if err != nil {
		return []string{"it is not a valid query: " + err.Error()}
	}
	return lintParameters(params)
}

func lintParameters(params url.Values) (found []string) {
	for _, name := range slices.Sorted(maps.Keys(params)) {
		if isResultParameter(name) {
			continue
		}
		if mistake := lintName(name); mistake != "" {
			found = append(found, mistake)
		}
		for _, value := range params[name] {
			if mistake := lintValue(name, value); mistake != "" {
				found = append(found, mistake)
			}
		}
	}
	return found
}

func lintName(name string) string {
	if !parameterPattern.MatchString(name) {
		return fmt.Sprintf("%q is not a parameter name", name)
	}
	for link := range strings.SplitSeq(name, ".") {
		parts := strings.Split(link, ":")
		for parts[0] == "_has" && len(parts) > 3 {
			parts = parts[3:]
		}
		if parts[0] == "" || parts[0][0] == '_' && !slices.Contains(commonParameters, parts[0]) {
			return fmt.Sprintf("unknown parameter %q: the server would drop it and match more than is meant", name)
		}
		for _, modifier := range parts[1:] {
			if !slices.Contains(modifiers, modifier) && !fhirpath.IsResource(modifier) {
				return fmt.Sprintf("unknown modifier %q in %s: the server would ignore it", modifier, name)
			}
		}
	}
	return ""
}

func lintValue(name, value string) string {
	values := alternatives(value)
	lacksCode := func(v string) bool { return strings.HasSuffix(v, "|") }
	switch {
	case slices.Contains(values, ""):
		return name + " has an empty value, which matches everything"
	case name == "_tag:not" && len(values) > 1:
		return "_tag:not with a comma excludes only resources that have every tag: repeat _tag:not for each"
	case slices.ContainsFunc(values, func(v string) bool { return strings.HasPrefix(v, "careplan-scheduling|") }):
		return "the scheduling tag's system is shortened, so it matches no tag: write " +
			SchedulingSystem + "|" + SchedulingCode
	case strings.HasPrefix(name, "_tag") && slices.ContainsFunc(values, lacksCode):
		return name + " names a system without a code, which matches nothing"
	case strings.ContainsAny(value, "\r\n\t") || strings.Contains(value, " ") && strings.ContainsAny(value, "=|:"):
		return name + " has a space or line break inside a value: join parameters with &, and write + as %2B"
	}
	return ""
}
