package subscriptions

import (
	_ "embed"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// Effect is what a flaw does on HAPI 8.8.
type Effect int

// The effects.
const (
	// Mismatches delivers other resources than the criteria say, and harms no other Subscription.
	Mismatches Effect = iota + 1
	// Throws fails in the matcher, so that every Subscription on the type gets each write many times, or never.
	Throws
)

// Flaw is a part of criteria that is a good search, and that HAPI does not deliver as it says.
type Flaw struct {
	Effect Effect
	// Parameter is the part, as name=value, and Instead a form that works. An empty one leaves it out.
	Parameter, Instead string
	Reason             string
}

func (f Flaw) String() string {
	if f.Instead == "" {
		return f.Parameter + " " + f.Reason + ": leave it out"
	}
	return f.Parameter + " " + f.Reason + ": write " + f.Instead
}

// WithEffect returns the flaws that have one effect.
func WithEffect(flaws []Flaw, effect Effect) []Flaw {
	return slices.DeleteFunc(slices.Clone(flaws), func(f Flaw) bool { return f.Effect != effect })
}

// Flaws returns those of the declared criteria, unless a person vouches for them.
func (d Declared) Flaws() []Flaw {
	if d.TrustCriteria {
		return nil
	}
	return Flaws(d.Criteria)
}

// AddsNoFlawTo reports whether other criteria have every flaw that the declared ones have.
func (d Declared) AddsNoFlawTo(criteria string) bool {
	_, adds := d.flawBeyond(Flaws(criteria))
	return !adds
}

func (d Declared) flawBeyond(known []Flaw) (Flaw, bool) {
	for _, flaw := range d.Flaws() {
		if !slices.Contains(known, flaw) {
			return flaw, true
		}
	}
	return Flaw{}, false
}

// Flaws looks criteria up in the table of forms that fail on HAPI 8.8. A differential test holds the table to what a
// real server delivers.
func Flaws(criteria string) (flaws []Flaw) {
	c, _ := ParseCriteria(criteria) // What cannot be read has no parameters to judge.
	checks := []func(parameter) (Flaw, bool){missing, placeholder, quoted, joined, negatedID}
	if !c.Params.Has("_lastUpdated") {
		checks = append(checks, systemless, negatedLabels, coarseDate, comparedPeriod, bareNumber)
	}
	all := parameters(c)
	if slices.ContainsFunc(all, parameter.needsSearch) {
		checks = append(checks, pageOfOne)
	}
	for _, p := range all {
		for _, check := range checks {
			if flaw, found := check(p); found {
				flaws = append(flaws, flaw)
				break
			}
		}
	}
	return flaws
}

func parameters(c Criteria) (all []parameter) {
	for _, key := range slices.Sorted(maps.Keys(c.Params)) {
		name, modifier, _ := strings.Cut(key, ":")
		kind := kindOf(c.Types[0], name)
		for _, value := range c.Params[key] {
			all = append(all, parameter{key: key, name: name, modifier: modifier, value: value, kind: kind})
		}
	}
	return all
}

//go:embed r4.txt
var r4 string

// kinds holds the kind of each of R4's search parameters, by Type.name.
var kinds = sync.OnceValue(func() map[string]string {
	table := map[string]string{}
	for line := range strings.Lines(r4) {
		words := strings.Fields(line)
		for _, pair := range words[1:] {
			name, kind, _ := strings.Cut(pair, ":")
			table[words[0]+"."+name] = kind
		}
	}
	return table
})

// kindOf is "" for a chain, for a parameter of all types, and for one that a server has added.
func kindOf(resourceType, name string) string { return kinds()[resourceType+"."+name] }

// parameter is one name=value of criteria. Its key is its name with any modifier.
type parameter struct{ key, name, modifier, value, kind string }

func (p parameter) String() string { return p.key + "=" + p.value }

func (p parameter) has(form *regexp.Regexp) bool {
	return slices.ContainsFunc(alternatives(p.value), form.MatchString)
}

func (p parameter) mismatch(reason, instead string) Flaw {
	return Flaw{Effect: Mismatches, Parameter: p.String(), Reason: reason, Instead: instead}
}

// searched is the parameter in a form that HAPI does not match in memory, but with a search for each write.
func (p parameter) searched() string { return p.String() + "&_lastUpdated=gt1970-01-01" }

// needsSearch is false only of a parameter that HAPI is known to match in memory.
func (p parameter) needsSearch() bool {
	isInMemory := slices.Contains([]string{"token", "reference", "string", "uri"}, p.kind) ||
		slices.Contains([]string{"_id", "_tag", "_security", "_profile", "_source"}, p.name)
	return !isResultParameter(p.key) && (!isInMemory || p.modifier != "" && p.modifier != "not")
}

func (p parameter) throws() Flaw {
	reason := "makes HAPI's matcher fail, so that every Subscription on the type gets each write many times, or never"
	return Flaw{Effect: Throws, Parameter: p.String(), Reason: reason}
}

func missing(p parameter) (Flaw, bool) {
	harmless := p.kind == "composite" || slices.Contains([]string{"_source", "_profile", "_lastUpdated"}, p.name)
	return p.throws(), strings.HasSuffix(p.key, ":missing") && !harmless
}

func pageOfOne(p parameter) (Flaw, bool) { return p.throws(), p.key == "_count" && p.value == "1" }

var (
	variable   = regexp.MustCompile(`\$\{[^}]*\}?|\$\([A-Za-z_]\w*\)|\{\{[^}]*\}*`)
	quotes     = regexp.MustCompile(`["'“”‘’„]`)
	inQuotes   = regexp.MustCompile(`^["'“”‘’„].*["'“”‘’]$`)
	secondPart = regexp.MustCompile(`[?;]([\w.:-]+=)`)
)

func placeholder(p parameter) (Flaw, bool) {
	instead := p.key + "=" + variable.ReplaceAllLiteralString(p.value, "VALUE")
	return p.mismatch("is taken literally, since only ${var:NAME} is filled in", instead), variable.MatchString(p.value)
}

func quoted(p parameter) (Flaw, bool) {
	instead := p.key + "=" + quotes.ReplaceAllString(p.value, "")
	return p.mismatch("is taken literally, with its quotes", instead), inQuotes.MatchString(p.value) || p.has(inQuotes)
}

func joined(p parameter) (Flaw, bool) {
	at := secondPart.FindStringIndex(p.value)
	found := at != nil && !strings.Contains(p.value[:at[0]], "://")
	return p.mismatch("is taken as one value", p.key+"="+secondPart.ReplaceAllString(p.value, "&$1")), found
}

var (
	noSystem   = regexp.MustCompile(`^\|`)
	yearMonth  = regexp.MustCompile(`^(?:eq)?(\d{4}(?:-\d\d)?)$`)
	comparison = regexp.MustCompile(`^[gl][te]\d`)
	number     = regexp.MustCompile(`^[-+]?[\d.]`)
	decimal    = regexp.MustCompile(`^[-+]?\d*\.`)
)

func systemless(p parameter) (Flaw, bool) {
	found := p.kind == "token" && (p.modifier == "" || p.modifier == "not") && p.has(noSystem)
	return p.mismatch("is matched as if the code could have any system", p.searched()), found
}

func negatedID(p parameter) (Flaw, bool) {
	return p.mismatch("does not match the other resources", ""), p.key == "_id:not"
}

func negatedLabels(p parameter) (Flaw, bool) {
	labels := alternatives(p.value)
	instead := p.key + "=" + strings.Join(labels, "&"+p.key+"=")
	found := p.key == "_security:not" && len(labels) > 1
	return p.mismatch("excludes only resources that have every label", instead), found
}

func coarseDate(p parameter) (Flaw, bool) {
	flaw := p.mismatch("is matched as its first day alone", p.searched())
	if match := yearMonth.FindStringSubmatch(p.value); match != nil && p.kind == "date" {
		start, err := time.Parse("2006-01", match[1])
		end := start.AddDate(0, 1, 0)
		if err != nil {
			start, _ = time.Parse("2006", match[1][:4])
			end = start.AddDate(1, 0, 0)
		}
		flaw.Instead = p.key + "=ge" + start.Format(time.DateOnly) + "&" + p.key + "=lt" + end.Format(time.DateOnly)
	}
	return flaw, (p.kind == "date" || p.kind == "period") && p.has(yearMonth)
}

func comparedPeriod(p parameter) (Flaw, bool) {
	return p.mismatch("misses a period that spans the date", p.searched()), p.kind == "period" && p.has(comparison)
}

func bareNumber(p parameter) (Flaw, bool) {
	values := alternatives(p.value)
	for i, value := range values {
		if number.MatchString(value) {
			values[i] = "eq" + value
		}
	}
	found := p.kind == "number" && p.has(number) || p.kind == "quantity" && p.has(decimal)
	return p.mismatch("is matched digit for digit, and misses equal values", p.key+"="+strings.Join(values, ",")), found
}
