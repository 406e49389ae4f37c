package postgres_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/fhiroperator/fhir-operator/dev/pgbed"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

// Whatever a view lets through, PostgreSQL takes, so operator view fails all that the table would. For the types
// that are not dates or times, it also fails nothing else.
func TestAViewAndPostgreSQLAgreeOnWhatFits(t *testing.T) {
	b := pgbed.New(t)
	conn := connect(b)
	exact := []string{
		"BOOLEAN", "SMALLINT", "INT", "BIGINT", "NUMERIC", "DEC(3,1)", "DEC(2,3)", "FLOAT(10)", "FLOAT", "CHAR(3)",
		"VARCHAR(2)", "TEXT", "JSONB",
	}
	temporal := []string{"DATE", "TIME(3)", "TIMESTAMP WITHOUT TIME ZONE", "TIMESTAMP(3) WITH TIME ZONE"}
	quoted := func(text string) string {
		encoded, _ := json.Marshal(text)
		return string(encoded)
	}
	const number = `-?(0|[1-9]\d{0,2}|3276[78]|214748364[78])(\.\d{1,3})?(e-?[1-9]\d{0,2})?`
	const clock = `23(:59(:[56]0(\.\d{1,12})?)?)?`
	const moment = clock + `|(0001|1960|2024|9999)(-0[123](-(01|29|31)(T` + clock + `(Z|[+-]1[46]:00)?)?)?)?`
	values := rapid.OneOf(
		rapid.StringMatching(number),
		rapid.Map(
			rapid.StringMatching(` ?\+?`+number+` ?|[.]5|5[.]|[TtFfYyNn]|o|on|off?|tru|é{1,4} *|`+moment),
			quoted,
		),
		rapid.SampledFrom(
			[]string{"true", `{"a":"\u0000"}`, `{"a":"\\u0000"}`, `{"a":"\ud83d"}`, `{"a":"\ud83d\ude00"}`},
		),
	)
	rapid.Check(t, func(t *rapid.T) {
		value := values.Draw(t, "value")
		for i, hint := range append(temporal, exact...) {
			const definition = `{resource: Basic,
				select: [{column: [{name: c, path: x, tag: [{name: ansi/type, value: %q}]}]}]}`
			v, err := view.Compile("v", fmt.Appendf(nil, definition, hint))
			if err != nil {
				t.Fatal(err)
			}
			row := `{"c":` + value + `}`
			var errView error
			for rows, err := range view.NewStream(v, "").Rows([]byte(`{"resourceType":"Basic","x":` + value + `}`)) {
				errView = err
				if err == nil {
					row = string(rows[0].AppendJSON(nil))
				}
			}
			sqlType := v.Columns[0].SQLType.String()
			_, errTable := conn.Exec(b.Context(), `SELECT * FROM json_to_record($1) r (c `+sqlType+`)`, row)
			mayBeStricter := i < len(temporal)
			if errView == nil && errTable != nil || errView != nil && errTable == nil && !mayBeStricter {
				t.Fatalf("%s as %s: the view says %v, and PostgreSQL %v", value, sqlType, errView, errTable)
			}
		}
	})
}

func TestPartialDatesAreStoredAlikeWhateverTheSessionsZone(t *testing.T) {
	b := pgbed.New(t)
	b.SQL(`ALTER DATABASE ` + b.DatabaseName() + ` SET timezone = 'Asia/Tokyo'`)
	b.Declare(`{name: people, resource: Patient, select: [{column: [
		{name: born, path: birthDate, tag: [{name: ansi/type, value: DATE}]},
		{name: utc, path: birthDate, tag: [{name: ansi/type, value: TIMESTAMP(3) WITH TIME ZONE}]},
		{name: berlin, path: birthDate,
			tag: [{name: ansi/type, value: TIMESTAMPTZ}, {name: operator/timezone, value: Europe/Berlin}]},
		{name: code, path: gender, tag: [{name: ansi/type, value: CHAR(4)}]}]}]}`)
	b.FHIR.Put(`{"resourceType":"Patient","id":"p","birthDate":"1960","gender":"male"}`)
	b.FHIR.Put(`{"resourceType":"Patient","id":"q","gender":"other"}`)
	detail := b.Sweep(report.Unevaluable).Problems[0].Detail
	b.Contains(detail, "Patient/q: column code: the value does not fit the type character(4)")
	b.Equal(
		b.SQL(`SET timezone = UTC; TABLE people`),
		"p|1960-01-01|1960-01-01 00:00:00+00|1959-12-31 23:00:00+00|male",
	)
	b.Equal(len(diff(b).Changes), 0) // So each type is spelt as PostgreSQL spells it.
}

func TestTheExamplesDatesCanBeAskedByRangeAndIndex(t *testing.T) {
	b := pgbed.New(t)
	b.Declare(rig.ProjectFile(t, "manifests/examples/tasks.yaml"))
	for id, start := range map[string]string{"past": "2020-03", "future": "2999-01-01T08:00:00+01:00"} {
		b.FHIR.Put(rig.Edit(rig.DueTask(id, "plan", "p"), "executionPeriod.start", start))
	}
	b.Sweep()
	b.Index()
	const due = `SELECT resource_id FROM tasks WHERE due >= now()`
	b.Equal(b.SQL(due), "future")
	b.Contains(b.SQL(`SET enable_seqscan = off; EXPLAIN `+due), "Index Cond: (due >= now())")
}
