package view

import (
	"errors"
	"strings"
	"testing"
)

func TestAStreamTellsABadResourceFromABadLine(t *testing.T) {
	const advice = ": give FHIR resources or Bundles, as JSON"
	const invalid = "the JSON that starts here is not valid: "
	v := mustCompile(t, "[{column: [{name: key, path: link.other.getReferenceKey()}]}]")
	stream := NewStream(v, "https://own/fhir")
	link := func(base string) string { return `{"other":{"reference":"` + base + `/Patient/q"}}` }
	linked := func(links ...string) string {
		return `{"resourceType":"Patient","id":"p","link":[` + strings.Join(links, ",") + `]}`
	}
	bundle := func(resource string) string {
		return `{"resourceType":"Bundle","entry":[{"request":{}},{"resource":` + resource + `}]}`
	}
	type result struct{ line, rows, resourceError, lineError string }
	for _, c := range []result{
		{line: linked(link("https://own/fhir")), rows: `{"key":"q"}`},
		{line: linked(link("https://other/fhir")), rows: `{"key":null}`},
		{line: `{"resourceType":"Task"}`},
		{
			line:          linked(link("https://own/fhir"), link("https://own/fhir")),
			resourceError: "Patient/p: column key: the path gives 2 values: add first(), or set collection to true",
		},
		{line: `{"resourceType":"Patint"}`, lineError: `the resourceType "Patint" is not a FHIR R4 resource type`},
		{line: `{"id":"p"}`, lineError: "no resourceType" + advice},
		{line: `{"a":1;}`, lineError: invalid + "invalid character ';' after object key:value pair" + advice},
		{line: `[1]`, lineError: "not one JSON object, nested at most 300 levels deep" + advice},
		{line: `[[[[[]]]]]`, lineError: "the Bundles or arrays are nested more than the limit of 4 deep"},
		{line: bundle(linked())[:60], lineError: invalid + "unexpected end of JSON input"},
		{line: `[` + linked() + `,` + bundle(bundle(linked())) + `]`, rows: `{"key":null}{"key":null}`},
		{line: `{"resourceType":"Bundle"}`},
		{
			line:      `{"a":[` + strings.Repeat("0,", maxValues+1) + "0]}",
			lineError: "the resource has more than the limit of 500000 values" + advice,
		},
	} {
		got := result{line: c.line}
		var err error
		for rows, errRows := range stream.Rows([]byte(c.line)) {
			err = errRows
			for _, row := range rows {
				got.rows += string(row.AppendJSON(nil))
			}
		}
		if _, ok := errors.AsType[*ResourceError](err); ok {
			got.resourceError = err.Error()
		} else if err != nil {
			got.lineError = err.Error()
		}
		if got != c {
			t.Errorf("%.80s: got rows %q, and %T %[3]v", c.line, got.rows, err)
		}
	}
	if stream.Matched != 5 || stream.Failed != 1 || stream.Others != 1 {
		t.Errorf("%d matched, %d failed, %d others", stream.Matched, stream.Failed, stream.Others)
	}
}
