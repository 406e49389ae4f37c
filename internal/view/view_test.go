package view

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

const patient = `{"resourceType":"Patient","id":"p","active":true,"birthDate":"1970-02-30",
 "name":[{"family":"A","given":["x","y"]},{"family":"B\u0000"}],"telecom":[{"value":"1","rank":2}],
 "extension":[{"url":"a","extension":[{"url":"b","extension":[{"url":"c"}]}]},{"url":"d"}]}`

func run(v *View, resource string) (string, error) {
	var e Evaluator
	node, err := e.Parse(resource)
	if err != nil {
		return "", err
	}
	rows, err := e.Rows(v, node)
	var texts []string
	for _, row := range rows {
		texts = append(texts, string(row.AppendJSON(nil)))
	}
	return strings.Join(texts, ","), err
}

func compile(selects string) (*View, error) {
	return Compile("v.yaml", []byte("name: v\nresource: Patient\nselect: "+selects))
}

func mustCompile(t *testing.T, selects string) *View {
	t.Helper()
	v, err := compile(selects)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

const idColumn = "[{column: [{name: id, path: id}]}]"

func TestWhereDecidesWhetherThereAreRows(t *testing.T) {
	for path, want := range map[string]string{
		"active":              `{"id":"p"}`,
		"active.not()":        "",
		"deceased":            "",
		"true | false":        "where: the path does not give one boolean",
		"iif(active, 1, 'a')": "where: the path does not give one boolean",
		"name.family > 'A'":   "where: > needs a single value, but found several",
	} {
		got, err := run(mustCompile(t, fmt.Sprintf("%s\nwhere: [{path: %q}]", idColumn, path)), patient)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}

func TestMistakesOutsideSelect(t *testing.T) {
	const valid = "resource: Patient\nselect: " + idColumn + "\n"
	for _, c := range []struct{ text, want string }{
		{"", "v: the file must hold one ViewDefinition, but holds 0 documents"},
		{valid + "---\n" + valid, "v: the file must hold one ViewDefinition, but holds 2 documents"},
		{valid + "resourceType: Patient", `v:3: view: resourceType is "Patient", not ViewDefinition`},
		{valid + "name: 1a", "v:3: view 1a: a name is a letter followed by letters, digits and underscores"},
		{
			valid + "name: blood-pressure",
			"v:3: view blood-pressure: a name is a letter followed by letters, digits and underscores: " +
				"write blood_pressure",
		},
		{
			"resource: carePlan\nselect: " + idColumn,
			"v:1: view: the case of a resource type counts: write CarePlan, not carePlan",
		},
		{valid + "forEach: name", "v:3: view: forEach belongs inside an item of select"},
		{valid + "constant: [{name: c}]", "v:3: view: constant c needs exactly one value, such as valueString"},
		{valid + "constant: [{valueCode: x}]", `v:3: view: constant "": each constant needs a name of its own`},
		{
			"select: " + idColumn,
			`v:1: view: resource must be a FHIR R4 resource type, such as Observation, not ""`,
		},
	} {
		if _, err := Compile("v", []byte(c.text)); err == nil || err.Error() != c.want {
			t.Errorf("%s\n got %v\nwant %s", c.text, err, c.want)
		}
	}
}

func TestMistakesComeInOneOrder(t *testing.T) {
	const want = `v.yaml:5: view v: unknown key "Where": did you mean "where"?
v.yaml:4: view v: repeat belongs inside an item of select
v.yaml:6: view v: constant c: valueDate is not a valid primitive value
v.yaml:6: view v: constant c: valueTime is not a valid primitive value
v.yaml:6: view v: constant c needs exactly one value, such as valueString`
	for range 50 {
		_, err := compile(idColumn + "\nrepeat: a\nWhere: a\nconstant: [{name: c, valueTime: x, valueDate: x}]")
		if err == nil || err.Error() != want {
			t.Fatalf("got %v", err)
		}
	}
}

func TestARowWithItsID(t *testing.T) {
	var e Evaluator
	resource, err := e.Parse(patient)
	if err != nil {
		t.Fatal(err)
	}
	rows, err := e.Rows(mustCompile(t, idColumn), resource)
	if err != nil {
		t.Fatal(err)
	}
	if got := string(rows[0].AppendJSONWithID([]byte("["), `a"b`)); got != `[{"resource_id":"a\"b","id":"p"}` {
		t.Errorf("got %s", got)
	}
	if got, want := rows[0].Size(), len(`{"resource_id":"","id":"p"}`); got != want {
		t.Errorf("the size is %d, want %d", got, want)
	}
}

func TestRows(t *testing.T) {
	for _, c := range []struct{ selects, want string }{
		{
			`[{column: [{name: id, path: getResourceKey()}]},
			  {forEach: name.given, column: [{name: g, path: $this}, {name: i, path: "%rowIndex"}]}]`,
			`{"id":"p","g":"x","i":0},{"id":"p","g":"y","i":1}`,
		},
		{
			`[{forEachOrNull: address, column: [{name: c, path: "'here'"}, {name: i, path: "%rowIndex"}],
			  select: [{forEach: line, column: [{name: l, path: $this}]}]}]`,
			`{"c":null,"i":0,"l":null}`,
		},
		{`[{column: [{name: id, path: id}]}, {forEach: address, column: [{name: c, path: city}]}]`, ``},
		{`[{repeat: [extension], column: [{name: u, path: url}]}]`, `{"u":"a"},{"u":"b"},{"u":"c"},{"u":"d"}`},
		{
			`[{unionAll: [{forEach: telecom, column: [{name: v, path: rank}]}, {column: [{name: v, path: "1.50"}]}]}]`,
			`{"v":2},{"v":1.50}`,
		},
		{
			`[{column: [{name: g, path: name.given, collection: true},
			  {name: c, path: address.city, collection: true}]}]`,
			`{"g":["x","y"],"c":[]}`,
		},
		{`[{column: [{name: t, path: telecom}]}]`, `{"t":{"value":"1","rank":2}}`},
		{
			`[{column: [{name: f, path: name.family}]}]`,
			`column f: the path gives 2 values: add first(), or set collection to true`,
		},
		{`[{column: [{name: b, path: birthDate}]}]`, `column b: the value is not a valid date`},
		{`[{column: [{name: f, path: name.last().family}]}]`, `column f: the value holds a NUL character`},
		{
			`[{column: [{name: f, path: name.first().family, type: integer}]}]`,
			`column f: the value is not a valid integer`,
		},
		{`[{repeat: [$this], column: [{name: id, path: id}]}]`, `repeat: the paths never come to an end`},
	} {
		v, err := compile(c.selects)
		if err != nil {
			t.Fatal(err)
		}
		// What is stored must compile to the same view, for a replica that has only that.
		stored, err := Compile("stored", v.Definition)
		if err != nil || stored.Hash() != v.Hash() {
			t.Fatalf("%s does not compile to itself: %v", v.Definition, err)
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

func TestAnEmptyRepeatChangesNothing(t *testing.T) {
	v := mustCompile(t, "[{forEach: extension, repeat: [], column: [{name: u, path: url}]}]")
	if got, err := run(v, patient); err != nil || got != `{"u":"a"},{"u":"d"}` {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestColumnTypes(t *testing.T) {
	v, err := compile(`
- column:
  - {name: a, path: active}
  - {name: b, path: birthDate}
  - {name: c, path: meta.lastUpdated}
  - {name: d, path: telecom.rank, collection: true}
  - {name: e, path: name.exists()}
  - {name: f, path: "extension('u').valueQuantity.value"}
  - {name: g, path: name.first()}
  - {name: h, path: unheardOf}
  - {name: i, path: birthDate, tag: [{name: note, value: int}, {name: ansi/type, value: DATE}]}
  - {name: j, path: id, type: "http://hl7.org/fhir/StructureDefinition/integer64"}
  unionAll:
  - column: [{name: k, path: "1"}, {name: l, path: "1", collection: true}]
  - column: [{name: k, path: "1.5"}, {name: l, path: active, collection: true}]`)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, c := range v.Columns {
		got = append(got, c.SQLType.String())
	}
	want := []string{
		"boolean", "text", "timestamp with time zone", "integer[]", "boolean", "numeric", "jsonb", "text", "date",
		"bigint", "numeric", "text[]",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestRefusalsNameThePlace(t *testing.T) {
	for _, c := range []struct{ selects, want string }{
		{
			"\n- column:\n  - name: a\n    path: link.other.resolve()",
			"v.yaml:6: view v: column a: position 12: the function resolve() is not supported",
		},
		{`[{column: [{name: a, path: id}, {name: a, path: id}]}]`, "column a is defined twice"},
		{`[{column: [{name: "a b", path: id}]}]`, "a name is a letter"},
		{`[{column: [{name: a}]}]`, "column a needs a path"},
		{`[{foreach: name, column: [{name: a, path: id}]}]`, `unknown key "foreach"`},
		{`[{forEach: name, repeat: [name], column: [{name: a, path: id}]}]`, "only one of forEach"},
		{`[{unionAll: [{column: [{name: a, path: id}]}, {column: [{name: b, path: id}]}]}]`, "the same columns"},
		{
			`[{column: [{name: a, path: id, tag: [{name: ansi/type, value: "text); DROP TABLE x; --"}]}]}]`,
			"is not supported",
		},
		{"[{column: [{name: a, path: id}]}]\nwhere: [{path: name.family}]", "not a boolean"},
		{"[{column: [{name: a, path: id}]}]\nWhere: [{path: active}]", `did you mean "where"`},
		{
			"[{column: [{name: a, path: id}]}]\nconstant: [{name: c, valueDate: 1/2/24}]",
			"valueDate is not a valid primitive value",
		},
		{`[{column: [{name: a, path: id, type: Strng}]}]`, `column a: "Strng" is not a FHIR R4 type`},
		{`[{forEach: 1, column: [{name: a, path: id}]}]`, "forEach needs a path, written as a string"},
		{`[]`, "from 1 to 1000 columns"},
	} {
		if _, err := compile(c.selects); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %s", c.selects, err, c.want)
		}
	}
}

func TestOnlyWhatShapesRowsChangesTheHash(t *testing.T) {
	hash := func(text string) string {
		v, err := Compile("v", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return v.Hash()
	}
	plain := hash("{name: v, resource: Patient, select: [{column: [{name: a, path: id}]}]}")
	dressed := `{
	"resourceType": "https:\/\/sql-on-fhir.org/ig/StructureDefinition/ViewDefinition",
	"title": "\ud83d\ude00", "status": "draft",
	"resource":"Patient","name":"v","select":[{"column":[{"path":"id","name":"a","description":"d"}]}]}`
	if hash(dressed) != plain ||
		hash("{name: v, resource: Patient, select: [{column: [{name: a, path: gender}]}]}") == plain {
		t.Error("the hash must follow the rows, and nothing else")
	}
}

func TestRowsAreTheProductOfSiblings(t *testing.T) {
	v := mustCompile(t, `
- {forEach: name, column: [{name: f, path: family}]}
- {forEachOrNull: telecom, column: [{name: t, path: value}]}`)
	text := rapid.StringMatching(`[^\x00]{0,6}`)
	rapid.Check(t, func(t *rapid.T) {
		families := rapid.SliceOfN(text, 0, 5).Draw(t, "families")
		phones := rapid.SliceOfN(text, 0, 5).Draw(t, "phones")
		want := []map[string]any{}
		var names, telecoms []map[string]string
		for _, phone := range phones {
			telecoms = append(telecoms, map[string]string{"value": phone})
		}
		for _, family := range families {
			names = append(names, map[string]string{"family": family})
			if len(phones) == 0 {
				want = append(want, map[string]any{"f": family, "t": nil})
			}
			for _, phone := range phones {
				want = append(want, map[string]any{"f": family, "t": phone})
			}
		}
		encoded, _ := json.Marshal(map[string]any{"resourceType": "Patient", "name": names, "telecom": telecoms})
		rows, err := run(v, string(encoded))
		var got []map[string]any
		errJSON := json.Unmarshal([]byte("["+rows+"]"), &got)
		if err != nil || errJSON != nil || !cmp.Equal(got, want) {
			t.Fatalf("got %s, %v; want %v", rows, err, want)
		}
	})
}

func TestLimitsOfOneResource(t *testing.T) {
	v := mustCompile(t, `
- {forEach: name, column: [{name: a, path: use}]}
- {forEach: name, column: [{name: b, path: use}]}
- {forEach: name, column: [{name: c, path: use}]}`)
	for resource, want := range map[string]string{
		fmt.Sprintf(`{"resourceType":"Patient","name":[%s{}]}`, strings.Repeat("{},", 5000)): "limit of 100000 rows",
		`{"name":[` + strings.Repeat("0,", 600_000) + "0]}":                                  "limit of 500000 values",
		`{"name":` + strings.Repeat("[", 100_000):                                            "nested at most 300",
	} {
		if _, err := run(v, resource); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzView(f *testing.F) {
	const seed = `{resource: Patient, constant: [{name: c, valueInteger: 1}],
	  select: [{repeat: [extension], column: [{name: u, path: url}],
	    unionAll: [{forEachOrNull: "name[%c]", column: [{name: a, path: $this}]}]}]}`
	f.Add(seed, patient)
	f.Fuzz(func(t *testing.T, definition, resource string) {
		if v, err := Compile("v", []byte(definition)); err == nil {
			if rows, err := run(v, resource); err == nil && !json.Valid([]byte("["+rows+"]")) {
				t.Errorf("the rows are not JSON: %s", rows)
			}
		}
	})
}
