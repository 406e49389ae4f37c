package fhir

import (
	"strings"
	"testing"
)

func FuzzBundle(f *testing.F) {
	f.Add(
		`{"type":"history","entry":[{"request":{"method":"DELETE","url":"Task/1/_history/2"}},{"resource":{"resourceType":"Task","id":"2","meta":{"versionId":"1"}}}]}`,
	)
	f.Fuzz(func(t *testing.T, body string) {
		page, _ := parseBundle(reply{body: body}, Query{Type: "Task", History: true})
		for _, entry := range page.Entries {
			if entry.ID == "" || !strings.Contains(body, entry.JSON) {
				t.Errorf("an entry is not from the reply: %+v", entry)
			}
		}
	})
}
