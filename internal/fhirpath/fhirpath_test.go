package fhirpath

import (
	"errors"
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/valyala/fastjson"
	"pgregory.net/rapid"
)

const observation = `{"resourceType":"Observation","id":"o1","status":"final","issued":"2020-03-01T23:30:00.5-01:00",
 "_status":{"extension":[{"url":"why","valueString":"late"}]},
 "effectivePeriod":{"start":"2020-02","end":"2020-02"},"valueQuantity":{"value":1.50,"unit":"mg"},
 "subject":{"reference":"https://h/fhir/Patient/p1/_history/2"},
 "performer":[{"reference":"#c"},{"reference":"Practitioner/d1"},
  {"reference":"https://other/fhir/Practitioner/d2"},{"display":"x"}],
 "contained":[{"resourceType":"Patient","id":"c","birthDate":"1970",
  "name":[{"given":["A",null,"C"],"_given":[null,{"id":"g2"},null]}]}],
 "extension":[{"url":"outer","extension":[{"url":"inner","valueCode":"x"}]},{"url":"age","valueAge":{"value":7}}],
 "component":[{"valueInteger":3},{"valueString":"three"},{"valueTime":"12:34:00"},
  {"valueBoolean":false},{"valueInteger":3}]}`

func evaluate(source string) (string, error) {
	typ := TypeNamed("Observation")
	e, err := Compile(source, Scope{Resource: typ, Focus: FocusOn(typ)})
	if err != nil {
		return "", err
	}
	env := Env{Bases: []string{"https://H/fhir"}}
	values, err := e.Evaluate(&env, env.Reset(Resource(fastjson.MustParse(observation))))
	var parts []string
	for _, v := range values {
		text, _ := v.AppendJSON(nil)
		parts = append(parts, string(text))
	}
	return strings.Join(parts, " "), err
}

