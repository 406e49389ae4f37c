package fhirpath

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func expect(t *testing.T, cases map[string]string) {
	t.Helper()
	for source, want := range cases {
		got, err := evaluate(source)
		if err != nil {
			got = "error: " + err.Error()
		}
		if got != want {
			t.Errorf("%s = %s; want %s", source, got, want)
		}
	}
}

func TestTextFunctions(t *testing.T) {
	expect(t, map[string]string{
		"'Zoë Åsa'.substring(2)":      `"ë Åsa"`,
		"'Zoë Åsa'.substring(2, 3)":   `"ë Å"`,
		"'abc'.substring(1, 9)":       `"bc"`,
		"'abc'.substring(1, {})":      `"bc"`,
		"'abc'.substring(1, -1)":      `""`,
		"'abc'.substring(3)":          ``,
		"'abc'.substring(-1)":         ``,
		"'abc'.substring({}, 1)":      ``,
		"'abc'.substring('1')":        `error: the start of a substring must be an integer`,
		"issued.substring(0, 10)":     `"2020-03-01"`,
		"'Zoë Zoë'.indexOf(' ')":      `3`,
		"'Zoë Zoë'.lastIndexOf('Zo')": `4`,
		"'abc'.indexOf('x')":          `-1`,
		"'abc'.indexOf('')":           `0`,
		"'a.b.c'.replace('.', '')":    `"abc"`,
		"'abc'.replace('', 'x')":      `"xaxbxcx"`,
		"'abc'.replace('a', {})":      ``,
		"' a b\\t'.trim()":            `"a b"`,
		"'a,,b'.split(',')":           `"a" "" "b"`,
		"'né'.toChars()":              `"n" "é"`,
		"value.trim()":                ``,
		"component.value.trim()":      `error: a function of text or numbers needs a single value, but found several`,

		"subject.reference.split('/').last()": `"2"`,
	})
}

func TestRegularExpressions(t *testing.T) {
	expect(t, map[string]string{
		`status.matches('in')`:                   `true`,
		`status.matches('^in')`:                  `false`,
		`'a\nb'.matches('a.b')`:                  `true`,
		`status.matchesFull('f|x')`:              `false`,
		`status.matchesFull('f|final')`:          `true`,
		`'a1b22'.replaceMatches('\\d+', '#')`:    `"a#b#"`,
		`'ab'.replaceMatches('(a)', '$1x')`:      `"axb"`,
		`'ab'.replaceMatches('', 'x')`:           `"ab"`,
		`'ab'.replaceMatches('(?<n>b)','${n}!')`: `"ab!"`,

		`status.matches(id)`: "error: position 8: matches(): " +
			`the regular expression must be a string or a constant`,

		`status.matches('\d')`: "error: position 16: the string has an invalid escape: " +
			`write a backslash as \\`,
	})
	if _, err := evaluate(`note.text.matches('a(?=b)')`); err == nil || !strings.Contains(err.Error(), "look-around") {
		t.Errorf("got %v", err)
	}
}

func TestTextCannotGrowWithoutLimit(t *testing.T) {
	for _, step := range []string{".replace('a', '%s')", ".replaceMatches('a', '%s')"} {
		source := "'a'" + strings.Repeat(fmt.Sprintf(step, strings.Repeat("a", 1000)), 4)
		if _, err := evaluate(source); !errors.Is(err, errTooMuchWork) {
			t.Errorf("%s: got %v", step, err)
		}
	}
}

func TestConversions(t *testing.T) {
	expect(t, map[string]string{
		"'+007'.toInteger()":       `7`,
		"'1.5'.toInteger()":        ``,
		"1.0.toInteger()":          ``,
		"true.toInteger()":         `1`,
		"'3000000000'.toInteger()": ``,
		"'3000000000'.toLong()":    `3000000000`,
		"'-01.50'.toDecimal()":     `-1.50`,
		"'0'.toDecimal()":          `0`,
		"'1,5'.toDecimal()":        ``,
		"false.toDecimal()":        `0.0`,
		"value.value.toDecimal()":  `1.50`,
		"issued.toDecimal()":       ``,
		"'Yes'.toBoolean()":        `true`,
		"0.toBoolean()":            `false`,
		"2.toBoolean()":            ``,
		"issued.toDate()":          `"2020-03-01"`,
		"'2020-02-30'.toDate()":    ``,
		"2020.toDate()":            ``,
		"'10:30'.toTime()":         `"10:30"`,
		"'x'.convertsToInteger()":  `false`,
		"'1'.convertsToDecimal()":  `true`,
		"{}.convertsToDate()":      ``,

		"'2020'.toDateTime() < @2021": `true`,
	})
}

