package intake

import (
	"encoding/base64"
	"strconv"
	"testing"

	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/projection"
)

const envelope = `{"headers":{},"payload":` +
	`{"operationType":"DELETE","payloadId":"Observation/a","payloadVersion":"2","payload":"{}"}}`

func TestEveryFormOfMessage(t *testing.T) {
	update := projection.Hint{Type: "Observation", ID: "a", Version: 2}
	deleted := update
	deleted.Deleted = true
	const (
		resource   = `{"resourceType":"Observation","id":"a","meta":{"versionId":"2"}}`
		cloudEvent = `{"specversion":"1.0","type":"Microsoft.HealthcareApis.FhirResourceUpdated",` +
			`"data":{"resourceType":"Observation","resourceFhirId":"a","resourceVersionId":"2"}}`
	)
	carrying := `{"payload":{"operationType":"UPDATE","payload":` + strconv.Quote(resource) + `}}`
	for text, want := range map[string]projection.Hint{
		envelope:                                 deleted,
		carrying:                                 update,
		cloudEvent:                               update,
		"\ufeff" + resource + "\r\n":             update,
		rig.Event("Updated", "a", 2):             update,
		"[" + rig.Event("Deleted", "a", 2) + "]": deleted,
		`{"eventType":"Microsoft.Storage.BlobCreated"}`: {},
	} {
		for _, form := range []string{text, base64.StdEncoding.EncodeToString([]byte(text))} {
			if got, err := DecodeMessage(form); err != nil || got != want {
				t.Errorf("%s: %+v, %v", form, got, err)
			}
		}
	}
	for _, text := range []string{
		"", "hello", "{", "{}", "[]", `{"operationType":"DELETE"}`,
		rig.Event("Deleted", "../Patient/1", 2),
		rig.Edit(rig.Event("Updated", "a", 2), "data.resourceVersionId", "two"),
	} {
		if got, err := DecodeMessage(text); err == nil || got != (projection.Hint{}) {
			t.Errorf("%s read as %+v", text, got)
		}
	}
}

func FuzzDecodeMessage(f *testing.F) {
	f.Add(envelope)
	f.Add(base64.StdEncoding.EncodeToString([]byte(rig.Event("Created", "a", 1))))
	f.Fuzz(func(t *testing.T, text string) {
		hint, err := DecodeMessage(text)
		namesOne := err == nil && fhir.ValidID(hint.ID) && hint.Version >= 0
		if !namesOne && hint != (projection.Hint{}) {
			t.Errorf("%+v", hint)
		}
	})
}
