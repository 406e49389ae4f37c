package firearrow

import (
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// Deliver puts one of HAPI's messages on the queue that its Subscription names.
func (s *Server) Deliver(subscriptionID, endpoint string, envelope []byte) error {
	queue, ok := strings.CutPrefix(endpoint, "channel:fire-arrow-azure-queue:")
	s.mu.Lock()
	switches, down := s.switches, s.shakingHands(subscriptionID)
	s.mu.Unlock()
	if !ok || down || s.Enqueue == nil {
		return nil
	}
	text, payload := string(envelope), gjson.GetBytes(envelope, "payload")
	switch switches.Message {
	case "resource":
		text = payload.Get("payload").Str
	case "event":
		resourceType, id, _ := strings.Cut(payload.Get("payloadId").Str, "/")
		kind := map[string]string{"CREATE": "Created", "UPDATE": "Updated", "DELETE": "Deleted"}[payload.Get("operationType").Str]
		text = fmt.Sprintf(
			`{"id":"e","eventType":"Microsoft.HealthcareApis.FhirResource%s","data":{"resourceType":%q,"resourceFhirId":%q,"resourceVersionId":%d}}`,
			kind,
			resourceType,
			id,
			payload.Get("payloadVersion").Int(),
		)
	}
	if switches.Base64 {
		text = base64.StdEncoding.EncodeToString([]byte(text))
	}
	return s.Enqueue(queue, text)
}
