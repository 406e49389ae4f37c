package subscriptions

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// AnyType stands for every resource type in HAPI's list form, [*].
const AnyType = "*"

// Criteria is what a Subscription selects: a search of one type, or all of each type in a list such as [Task,CarePlan].
type Criteria struct {
	Types []string
	// Params are decoded.
	Params url.Values
}

var (
	typePattern  = regexp.MustCompile(`^[A-Z][A-Za-z]+$`)
	listPattern  = regexp.MustCompile(`^\[(.*)\]$`)
	topicPattern = regexp.MustCompile(`^(?i:https?://|urn:)`)
)

// ErrTopic is the error for the criteria of a topic-based Subscription.
var ErrTopic = errors.New("criteria are a topic URL, and topic-based Subscriptions are not supported")

// ParseCriteria reads "Type?name=value&..." or a list. On an error, it returns as much as it could read.
func ParseCriteria(text string) (Criteria, error) {
	if topicPattern.MatchString(text) {
		return Criteria{}, ErrTopic
	}
	if list := listPattern.FindStringSubmatch(text); list != nil {
		types := strings.Split(strings.ReplaceAll(list[1], " ", ""), ",")
		slices.Sort(types)
		return Criteria{Types: slices.Compact(types)}, nil
	}
	resourceType, query, hasQuery := strings.Cut(text, "?")
	params, err := parseQuery(query)
	c := Criteria{[]string{resourceType}, params}
	switch {
	case !hasQuery || !typePattern.MatchString(resourceType):
		return c, errors.New("criteria must have the form Type?name=value, " +
			"or be a list with no parameters: [Task,CarePlan]")
	case err != nil:
		return c, fmt.Errorf("criteria are not a valid query: %w", err)
	}
	return c, nil
}

func parseQuery(query string) (url.Values, error) {
	return url.ParseQuery(strings.ReplaceAll(query, ";", "%3B"))
}

// And selects what both do.
func (c Criteria) And(other Criteria) Criteria {
	both := Criteria{Params: url.Values{}}
	for _, resourceType := range slices.Concat(c.Types, other.Types) {
		if c.Selects(resourceType) && other.Selects(resourceType) && !slices.Contains(both.Types, resourceType) {
			both.Types = append(both.Types, resourceType)
		}
	}
	for _, params := range []url.Values{c.Params, other.Params} {
		for name, values := range params {
			for _, value := range values {
				if !slices.Contains(both.Params[name], value) {
					both.Params.Add(name, value)
				}
			}
		}
	}
	return both
}

// AllowsStatus is false if the criteria's own status parameter rules a status out.
func (c Criteria) AllowsStatus(status string) bool {
	isIt := func(token string) bool { return ParseTag(token).Code == status }
	lists := func(value string) bool {
		return slices.ContainsFunc(alternatives(value), isIt)
	}
	lacks := func(value string) bool { return !lists(value) }
	return !slices.ContainsFunc(c.Params["status"], lacks) && !slices.ContainsFunc(c.Params["status:not"], lists)
}

// WithoutStatus leaves out what AllowsStatus looks at.
func (c Criteria) WithoutStatus() Criteria {
	c.Params = maps.Clone(c.Params)
	delete(c.Params, "status")
	delete(c.Params, "status:not")
	return c
}

// TypeOf names what criteria select, without their parameters.
func TypeOf(criteria string) string {
	resourceType, _, _ := strings.Cut(criteria, "?")
	return resourceType
}

// Selects reports whether resources of a type can match.
func (c Criteria) Selects(resourceType string) bool {
	return slices.Contains(c.Types, resourceType) || slices.Contains(c.Types, AnyType)
}

// Overlaps reports whether two criteria select a type in common.
func (c Criteria) Overlaps(other Criteria) bool {
	return slices.ContainsFunc(c.Types, other.Selects) || slices.ContainsFunc(other.Types, c.Selects)
}

// Selecting returns a search of Subscriptions that finds at least those whose criteria select one of the types.
func Selecting(types ...string) url.Values {
	if slices.Contains(types, AnyType) {
		return url.Values{}
	}
	return url.Values{"criteria": {strings.Join(types, ",") + ",["}}
}

// resultParameters shape a search's reply, and make no difference to what is delivered.
var resultParameters = []string{
	"_format", "_pretty", "_count", "_offset", "_sort", "_total", "_summary", "_elements", "_include", "_revinclude",
}

func isResultParameter(name string) bool {
	name, _, _ = strings.Cut(name, ":")
	return slices.Contains(resultParameters, name)
}

// Search finds the resources of one type that criteria select.
type Search struct {
	Type   string
	Params url.Values
}

