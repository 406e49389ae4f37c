package e2e

import (
	"fmt"
	"strings"

	"github.com/fhiroperator/fhir-operator/dev/rig"
)

// quickForms has at least one form for each row of the table, beside some that work.
func quickForms() []string {
	return append(on("Observation", `
		code=a code=urn:s|a code=|a code:not=a,b _id:not=t1 _security:not=urn:s|a,urn:z|a subject=Patient/p1
		subject.family=smith date=2026-06 date=2026-06-15 date=ge2026-06-15T10:30Z value-quantity=5
		value-quantity=5.04 status=amended&_format=xml subject:missing=false
		status=amended&_lastUpdated=gt2020&_count=1`),
		"RiskAssessment?probability=0.5", "CarePlan?date=ge2026-06-15", "[CarePlan,RiskAssessment]")
}

// allForms is every kind of search parameter, with each modifier, prefix and precision.
func allForms() []string {
	forms := append(quickForms(), on("Observation", `
		code=urn:s| code=a,b code=urn:s|a,urn:z|a code:not=a code:not=urn:s|a code:not=|a code:not=urn:s|
		category:not=a,b category:not=a&category:not=b category=a&category=b code:text=blood identifier=v1
		identifier=urn:i|v1 identifier=urn:i| identifier:of-type=urn:t|MR|v1 code:above=urn:s|a code:below=urn:s|a
		code:in=urn:vs code:not-in=urn:vs status=final status=http://hl7.org/fhir/observation-status|final
		status=|final status:not=final

		value-string=hello value-string=Hello%20World value-string=HELLO value-string=world value-string=h%C3%A9llo
		value-string=hello,say value-string:exact=hello value-string:contains=ello value-string:text=hello

		subject=p1 subject:Patient=p1 subject:Group=p1 patient=p1 subject=Patient/p1,Group/g1
		subject=Patient/p1/_history/1 subject:identifier=urn:i|v1 subject.identifier=urn:i|v1
		subject:Patient.family=smith subject.family=smith&_count=1 _has:Observation:has-member:status=final

		_id=t1 _id=t1,t2 _id=t1&_lastUpdated=gt2020 _id:not=t1&_lastUpdated=gt2020 _tag=a _tag=urn:s|a _tag=|a
		_tag:not=a _tag:not=urn:s|a _tag=urn:s|a,urn:s|b _tag:not=urn:s|a&_tag:not=urn:s|b _security=a
		_security=urn:s|a _security=|a _security:not=urn:s|a _profile=http://x.example/p/a
		_profile:below=http://x.example/p/a _profile:above=http://x.example/p/a/b _source=http://x.example/s/a
		_source:below=http://x.example/s/a _source:above=http://x.example/s/a/b _source:contains=s/a
		_lastUpdated=gt2020 _lastUpdated=lt2020-01-01 _language=de _text=a _content=a _list=l
		_filter=status%20eq%20final

		code-value-quantity=urn:s|other$5 code-value-quantity=other$gt4 code-value-string=other$hello
		value-quantity=5.0 value-quantity=120 value-quantity=5|http://unitsofmeasure.org|mg value-quantity=5||mg
		value-quantity=gt4|http://unitsofmeasure.org|mg date=ge2026-06-15&date=lt2026-06-16`)...)
	for result := range strings.FieldsSeq(`
		_format=json _pretty=true _count=1 _offset=0 _sort=date _total=accurate _summary=true _elements=id
		_include=Observation:subject _revinclude=Provenance:target _count=0 _count=2 _summary=count`) {
		forms = append(forms, "Observation?status=amended&"+result)
		forms = append(forms, "Observation?status=amended&_lastUpdated=gt2020&"+result)
	}
	for _, prefix := range []string{"", "eq", "ne", "gt", "lt", "ge", "le", "sa", "eb", "ap"} {
		forms = append(forms,
			"Observation?value-quantity="+prefix+"5",
			"RiskAssessment?probability="+prefix+"0.5",
			"CarePlan?date="+prefix+"2026-06-15",
		)
		for date := range strings.FieldsSeq(`2026 2026-06 2026-06-15 2026-06-15T10:30Z 2026-06-15T10:30:20
			2026-06-15T10:30:20Z 2026-06-15T10:30:20.500Z 2026-06-15T12:30:20%2B02:00`) {
			forms = append(forms, "Observation?date="+prefix+date)
		}
	}
	parameters := on("Observation", `
		code value-string subject date value-quantity code-value-quantity _id _tag
		_security _profile _source _lastUpdated`)
	parameters = append(parameters, "RiskAssessment?probability", "CarePlan?instantiates-uri")
	for _, answer := range []string{"true", "false"} {
		for _, parameter := range parameters {
			forms = append(forms, parameter+":missing="+answer)
		}
	}
	forms = append(forms, on("CarePlan", `
		date=2026-06 instantiates-uri=http://x.example/a instantiates-uri:below=http://x.example/a
		instantiates-uri:above=http://x.example/a/b instantiates-canonical=http://x.example/a
		instantiates-canonical=http://x.example/a|1`)...)
	return append(forms,
		"Observation?subject.family:missing=true",
		"Location?near=52.5|13.4|10|km",
		"Location?near:missing=false",
		"[*]",
	)
}

