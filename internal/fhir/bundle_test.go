package fhir

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

const (
	task = `{"resourceType":"Task","id":"t","meta":{"versionId":"1","lastUpdated":"2027-01-02T03:04:05Z"}}`
	put  = `{"request":{"method":"PUT"},"resource":` + task + `}`
)

var taskHistory = Query{Type: "Task", History: true}

func history(entries string) reply {
	return reply{body: `{"type":"history","entry":[` + entries + `]}`}
}

func deleteOf(url, more string) string {
	return `{"request":{"method":"DELETE","url":"` + url + `"}` + more + `}`
}

func outcomeOf(severity string) string {
	issue := `{"severity":"` + severity + `","code":"too-costly","diagnostics":"a name"}`
	return `{"resource":{"resourceType":"OperationOutcome","issue":[` + issue + `]}}`
}

func TestEachFormOfHistoryEntry(t *testing.T) {
	for entry, want := range map[string]Entry{
		put:                                  {State: Present, Version: "1", JSON: task},
		outcomeOf("information") + "," + put: {State: Present, Version: "1", JSON: task},
		`{"resource":` + task + `}`:          {State: Unclear, Version: "1"},
		deleteOf("Task/t/_history/2", ""):    {State: Deleted, Version: "2"},
		deleteOf("Task/t", `,"response":{"etag":"W/\"3\""}`): {State: Deleted, Version: "3"},
		deleteOf("Task/t", `,"resource":`+task):              {State: Deleted, Version: "1"},
	} {
		page, err := parseBundle(history(entry), taskHistory)
		if err != nil || len(page.Entries) != 1 {
			t.Fatalf("%s: %+v, %v", entry, page, err)
		}
		want.ID = "t"
		want.Updated = time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)
		if want.State == Deleted {
			want.Updated = page.Clock
		}
		if page.Entries[0] != want {
			t.Errorf("%s: %+v", entry, page.Entries[0])
		}
	}
}

func TestAnOddEntryFailsItsPage(t *testing.T) {
	for entry, want := range map[string]string{
		deleteOf("Task/t", ""):             "a delete in the history has no valid id or version",
		deleteOf("Task/../_history/1", ""): "a delete in the history has no valid id or version",
		outcomeOf("warning"):               "the server warns that the result may not be whole: [too-costly]",
		`{}`:                               "the reply holds something that is not a Task with an id",
	} {
		if _, err := parseBundle(history(put+","+entry), taskHistory); fmt.Sprint(err) != want {
			t.Errorf("%s: %v", entry, err)
		}
	}
}

func TestTheBundlesOwnTimeBeatsTheDateHeader(t *testing.T) {
	header := http.Header{"Date": {"Sat, 02 Jan 2027 03:04:05 GMT"}}
	for meta, want := range map[string]string{
		`{}`: "2027-01-02T03:04:05.000Z",
		`{"lastUpdated":"2027-01-02T04:04:04.250+01:00"}`: "2027-01-02T03:04:04.250Z",
	} {
		page, err := parseBundle(reply{header: header, body: `{"type":"history","meta":` + meta + `}`}, taskHistory)
		if err != nil || Instant(page.Clock) != want {
			t.Errorf("%s: %v, %v", meta, page.Clock, err)
		}
	}
}

// FuzzBundle puts any entry between two good ones. Either the page fails, or nothing is lost from it or made up.
func FuzzBundle(f *testing.F) {
	for _, entry := range []string{put, deleteOf("Task/1/_history/2", ""), outcomeOf("information"), `{}`, `[1]`} {
		f.Add(entry)
	}
	f.Fuzz(func(t *testing.T, entry string) {
		if !gjson.Valid(entry) {
			t.Skip("the client lets only whole JSON through")
		}
		page, err := parseBundle(history(put+","+entry+","+put), taskHistory)
		_, errByItself := parseBundle(history(entry), taskHistory)
		if (err == nil) != (errByItself == nil) || entry == put && err != nil {
			t.Fatalf("among others it gives %v, and by itself %v", err, errByItself)
		}
		if err != nil {
			return
		}
		mayBeSkipped := strings.Contains(entry, "OperationOutcome") || strings.Contains(entry, `\u`)
		n := len(page.Entries)
		if n != 3 && (n != 2 || !mayBeSkipped) {
			t.Fatalf("%d entries came of three", n)
		}
		if page.Entries[0].JSON != task || page.Entries[n-1].JSON != task {
			t.Errorf("a good entry is spoiled: %+v", page.Entries)
		}
		middle := page.Entries[1]
		isWhole := middle.ID != "" && (middle.State == Present) == gjson.Valid(middle.JSON)
		if n == 3 && (!isWhole || !strings.Contains(entry, middle.JSON)) {
			t.Errorf("an entry is not from the reply: %+v", middle)
		}
	})
}