// Searches returns one for each type. There is none for AnyType.
func (c Criteria) Searches() []Search {
	if slices.Contains(c.Types, AnyType) {
		return nil
	}
	searches := make([]Search, len(c.Types))
	for i, resourceType := range c.Types {
		searches[i] = Search{resourceType, url.Values{}}
		for name, values := range c.Params {
			if !isResultParameter(name) {
				searches[i].Params[name] = slices.Clone(values)
			}
		}
	}
	return searches
}

var separators = strings.NewReplacer(`\\`, `\\`, `\,`, `\,`, ",", "\x00")

// alternatives splits a value at the commas that are not escaped.
func alternatives(value string) []string {
	parts := strings.Split(separators.Replace(value), "\x00")
	slices.Sort(parts)
	return slices.Compact(parts)
}

// canonical writes a parameter's values in a form that is the same for searches that mean the same.
func (c Criteria) canonical(name string) string {
	var values []string
	for _, value := range c.Params[name] {
		values = append(values, strings.Join(alternatives(value), ","))
	}
	slices.Sort(values)
	return strings.Join(values, " and ")
}

// Shape is the criteria without their values. A server refuses most bad criteria by their shape.
func (c Criteria) Shape() string {
	if len(c.Types) != 1 || c.Types[0] == AnyType {
		return "[" + strings.Join(c.Types, ",") + "]"
	}
	return c.Types[0] + "?" + strings.Join(slices.Sorted(maps.Keys(c.Params)), "&")
}

const widened = "the criteria widen: more may be delivered"

// compareCriteria lists the parameters that differ, and says what the change does to the set that matches.
// Order and encoding make no difference.
func compareCriteria(before, after string) (changed []report.Field, effect string) {
	old, errOld := ParseCriteria(before)
	now, errNow := ParseCriteria(after)
	switch {
	case before == after:
		return nil, ""
	case errOld != nil || errNow != nil || !slices.Equal(old.Types, now.Types):
		return []report.Field{{Name: "(all)", Before: before, After: after}}, "the criteria are replaced"
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(old.Params)), maps.Keys(now.Params))
	slices.Sort(names)
	widens, narrows := true, true
	for _, name := range slices.Compact(names) {
		if old.canonical(name) == now.canonical(name) && old.Params.Has(name) == now.Params.Has(name) {
			continue
		}
		changed = append(changed, report.Field{
			Name: name, Before: strings.Join(old.Params[name], " and "), After: strings.Join(now.Params[name], " and "),
		})
		widens = widens && implies(name, old.Params[name], now.Params[name])
		narrows = narrows && implies(name, now.Params[name], old.Params[name])
	}
	switch {
	case widens:
		return changed, widened
	case narrows:
		return changed, "the criteria narrow: less may be delivered"
	}
	return changed, "the criteria shift: some deliveries may stop and others start"
}

// SameCriteria reports whether two criteria differ only in order and encoding.
func SameCriteria(a, b string) bool {
	changed, _ := compareCriteria(a, b)
	return len(changed) == 0
}

// Includes reports whether wide criteria are sure to select all that narrow ones do.
func Includes(wide, narrow string) bool {
	_, effect := compareCriteria(narrow, wide)
	return effect == "" || effect == widened
}

// implies reports whether whatever meets all the strict values of a parameter also meets all the loose ones.
func implies(name string, strict, loose []string) bool {
	for _, l := range loose {
		if !slices.ContainsFunc(strict, func(s string) bool {
			subset := alternatives(s)
			superset := alternatives(l)
			if strings.HasSuffix(name, ":not") {
				subset, superset = superset, subset
			}
			return !slices.ContainsFunc(subset, func(v string) bool { return !slices.Contains(superset, v) })
		}) {
			return false
		}
	}
	return true
}

var planReference = regexp.MustCompile(`(?:^|[/|])CarePlan/([A-Za-z0-9.-]{1,64})(?:/_history/.*)?$`)

// Plans returns the CarePlans that criteria name, in any parameter. An id without its type counts if the
// parameter implies the type, or if isPlan knows the id.
func (c Criteria) Plans(isPlan func(id string) bool) []string {
	var named, bare []string
	for name, values := range c.Params {
		for _, value := range alternatives(strings.Join(values, ",")) {
			id := value[strings.LastIndexByte(value, '|')+1:]
			impliesType := name == "based-on:CarePlan" || name == "based-on" && !strings.ContainsAny(value, "/|")
			if match := planReference.FindStringSubmatch(value); match != nil {
				named = append(named, match[1])
			} else if impliesType || name != "status" && isPlan(id) {
				bare = append(bare, id)
			}
		}
	}
	if len(named) == 0 {
		named = bare
	}
	slices.Sort(named)
	return slices.Compact(named)
}
