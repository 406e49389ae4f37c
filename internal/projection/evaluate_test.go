package projection

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

func equal(t *testing.T, got, want any) {
	t.Helper()
	expect.Equal(t, got, want, cmp.AllowUnexported(Rows{}))
}

func compile(t *testing.T, definition string) *view.View {
	t.Helper()
	v, err := view.Compile("view", []byte(definition))
	if err != nil {
		t.Fatal(err)
	}
	return v
}

var noon = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

// notes has a row for each note.
const notes = `{name: notes, resource: Observation, select: [{forEach: note, column: [{name: text, path: text}]}]}`

func present(id, version, members string) fhir.Entry {
	json := `{"resourceType":"Observation","id":"` + id + `",` + members + `}`
	return fhir.Entry{ID: id, Version: version, Updated: noon, JSON: json}
}

func TestWhatIsRecordedOfAnEntry(t *testing.T) {
	const note = `"note":[{"text":"x"}]`
	row := Rows{[]byte(`{"resource_id":"a","text":"x"}`)}
	retracted := Record{ID: "a", Version: 2, Updated: noon, Retracted: true}
	for name, c := range map[string]struct {
		entry fhir.Entry
		want  Record
	}{
		"a resource": {present("a", "2", note), Record{ID: "a", Version: 2, Updated: noon, Rows: row}},
		"a 410": {
			fhir.Entry{ID: "a", State: fhir.Deleted, Version: "3", Updated: noon},
			Record{ID: "a", Version: 3, Updated: noon, Deleted: true},
		},
		"a 404": {
			fhir.Entry{ID: "a", State: fhir.Absent}, Record{ID: "a", Deleted: true, Unversioned: true},
		},
		"retracted by status": {present("a", "2", note+`,"status":"entered-in-error"`), retracted},
		"retracted by a coding": {
			present("a", "2", note+`,"verificationStatus":{"coding":[{"code":"x"},{"code":"entered-in-error"}]}`),
			retracted,
		},
		"Patients at any depth, and on other servers": {
			present("a", "2", `"subject":{"reference":"Patient/z"},"performer":[
				{"reference":"https://here.example/Patient/b"},{"reference":"Patient/z"},
				{"reference":"https://elsewhere.example/Patient/c"},{"reference":"Practitioner/d"}]`),
			Record{ID: "a", Version: 2, Updated: noon, Patients: []string{patientElsewhere, "b", "z"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			targets := []Target{{View: compile(t, notes)}}
			batches, err := evaluate(targets, []fhir.Entry{c.entry}, []string{"https://here.example"})
			if err != nil {
				t.Fatal(err)
			}
			equal(t, batches[0].Records, []Record{c.want})
		})
	}
}

func TestABatchHasTheHighestVersionOfEachIDInOrder(t *testing.T) {
	batches, err := evaluate([]Target{{View: compile(t, notes)}}, []fhir.Entry{
		present("c", "9", `"note":[{"text":"old"}]`),
		present("b", "1", `"note":[{"text":"1"},{"text":"2"}]`),
		present("c", "10", `"note":[{"text":"new"}]`),
		present("a", "1", `"status":"final"`),
		present("d", "1", `"status":"final"`),
	}, nil)
	equal(t, err, nil)
	const want = `[{"resource_id":"b","text":"1"},{"resource_id":"b","text":"2"},{"resource_id":"c","text":"new"}]`
	equal(t, string(batches[0].RowsJSON()), want)
	equal(t, string(Batch{}.RowsJSON()), "[]")
}

func TestAFailureStaysWithItsResourceAndItsView(t *testing.T) {
	single := compile(t, `{name: single, resource: Observation, select: [{column: [{name: text, path: note.text}]}]}`)
	batches, err := evaluate([]Target{{View: single}, {View: compile(t, notes)}}, []fhir.Entry{
		present("a", "1", `"note":[{"text":"1"},{"text":"2"}]`),
		present("b", "1", `"note":[{"text":"1"}]`),
		present("c", "1", `"note":`),
	}, nil)
	equal(t, err, nil)
	var failed []string
	for _, batch := range batches {
		for _, record := range batch.Records {
			equal(t, record.Rows.isEmpty(), record.Failure != "")
			if record.Failure != "" {
				failed = append(failed, batch.Target.View.Name+" "+record.ID)
			}
		}
	}
	equal(t, failed, []string{"single a", "single c", "notes c"})
}

func TestAServerWithoutIntegerVersionsOrTimesIsRefused(t *testing.T) {
	for _, entry := range []fhir.Entry{{ID: "a", Version: "W1x", Updated: noon}, {ID: "a", Version: "1"}} {
		_, err := latestVersions("Task", []fhir.Entry{entry})
		if err == nil || !strings.HasPrefix(err.Error(), "Task/a has no integer meta.versionId") {
			t.Errorf("%+v: %v", entry, err)
		}
	}
}