func on(resourceType, queries string) (criteria []string) {
	for query := range strings.FieldsSeq(queries) {
		criteria = append(criteria, resourceType+"?"+query)
	}
	return criteria
}

// probes are resources on both sides of each form.
func probes() []string {
	var resources []string
	add := func(resourceType, id, fields string) {
		resources = append(resources, fmt.Sprintf(`{"resourceType":%q,"id":%q,%s}`, resourceType, id, fields))
	}
	coded := func(id, coding, more string) {
		add("Observation", id, `"code":{"coding":[`+coding+`]},`+more)
	}
	observation := func(id, fields string) {
		coded(id, `{"system":"urn:s","code":"other"}`, `"status":"final",`+fields)
	}
	const a, b = `{"system":"urn:s","code":"a"}`, `{"system":"urn:s","code":"b"}`
	coded(
		"t1",
		`{"system":"urn:s","code":"a","display":"Blood pressure"}`,
		`"status":"final","identifier":[{"system":"urn:i","value":"v1"}],`+
			`"category":[{"coding":[`+a+`]},{"coding":[`+b+`]}]`,
	)
	coded("t2", `{"code":"a"}`, `"status":"amended","category":[{"coding":[`+a+`]}]`)
	coded("t3", `{"system":"urn:z","code":"a"}`, `"status":"final"`)
	coded("t4", `{"system":"urn:s","code":"A"}`, `"status":"final"`)
	coded("t5", b, `"status":"final"`)
	for i, text := range []string{"Hello World", "hello", "Héllo there", "say hello"} {
		observation(fmt.Sprint("s", i), fmt.Sprintf(`"valueString":%q`, text))
	}
	quantities := [][2]string{
		{"5", "mg"}, {"5.0", "mg"}, {"5.04", "mg"}, {"5", "g"}, {"3", "mg"}, {"7", "mg"}, {"120", "mg"},
	}
	const valueQuantity = `"valueQuantity":{"value":%s,"system":"http://unitsofmeasure.org","code":%q}`
	for i, quantity := range quantities {
		observation(fmt.Sprint("q", i), fmt.Sprintf(valueQuantity, quantity[0], quantity[1]))
	}
	for i, reference := range []string{"Patient/p1", "Patient/p1/_history/1", "Patient/p10", "Group/g1"} {
		observation(fmt.Sprint("r", i), fmt.Sprintf(`"subject":{"reference":%q}`, reference))
	}
	observation(
		"m1",
		`"meta":{"tag":[`+a+`],"security":[`+a+`],"profile":["http://x.example/p/a"],"source":"http://x.example/s/a"}`,
	)
	observation("m2", `"meta":{"tag":[{"code":"a"},`+b+`],"security":[{"system":"urn:z","code":"a"}],`+
		`"profile":["http://x.example/p/a/b"],"source":"http://x.example/s/a/b"}`)
	for i, instant := range strings.Fields(`
		2026-06-15T10:30:00Z 2026-06-15T10:30:20Z 2026-06-15T10:30:20.500Z 2026-06-15T00:00:00Z 2026-06-15T23:59:59Z
		2026-06-15T23:30:00-05:00 2026-06-14T23:59:59Z 2026-06-16T00:00:00Z 2026-06-01T08:00:00Z
		2026-06-30T12:00:00Z 2026-05-31T12:00:00Z 2026-07-01T12:00:00Z 2026-01-01T12:00:00Z 2025-12-31T12:00:00Z
		2027-01-01T12:00:00Z`) {
		observation(fmt.Sprint("d", i), fmt.Sprintf(`"effectiveDateTime":%q`, instant))
	}
	for i, probability := range []string{"0.5", "0.504", "0.7", "0.3"} {
		fields := `"status":"final","prediction":[{"probabilityDecimal":` + probability + `}]`
		add("RiskAssessment", fmt.Sprint("n", i), fields)
	}
	add("RiskAssessment", "n-none", `"status":"final"`)
	add("CarePlan", "u0",
		`"status":"draft","instantiatesUri":["http://x.example/a"],"instantiatesCanonical":["http://x.example/a|1"]`)
	add("CarePlan", "u1",
		`"status":"draft","instantiatesUri":["http://x.example/a/b"],"instantiatesCanonical":["http://x.example/a/b"]`)
	for i, days := range [][2]int{{10, 20}, {2, 5}, {25, 28}, {15, 15}} {
		const fields = `"status":"draft","period":{"start":"2026-06-%02dT08:00:00Z","end":"2026-06-%02dT09:00:00Z"}`
		add("CarePlan", fmt.Sprint("c", i), fmt.Sprintf(fields, days[0], days[1]))
	}
	add("Location", "l0", `"position":{"latitude":52.5,"longitude":13.4}`)
	add("Location", "l1", `"position":{"latitude":10,"longitude":10}`)
	return resources
}

// referred are what the probes refer to.
func referred() []string {
	patient := `{"resourceType":"Patient","id":"p1","name":[{"family":"Smith"}],` +
		`"identifier":[{"system":"urn:i","value":"v1"}]}`
	return []string{
		patient,
		rig.Edit(`{"resourceType":"Patient"}`, "id", "p10"),
		`{"resourceType":"Group","id":"g1","type":"person","actual":true}`,
	}
}
