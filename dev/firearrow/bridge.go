package firearrow

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// Deliver puts one of HAPI's messages on the queue that its Subscription names.
func (s *Server) Deliver(subscriptionID, endpoint string, envelope []byte) error {
	queue, ok := strings.CutPrefix(endpoint, "channel:fire-arrow-azure-queue:")
	s.mu.Lock()
	switches := s.switches
	down := s.shakingHands(subscriptionID)
	s.mu.Unlock()
	if !ok || down || s.Enqueue == nil || switches.DropDeliveries {
		return nil
	}
	if switches.RefuseDeliveries {
		return errors.New("the queues cannot be reached")
	}
	text := string(envelope)
	payload := gjson.GetBytes(envelope, "payload")
	switch switches.Message {
	case "resource":
		text = payload.Get("payload").Str
	case "event":
		text = eventGridEvent(payload)
	}
	if switches.Base64 {
		text = base64.StdEncoding.EncodeToString([]byte(text))
	}
	return s.Enqueue(queue, text)
}

func eventGridEvent(payload gjson.Result) string {
	const event = `{"id":"e","eventType":"Microsoft.HealthcareApis.FhirResource%s",` +
		`"data":{"resourceType":%q,"resourceFhirId":%q,"resourceVersionId":%d}}`
	kinds := map[string]string{"CREATE": "Created", "UPDATE": "Updated", "DELETE": "Deleted"}
	kind := kinds[payload.Get("operationType").Str]
	resourceType, id, _ := strings.Cut(payload.Get("payloadId").Str, "/")
	return fmt.Sprintf(event, kind, resourceType, id, payload.Get("payloadVersion").Int())
}