func TestSubsetting(t *testing.T) {
	expect(t, map[string]string{
		"(1 | 2 | 3).tail()":    `2 3`,
		"{}.tail()":             ``,
		"{}.last()":             ``,
		"(1 | 2 | 3).skip(2)":   `3`,
		"(1 | 2 | 3).skip(-1)":  `1 2 3`,
		"(1 | 2 | 3).skip(9)":   ``,
		"(1 | 2 | 3).take(2)":   `1 2`,
		"(1 | 2 | 3).take(-1)":  ``,
		"(1 | 2 | 3).take({})":  ``,
		"(1 | 2 | 3).take(1.5)": `error: the argument of take() must be an integer`,
		"(1 | 2)[-1]":           ``,
		"id.single()":           `"o1"`,
		"(1 | 2).single()":      `error: single() needs a single value, but found several`,
		"1.combine(1 | 2)":      `1 1 2`,
		"1.union(1 | 2)":        `1 2`,

		"1.combine(1 | 2).intersect(1 | 3)": `1`,
		"1.combine(1 | 2).exclude(2)":       `1 1`,
		"(true | false).anyTrue()":          `true`,
		"(true | false).allTrue()":          `false`,
		"false.anyFalse()":                  `true`,
		"{}.allFalse()":                     `true`,
		"id.allTrue()":                      `error: allTrue() and its like need booleans`,
	})
}

func TestMath(t *testing.T) {
	expect(t, map[string]string{
		"(-1.50).abs()":          `1.50`,
		"(-3).abs()":             `3`,
		"2.5.round()":            `3`,
		"(-2.5).round()":         `-3`,
		"1.005.round(2)":         `1.01`,
		"1.round(-1)":            `error: the precision of round() must be from 0 to 28`,
		"(-1.1).ceiling()":       `-1`,
		"(-1.1).floor()":         `-2`,
		"(-1.9).truncate()":      `-1`,
		"1.10.power(2)":          `1.2100`,
		"2.power(-1)":            `0.5`,
		"2.power(3).toInteger()": `8`,
		"0.power(0)":             `1`,
		"81.sqrt()":              `9`,
		"(-1).sqrt()":            ``,
		"1000.log(10)":           `3`,
		"0.ln()":                 ``,
		"1.exp()":                `2.71828182845905`,
		"status.abs()":           `error: position 8: abs(): it needs a number, not a code`,

		"component[1].value.round()": `error: an operand is not a number of at most 100 digits`,
	})
}

func compiled(t *testing.T, source string) Expression {
	t.Helper()
	typ := TypeNamed("Observation")
	e, err := Compile(source, Scope{Resource: typ, Focus: FocusOn(typ)})
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestAMisspeltElementIsFoundWithTheNearestName(t *testing.T) {
	const nothing = ", so it gives nothing: the nearest is "
	for source, want := range map[string]string{
		"Task.id":                   "position 1: the resource's type is Observation, so Task gives nothing",
		"stauts.more":               `position 1: Observation has no element "stauts"` + nothing + `"status"`,
		"code.coding.where(System)": `position 19: Coding has no element "System"` + nothing + `"system"`,
		"%resource.valueQuantiy": `position 11: Observation has no element "valueQuantiy"` +
			nothing + `"valueQuantity"`,
		"(subject | focus).first().x": `position 27: Reference has no element "x"` + nothing + `"id"`,
		"effective.first().sart": `position 19: no type that may stand there has an element "sart"` +
			nothing + `"start"`,

		"effective.start | value.coding.code | (code | subject).display": "",
		"resourceType | _status.extension | status.extension.value.unit": "",
		"contained.birthDate | contained.ofType(Patient).name.given":     "",
		"Observation.component.select(value).unit | Resource.status":     "",
	} {
		var got string
		if err := errors.Join(compiled(t, source).Misspelt...); err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s:\n got %s\nwant %s", source, got, want)
		}
	}
}

func TestAKeyIsKnownThroughWhatChoosesAmongKeys(t *testing.T) {
	for source, want := range map[string]bool{
		"getResourceKey()":                                          true,
		"basedOn.getReferenceKey(CarePlan).first()":                 true,
		"(subject.getReferenceKey() | focus.getReferenceKey())[0]":  true,
		"iif(subject.exists(), subject.getReferenceKey())":          true,
		"performer.select(getReferenceKey())":                       true,
		"id":                                                        false,
		"subject.getReferenceKey().exists()":                        false,
		"iif(subject.exists(), subject.getReferenceKey(), 'other')": false,
	} {
		if got := compiled(t, source).IsKey; got != want {
			t.Errorf("%s: got %t", source, got)
		}
	}
}

func TestAPartialDateIsItsFirstInstantInAZone(t *testing.T) {
	for _, c := range []struct{ text, zone, want string }{
		{"1960", "UTC", "1960-01-01T00:00:00Z"},
		{"2024-07", "Europe/Berlin", "2024-07-01T00:00:00+02:00"},
		{"2024-03-31", "Europe/Berlin", "2024-03-31T00:00:00+01:00"},
		{"2024-04-01", "Europe/Berlin", "2024-04-01T00:00:00+02:00"},
		{"1880", "Europe/Berlin", "1880-01-01T00:00:00+00:53:28"},
		{"2018-11-04", "America/Sao_Paulo", "2018-11-04T00:00:00-03:00"}, // The clocks skipped midnight.
		{"2024-11-03", "America/Havana", "2024-11-03T00:00:00-04:00"},    // They showed it twice.
		{"2024-07-01T10:00:00.25-05:00", "Europe/Berlin", "2024-07-01T10:00:00.25-05:00"},
		{"2016-12-31T23:59:60.5Z", "UTC", "2016-12-31T23:59:60Z"},
	} {
		zone, err := time.LoadLocation(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		if got, ok := str(c.text).AsInstant(zone); !ok || string(got.Text()) != c.want {
			t.Errorf("%s in %s: got %s, %t", c.text, c.zone, got.Text(), ok)
		}
	}
}
