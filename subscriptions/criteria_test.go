package subscriptions

import (
	"fmt"
	"strings"
	"testing"
)

func TestWidenAndNarrow(t *testing.T) {
	for _, c := range [][3]string{
		{"Task?status=ready", "Task?status=ready,draft", "widen"},
		{"Task?status=ready&code=a", "Task?status=ready", "widen"},
		{"Task?status=ready", "Task?status=ready&code=a", "narrow"},
		{"Task?code:not=a", "Task?code:not=a,b", "narrow"},
		{"Task?code=a", "Task?code=a&code=b", "narrow"},
		{"Task?code=a", "Task?code=b", "shift"},
		{`Task?code=a\,b`, "Task?code=a,b", "shift"},
		{"Task?code=a", "CarePlan?code=a", "replaced"},
	} {
		if _, effect := compareCriteria(c[0], c[1]); !strings.Contains(effect, c[2]) {
			t.Errorf("%s to %s: %q, want %s", c[0], c[1], effect, c[2])
		}
	}
}

func TestLint(t *testing.T) {
	for criteria, want := range map[string]string{
		"Task?": "",
		"Patient?_has:Observation:subject:code=1&general-practitioner:Practitioner.name:exact=van Dyk": "",
		"[Task, CarePlan]": "",
		"[*]":              "",
		"Task?_format=json&_include:iterate=Task:focus": "",
		"[Task,Tsak]":                            "not a FHIR R4 resource type",
		"[Task]?status=ready":                    "a list with no parameters",
		"http://example.org/SubscriptionTopic/1": "topic URL",
		"Task":                                   "form Type?name=value",
		"Tsak?status=ready":                      "not a FHIR R4 resource type",
		"Task?code=%zz":                          "not a valid query",
		"Task?status=":                           "empty value",
		"Task?status=ready,":                     "empty value",
		"Task?status:nto=x":                      `unknown modifier "nto"`,
		"Task?_tags=x":                           `unknown parameter "_tags"`,
		"Task?_tag:not=a,b":                      "with a comma",
		"Task?_tag=urn:a|":                       "without a code",
		"Task?status=a code=b":                   "space or line break",
		"Task?authored-on=ge2020-01-01T00:00:00+01:00":    "write + as %2B",
		"CarePlan?_tag:not=careplan-scheduling|scheduled": "shortened",
	} {
		if got := strings.Join(Lint(criteria), "; "); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", criteria, got, want)
		}
	}
}

// The differential test in dev/e2e holds the forms to HAPI. These are the typing mistakes, and the advice.
func TestFlaws(t *testing.T) {
	for criteria, want := range map[string]string{
		"Task?status=${STATUS}":                  "write status=VALUE",
		"Task?status=“ready”":                    "write status=ready",
		`Task?status="ready,draft"`:              "write status=ready,draft",
		"Task?status=ready?code=x":               "write status=ready&code=x",
		"Task?status=ready;code=x":               "write status=ready&code=x",
		"Task?modified=2026-12":                  "write modified=ge2026-12-01&modified=lt2027-01-01",
		"Task?modified=eq2026":                   "write modified=ge2026-01-01&modified=lt2027-01-01",
		"Task?added-by-the-server:missing=true":  "leave it out",
		"Task?modified=2026&_lastUpdated=gt2020": "",
		"Task?code=2026&identifier=a$b":          "",
		"Patient?family=O’Brien,'t Hart":         "",
		"Task?_source=https://h/a?b=c":           "",
	} {
		got := fmt.Sprint(Flaws(criteria))
		if !strings.Contains(got, want) || want == "" && got != "[]" {
			t.Errorf("%s: got %s, want %q", criteria, got, want)
		}
	}
}

func TestPlansAreRecognisedByTheirWholeID(t *testing.T) {
	for criteria, want := range map[string]string{
		"Task?status=ready&based-on=CarePlan/12":       "12",
		"Task?focus=CarePlan%2F123&status=ready":       "123",
		"Task?based-on=https://h/fhir/CarePlan/1":      "1",
		"Task?based-on=99":                             "99",
		"Task?_tag=urn:plan|12":                        "12",
		"Task?_tag=urn:plan|123&subject=Patient/12":    "",
		"Task?based-on=CarePlan/1,CarePlan/2&owner=12": "1 2",
		"Task?status=ready":                            "",
	} {
		c, _ := ParseCriteria(criteria)
		if got := strings.Join(c.Plans(func(id string) bool { return id == "12" || id == "ready" }), " "); got != want {
			t.Errorf("%s: got %q, want %q", criteria, got, want)
		}
	}
}

func FuzzCriteria(f *testing.F) {
	f.Add(`Task?status=ready,draft&_has:a:b:c=x\,y&based-on=CarePlan%2F1`)
	f.Fuzz(func(t *testing.T, text string) {
		Lint(text)
		Flaws(text)
		if c, err := ParseCriteria(text); err == nil {
			c.Plans(func(string) bool { return true })
			changed, _ := compareCriteria(text, c.Types[0]+"?"+c.Params.Encode())
			if c.Params != nil && len(changed) > 0 {
				t.Errorf("encoding changes the criteria: %v", changed)
			}
		}
	})
}
