package intake

import (
	"cmp"
	"encoding/base64"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/fhirpath"
	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/projection"
)

const (
	fhirEventPrefix = "Microsoft.HealthcareApis.FhirResource"
	validationEvent = "Microsoft.EventGrid.SubscriptionValidationEvent"
)

// newHint checks what a notification names. Its errors quote none of it.
func newHint(resourceType, id string, version gjson.Result) (projection.Hint, error) {
	if !fhirpath.IsResource(resourceType) || !fhir.ValidID(id) {
		return projection.Hint{}, errors.New("it names no valid resource type and id")
	}
	number, err := strconv.ParseInt(cmp.Or(version.String(), "0"), 10, 64)
	if err != nil || number < 0 {
		return projection.Hint{}, errors.New("its version is not a whole number")
	}
	return projection.Hint{Type: resourceType, ID: id, Version: number}, nil
}

func eventType(event gjson.Result) string {
	return cmp.Or(event.Get("eventType").Str, event.Get("type").Str)
}

// eventHint reads an Event Grid or CloudEvents event. One that is not about a FHIR resource gives a hint of no type.
func eventHint(event gjson.Result) (projection.Hint, error) {
	kind, isFHIR := strings.CutPrefix(eventType(event), fhirEventPrefix)
	switch {
	case kind == "":
		return projection.Hint{}, errors.New("it has no event type")
	case !isFHIR:
		return projection.Hint{}, nil
	}
	data := event.Get("data")
	resourceType := data.Get("resourceType").Str
	id := data.Get("resourceFhirId").Str
	hint, err := newHint(resourceType, id, data.Get("resourceVersionId"))
	if err != nil {
		return projection.Hint{}, err
	}
	hint.Deleted = kind == "Deleted"
	return hint, nil
}

func resourceHint(resource gjson.Result) (projection.Hint, error) {
	return newHint(resource.Get("resourceType").Str, resource.Get("id").Str, resource.Get("meta.versionId"))
}

// DecodeMessage reads a queue message: HAPI's envelope, a bare resource or an event, as text or as base64.
func DecodeMessage(text string) (projection.Hint, error) {
	var source io.Reader = strings.NewReader(text)
	if !strings.Contains(text, "{") {
		source = base64.NewDecoder(base64.StdEncoding, strings.NewReader(strings.TrimSpace(text)))
	}
	body, err := io.ReadAll(input.Text(source))
	if err != nil || !gjson.ValidBytes(body) {
		return projection.Hint{}, errors.New("it is not JSON, as text or as base64")
	}
	message := gjson.ParseBytes(body)
	if items := message.Array(); len(items) == 1 {
		message = items[0]
	}
	if inner := message.Get("payload"); inner.IsObject() && !message.Get("resourceType").Exists() {
		message = inner
	}
	switch {
	case message.Get("resourceType").Exists():
		return resourceHint(message)
	case !message.Get("operationType").Exists():
		return eventHint(message)
	}
	hint, err := envelopeHint(message)
	if err != nil {
		return projection.Hint{}, err
	}
	hint.Deleted = message.Get("operationType").Str == "DELETE"
	return hint, nil
}

// envelopeHint reads what HAPI's envelope names, or else the resource that it carries as a string.
func envelopeHint(envelope gjson.Result) (projection.Hint, error) {
	if named, ok := fhirpath.ParseReference([]byte(envelope.Get("payloadId").Str)); ok {
		return newHint(string(named.Type), string(named.ID), envelope.Get("payloadVersion"))
	}
	return resourceHint(gjson.Parse(envelope.Get("payload").String()))
}
