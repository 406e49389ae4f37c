package fhirpath

import "testing"

func TestAPrimitiveMustBeOfItsType(t *testing.T) {
	for _, c := range []struct {
		typeName       string
		valid, invalid []string
	}{
		{"boolean", []string{"true", "false"}, []string{"True", "1", ""}},
		{"integer", []string{"-1", "2147483647"}, []string{"2147483648", "1.0"}},
		{"integer64", []string{"2147483648"}, []string{"9223372036854775808"}},
		{"decimal", []string{"1.50", "-2e3"}, []string{"1.", "one"}},
		{"date", []string{"2024", "2024-02-29"}, []string{"", "0000", "24", "2023-02-29", "2024-13", "2024-01-01Z"}},
		{"dateTime", []string{"2016-12-31T23:59:60Z"}, []string{"2024-01-01T24:00", "2024-01-01T10:00+1"}},
		{"instant", []string{"2024-01-01T10:00:00.1+01:00"}, []string{"2024-01-01T10:00:00"}},
		{"time", []string{"10", "10:30:00.25"}, []string{"", "10:60", "10:30:00Z"}},
		{"Quantity", nil, []string{"1"}},
	} {
		for _, text := range c.valid {
			if v, err := Primitive(TypeNamed(c.typeName), text); err != nil || string(v.Text()) != text {
				t.Errorf("%s %q: got %q, %v", c.typeName, text, v.Text(), err)
			}
		}
		for _, text := range c.invalid {
			if _, err := Primitive(TypeNamed(c.typeName), text); err == nil {
				t.Errorf("%q was taken as a %s", text, c.typeName)
			}
		}
	}
}

func TestOnlyConcreteResourcesAreResources(t *testing.T) {
	for name, want := range map[string]bool{
		"Patient":        true,
		"Bundle":         true,
		"patient":        false,
		"Resource":       false,
		"DomainResource": false,
		"Quantity":       false,
		"":               false,
	} {
		if got := IsResource(name); got != want {
			t.Errorf("IsResource(%q) = %v", name, got)
		}
	}
}

func TestTheTypeOfAResultIsKnownBeforeAnyResource(t *testing.T) {
	for source, want := range map[string]*Type{
		"1 + 2":                integerType,
		"1 + 2.0":              decimalType,
		"1 / 2":                decimalType,
		"1.5 div 2":            integerType,
		"1 + 1000000000":       longType,
		"status + 'x'":         stringType,
		"issued.lowBoundary()": dateTimeType,
		"1 | 'a'":              nil,
		"value + 1":            nil,
	} {
		e, err := Compile(source, Scope{Focus: FocusOn(TypeNamed("Observation"))})
		if err != nil || e.Type != want {
			t.Errorf("%s: got %v, %v; want %v", source, e.Type, err, want)
		}
	}
}
