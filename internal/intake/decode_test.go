package intake

import (
	"encoding/base64"
	"testing"

	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/projection"
)

const envelope = `{"headers":{},"payload":{"operationType":"DELETE","payloadId":"Observation/a","payloadVersion":"2","payload":"{}"}}`

func TestEveryFormOfMessage(t *testing.T) {
	update := projection.Hint{Type: "Observation", ID: "a", Version: 2}
	deleted := update
	deleted.Deleted = true
	for text, want := range map[string]projection.Hint{
		envelope: deleted,
		`{"payload":{"operationType":"UPDATE","payload":"{\"resourceType\":\"Observation\",\"id\":\"a\",\"meta\":{\"versionId\":\"2\"}}"}}`: update,
		"\ufeff" + `{"resourceType":"Observation","id":"a","meta":{"versionId":"2"}}` + "\r\n":                                              update,
		rig.Event("Updated", "a", 2):             update,
		"[" + rig.Event("Deleted", "a", 2) + "]": deleted,
		`{"specversion":"1.0","type":"Microsoft.HealthcareApis.FhirResourceUpdated","data":{"resourceType":"Observation","resourceFhirId":"a","resourceVersionId":"2"}}`: update,
		`{"eventType":"Microsoft.Storage.BlobCreated"}`: {},
	} {
		for _, form := range []string{text, base64.StdEncoding.EncodeToString([]byte(text))} {
			if got, err := DecodeMessage(form); err != nil || got != want {
				t.Errorf("%s: %+v, %v", form, got, err)
			}
		}
	}
	for _, text := range []string{"", "hello", "{", "{}", "[]", rig.Event("Updated", "../Patient/1", 2), rig.Edit(rig.Event("Updated", "a", 2), "data.resourceVersionId", "two")} {
		if got, err := DecodeMessage(text); err == nil {
			t.Errorf("%s read as %+v", text, got)
		}
	}
}

func FuzzDecodeMessage(f *testing.F) {
	f.Add(envelope)
	f.Add(base64.StdEncoding.EncodeToString([]byte(rig.Event("Created", "a", 1))))
	f.Fuzz(func(t *testing.T, text string) {
		if hint, err := DecodeMessage(
			text,
		); err == nil && hint != (projection.Hint{}) &&
			(!fhir.ValidID(hint.ID) || hint.Version < 0) {
			t.Errorf("%+v", hint)
		}
	})
}
