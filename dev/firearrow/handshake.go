package firearrow

import (
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// handshake is the time for which a Subscription stays requested, although HAPI has activated it.
type handshake struct{ began, ends time.Time }

func (s *Server) shakingHands(id string) bool { return time.Now().Before(s.handshakes[id].ends) }

// asShaken shows a version that HAPI has activated as requested until the handshake ends, and as written then.
func (s *Server) asShaken(subscription string) string {
	id, written := gjson.Get(subscription, "id").Str, gjson.Get(subscription, "meta.lastUpdated").Time()
	h := s.handshakes[id]
	isItsActivation := written.After(h.began.Add(-time.Second)) && written.Before(h.ends)
	switch {
	case gjson.Get(subscription, "status").Str != "active":
	case s.shakingHands(id):
		subscription, _ = sjson.Set(subscription, "status", "requested")
	case isItsActivation:
		subscription, _ = sjson.Set(subscription, "meta.lastUpdated", h.ends.UTC().Format(time.RFC3339Nano))
	}
	return subscription
}