func TestResults(t *testing.T) {
	for source, want := range map[string]string{
		"Observation.id":                     `"o1"`,
		"Patient.id":                         ``,
		"value.ofType(Quantity).value":       `1.50`,
		"valueQuantity.value":                `1.50`,
		"(value as FHIR.Quantity).unit":      `"mg"`,
		"value.ofType(string)":               ``,
		"value is Quantity":                  `true`,
		"component.value.ofType(integer)":    `3 3`,
		"component.value.distinct().count()": `4`,
		"component[1].value":                 `"three"`,
		"component[9].value":                 ``,
		"component.last().`value`":           `3`,

		"extension('outer').extension('inner').value.ofType(code)": `"x"`,
		"extension('outer').extension.value.ofType(string)":        ``,
		"status.where(extension('why').exists())":                  `"final"`,
		"Resource.id & DomainResource.status":                      `"o1final"`,
		"extension('age').value.ofType(Quantity).value":            `7`,
		"status.extension('why').value":                            `"late"`,
		"contained.name.given":                                     `"A" "C"`,
		"contained.name.given.id":                                  `"g2"`,
		"contained.ofType(Patient).name.given.join('\\u00e9\\'')":  `"Aé'C"`,
		"note.text.join(',')":                                      ``,
		"subject.getReferenceKey(Patient)":                         `"p1"`,
		"subject.getReferenceKey('Group')":                         ``,
		"performer.getReferenceKey()":                              `"d1"`,
		"component.where(%resource.status = 'final').count()":      `5`,
		"component.select(value is integer)":                       `true false false false true`,
		"component.all(value.exists())":                            `true`,
		"iif(status = 'final', 1, 2)":                              `1`,
		"status.upper() & note.text & '!'":                         `"FINAL!"`,
		"status in ('amended' | 'final')":                          `true`,

		"0.1 + 0.2":                   `0.3`,
		"1.50 * 2":                    `3.00`,
		"1 / 4":                       `0.25`,
		"6 / 3":                       `2`,
		"1 / 0":                       ``,
		"-7 div 2":                    `-3`,
		"7 mod 4":                     `3`,
		"2 + 3 * 4 - -1":              `15`,
		"10 - 2 - 3":                  `5`,
		"007":                         `7`,
		"'a' + 'b'":                   `"ab"`,
		"{} + 1":                      ``,
		"1.0 = 1":                     `true`,
		"1 != 2":                      `true`,
		"'1' = 1":                     `false`,
		"{} = 1":                      ``,
		"(1 | 2) = 1":                 `false`,
		"2 <= 2":                      `true`,
		"'b' > 'a'":                   `true`,
		"component[0] = component[4]": `true`,
		"component[0] = component[1]": `false`,

		"{} and false":                    `false`,
		"{} and true":                     ``,
		"{} or true":                      `true`,
		"{} or false":                     ``,
		"true xor true":                   `false`,
		"true xor false":                  `true`,
		"false implies {}":                `true`,
		"true implies false":              `false`,
		"{}.not()":                        ``,
		"false.not() /* yes */ // indeed": `true`,

		"issued = @2020-03-02T00:30:00.500Z": `true`,
		"issued > '2020-03-02T00:30:00Z'":    `true`,
		"@2020 = @2020-01":                   ``,
		"@2020 < @2021-01":                   `true`,
		"component[2].value > @T12:00":       `true`,
		"@2020 < @2020-01":                   ``,

		"1 < 2":  `true`,
		"2 < 2":  `false`,
		"3 <= 2": `false`,
		"1 >= 2": `false`,
		"2 >= 2": `true`,
		"2 > 2":  `false`,
		"3 >= 2": `true`,

		"note.empty()":                `true`,
		"status.empty()":              `false`,
		"status.hasValue()":           `true`,
		"value.hasValue()":            `false`,
		"component.exists(value = 4)": `false`,
		"component.first().value":     `3`,
		"getResourceKey()":            `"o1"`,
		"iif(false, 1, 2)":            `2`,
		"iif(false, 1)":               ``,
		"'Né'.lower()":                `"né"`,
		"'Né'.length()":               `2`,
		"1.50.toString()":             `"1.50"`,
		"status.startsWith('fi')":     `true`,
		"status.endsWith('fi')":       `false`,
		"status.contains('ina')":      `true`,
		"status.contains({})":         ``,
		"(1 | 2) contains 2":          `true`,
		"{} in (1 | 2)":               ``,
		"value.is(Quantity)":          `true`,
		"note is Annotation":          ``,
		"component[{}]":               ``,
		"%loinc & ' ' & %sct":         `"http://loinc.org http://snomed.info/sct"`,
		"%rowIndex":                   `0`,
		"000.50":                      `0.50`,
		"2147483647 + 1":              `2147483648`,

		"@T10:30.lowBoundary(6)":         `"10:30:00"`,
		"@2020-01-02T03.lowBoundary(12)": `"2020-01-02T03:00+14:00"`,
		"@2020.lowBoundary(5)":           ``,
		"1.5.lowBoundary(29)":            ``,
		"1.5.lowBoundary(-1)":            ``,
		"note.lowBoundary()":             ``,

		"value.value.lowBoundary()":         `1.495`,
		"value.value.highBoundary()":        `1.505`,
		"(-1.0).lowBoundary()":              `-1.05`,
		"1.587.lowBoundary(2)":              `1.58`,
		"1.587.highBoundary(6)":             `1.587500`,
		"@2014.highBoundary(6)":             `"2014-12"`,
		"effective.lowBoundary()":           `"2020-02-01T00:00:00.000+14:00"`,
		"effective.highBoundary()":          `"2020-02-29T23:59:59.999-12:00"`,
		"issued.highBoundary()":             `"2020-03-01T23:30:00.599-01:00"`,
		"contained.birthDate.lowBoundary()": `"1970-01-01"`,
		"component[2].value.highBoundary()": `"12:34:00.999"`,
	} {
		if got, err := evaluate(source); err != nil || got != want {
			t.Errorf("%s = %s, %v; want %s", source, got, err, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for source, want := range map[string]string{
		"subject.resolve().id":      "position 9: the function resolve() is not supported",
		"value.ofType(Quantiy)":     `position 14: "Quantiy" is not a FHIR R4 type`,
		"%nope":                     "position 2: the constant %nope is not defined",
		"status ~ 'final'":          `position 8: unexpected "~"`,
		"5 'mg'":                    "position 3: unexpected",
		"status = ":                 "position 10: the expression ends too early",
		"where()":                   "takes from 1 to 1 arguments",
		"@2021-02-30":               "is not a valid date",
		"component.value > 1":       "needs a single value",
		"status > 1":                "operands of a comparison",
		"component['0']":            "an index must be an integer",
		"component.join()":          "join() needs primitive values",
		"status.lowBoundary()":      "a boundary needs a number",
		"1.lowBoundary('x')":        "precision must be an integer",
		`'\q'`:                      "position 1: the string has an invalid escape",
		"(1":                        `position 3: expected ")"`,
		"$index":                    `position 1: unexpected "$index"`,
		strings.Repeat("a", 10_001): "longer than the limit of 10000 characters",
		"status * 2":                "position 8: * needs numbers",
		"component[1].value * 2":    "not a number",
		strings.Repeat("(", 1000):   "nesting is deeper",
	} {
		if _, err := evaluate(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %s", source, err, want)
		}
	}
}

func TestWorkIsBoundedForEachResource(t *testing.T) {
	tenthOfTheLimit := str(strings.Repeat("a", maxSteps/10*bytesPerStep))
	e, err := Compile("select((%text & '').exists())", Scope{Constants: map[string]Value{"text": tenthOfTheLimit}})
	if err != nil {
		t.Fatal(err)
	}
	var env Env
	if _, err := e.Evaluate(&env, make([]Value, 11)); !errors.Is(err, errTooMuchWork) {
		t.Errorf("got %v", err)
	}
	if got, err := e.Evaluate(&env, env.Reset(Value{})); err != nil || len(got) != 1 || !got[0].isTrue() {
		t.Errorf("after Reset: got %v, %v", got, err)
	}
}

func TestNestedSelectsAreBounded(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes every step that the limit allows")
	}
	source := strings.Repeat("component.select(%resource.", 12) + "id" + strings.Repeat(")", 12)
	if _, err := evaluate(source); err == nil || !strings.Contains(err.Error(), "limit of 5000000 steps") {
		t.Errorf("got %v", err)
	}
}

func TestArithmeticIsExact(t *testing.T) {
	number := rapid.StringMatching(`[1-9]\d{0,8}\.\d{1,20}`)
	rapid.Check(t, func(t *rapid.T) {
		a := number.Draw(t, "a")
		b := number.Draw(t, "b")
		x, _ := new(big.Rat).SetString(a)
		y, _ := new(big.Rat).SetString(b)
		text, err := evaluate(fmt.Sprintf("%s * %s - %[1]s", a, b))
		got, ok := new(big.Rat).SetString(text)
		if want := y.Sub(y.Mul(x, y), x); err != nil || !ok || got.Cmp(want) != 0 {
			t.Fatalf("got %s, %v; want %s", text, err, want.FloatString(40))
		}
	})
}

func FuzzCompile(f *testing.F) {
	for _, seed := range []string{
		"component.where(value > 1.5).value[0]",
		"effective.highBoundary(8) | @2020T",
		"status.extension('why').id.join(%ucum) is string",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		first, errFirst := evaluate(source)
		if again, errAgain := evaluate("(" + source + "\n)"); errFirst == nil && errAgain == nil && first != again {
			t.Errorf("parentheses change %s to %s", first, again)
		}
	})
}
