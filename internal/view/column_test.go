package view

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func tagged(path string, tags ...string) string {
	var items []string
	for _, tag := range tags {
		name, value, _ := strings.Cut(tag, "=")
		items = append(items, fmt.Sprintf("{name: %s, value: %q}", name, value))
	}
	return fmt.Sprintf("[{column: [{name: c, path: %q, tag: [%s]}]}]", path, strings.Join(items, ","))
}

func TestTheStandardSpellingsOfTypes(t *testing.T) {
	const refused = ""
	for hint, want := range map[string]string{
		"CHAR":                         "character(1)",
		"CHARACTER (12)":               "character(12)",
		"char varying(3)":              "character varying(3)",
		"VARCHAR":                      "character varying",
		"DEC":                          "numeric",
		"DECIMAL(5)":                   "numeric(5,0)",
		"DEC( 5 , 2 )":                 "numeric(5,2)",
		"FLOAT":                        "double precision",
		"FLOAT(24)":                    "real",
		"FLOAT(25)":                    "double precision",
		"TIMESTAMP(3) WITH  TIME ZONE": "timestamp(3) with time zone",
		"TIMESTAMP WITHOUT TIME ZONE":  "timestamp without time zone",
		"TIME(0)":                      "time(0) without time zone",
		"FLOAT(54)":                    refused,
		"CHAR(0)":                      refused,
		"CHAR(1,1)":                    refused,
		"INT(0)":                       refused,
		"TIMESTAMP(7)":                 refused,
		"TIME WITH TIME ZONE":          refused,
		"":                             refused,
	} {
		got := refused
		if v, err := compile(tagged("id", typeTag+"="+hint)); err == nil {
			got = v.Columns[0].SQLType.String()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", hint, got, want)
		}
	}
}

func TestAValueIsFittedToItsColumn(t *testing.T) {
	const (
		stamp  = typeTag + "=TIMESTAMP WITH TIME ZONE"
		berlin = zoneTag + "=Europe/Berlin"
		unfit  = "column c: the value does not fit the type "
	)
	for _, c := range []struct{ selects, want string }{
		{tagged("@1960", typeTag+"=DATE"), `{"c":"1960-01-01"}`},
		{tagged("@2024-03-01T23:30:00-05:00", typeTag+"=DATE"), `{"c":"2024-03-01"}`},
		{tagged("@2024-03-01T23:30:00-05:00", typeTag+"=TIMESTAMP"), `{"c":"2024-03-01T23:30:00"}`},
		{tagged("@2024-03-01T23:30:00-05:00", typeTag+"=TIME"), `{"c":"23:30:00"}`},
		{tagged("@2024-07", stamp), `{"c":"2024-07-01T00:00:00Z"}`},
		{tagged("@2024-07", berlin, stamp), `{"c":"2024-07-01T00:00:00+02:00"}`},
		{tagged("1.50", typeTag+"=DEC(2,1)"), `{"c":1.50}`},
		{tagged("9.95", typeTag+"=DEC(2,1)"), unfit + "numeric(2,1)"},
		{tagged("'other'", typeTag+"=INT"), unfit + "integer"},
		{tagged("'today'", typeTag+"=DATE"), unfit + "date"},
		{tagged("'abc'", typeTag+"=CHAR(2)"), unfit + "character(2)"},
		{tagged("name.last()"), "column c: the value holds a NUL character"},
		{ // The table's column is text, so nothing is completed.
			"[{unionAll: [" + strings.Trim(tagged("@1960", typeTag+"=DATE"), "[]") +
				", {column: [{name: c, path: id}]}]}]",
			`{"c":"1960"},{"c":"p"}`,
		},
	} {
		stored, err := Compile("stored", mustCompile(t, c.selects).Definition)
		if err != nil {
			t.Fatal(err)
		}
		got, err := run(stored, patient)
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.selects, got, c.want)
		}
	}
}

func TestMistakesInTags(t *testing.T) {
	const stamp = typeTag + "=TIMESTAMPTZ"
	for selects, want := range map[string]string{
		tagged("id", stamp, zoneTag+"=Berlin"): `"Berlin" is not a time zone`,
		tagged("id", stamp, zoneTag+"=Local"):  `"Local" is not a time zone`,
		tagged("id", zoneTag+"=UTC"):           "needs the ansi/type TIMESTAMP WITH TIME ZONE",
		tagged("id", indexTag+"=btree"):        `is true or false, not "btree"`,
		tagged("id", "operator/indexed=true"):  `unknown tag "operator/indexed"`,
	} {
		if _, err := compile(selects); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", selects, err)
		}
	}
}

func TestKeysAreIndexedUnlessATagSaysOtherwise(t *testing.T) {
	v := mustCompile(t, `
- column:
  - {name: resource_id, path: getResourceKey()}
  - {name: key, path: getResourceKey()}
  - {name: doctor, path: generalPractitioner.getReferenceKey().first()}
  - {name: declined, path: getResourceKey(), tag: [{name: operator/index, value: false}]}
  - {name: asked, path: birthDate, tag: [{name: operator/index, value: true}]}
  - {name: plain, path: gender}
  unionAll:
  - column: [{name: either, path: id}, {name: neither, path: getResourceKey()}]
  - column:
    - {name: either, path: getResourceKey()}
    - {name: neither, path: id, tag: [{name: operator/index, value: "false"}]}`)
	if diff := cmp.Diff([]string{"key", "doctor", "asked", "either"}, v.Indexed()); diff != "" {
		t.Error(diff)
	}
	if mustCompile(t, tagged("id", indexTag+"=true")).Hash() != mustCompile(t, tagged("id")).Hash() {
		t.Error("an index must not change the hash, or the view would load again")
	}
}

func TestResourceIDIsTheTablesOwnOnlyWhereItIsTheResourcesKey(t *testing.T) {
	const key = "column: [{name: resource_id, path: getResourceKey()}]"
	for selects, want := range map[string]bool{
		"[{" + key + "}]": true,
		"[{select: [{column: [{name: resource_id, path: Patient.id, type: id}]}]}]":   true,
		"[{unionAll: [{" + key + "}, {" + key + "}]}]":                                true,
		"[{unionAll: [{" + key + "}, {forEach: contained, " + key + "}]}]":            false,
		"[{column: [{name: resource_id, path: gender}]}]":                             false,
		"[{column: [{name: resource_id, path: getResourceKey(), collection: true}]}]": false,
	} {
		if got := len(mustCompile(t, selects).OwnColumns()) == 0; got != want {
			t.Errorf("%s: got %t", selects, got)
		}
	}
}

func TestAMisspeltElementIsAFlawThatStillLoads(t *testing.T) {
	v, err := Compile("v.yaml", []byte(`resource: QuestionnaireResponse
where: [{path: "staus = 'completed'"}]
select:
- repeat: [answer.item, item]
  column: [{name: link, path: linkId}, {name: text, path: linkID}]
- forEach: item.answer.value
  column: [{name: code, path: code}, {name: unit, path: units}]`))
	const want = `v.yaml:2: view: where: position 1: QuestionnaireResponse has no element "staus", ` +
		`so it gives nothing: the nearest is "status"
v.yaml:5: view: column text: position 1: QuestionnaireResponse.item has no element "linkID", ` +
		`so it gives nothing: the nearest is "linkId"
v.yaml:7: view: column unit: position 1: no type that may stand there has an element "units", ` +
		`so it gives nothing: the nearest is "unit"`
	if err != nil || v.Flaws.Error() != want {
		t.Errorf("got %v, and the flaws:\n%v", err, v.Flaws)
	}
}
