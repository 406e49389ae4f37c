package memfhir

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

func criteriaOf(subscription string) (resourceType string, params url.Values) {
	resourceType, query, _ := strings.Cut(gjson.Get(subscription, "criteria").Str, "?")
	params, _ = url.ParseQuery(query)
	return resourceType, params
}

// refuseCriteria is laxer than a search: it lets chains through.
func refuseCriteria(subscription string) (reply, bool) {
	_, params := criteriaOf(subscription)
	status := gjson.Get(subscription, "status").Str
	unknown := unknownParameter(params)
	refused := unknown != "" && !strings.Contains(unknown, ".") && status != "off" && status != "error"
	return outcome(http.StatusUnprocessableEntity, "processing", "invalid criteria in %s", subscription), refused
}

// changed activates a Subscription, or notifies those that a resource matches.
func (s *Server) changed(resourceType string, v, previous *version) {
	if resourceType == "Subscription" {
		channel := gjson.Get(v.json, "channel.type").Str
		if gjson.Get(v.json, "status").Str == "requested" && (channel == "message" || channel == "rest-hook") {
			// It writes back the Subscription as it was when requested, whatever has happened to it since.
			active, _ := sjson.Set(v.json, "status", "active")
			s.After(s.Activation, func() { s.Load(resourceType, v.id, active, s.Now()) })
		}
		return
	}
	operation := "UPDATE"
	if previous == nil {
		operation = "CREATE"
	} else if v.json == "" {
		operation = "DELETE"
		v = previous
	}
	if s.Deliver != nil {
		for _, subscription := range s.table("Subscription").current {
			s.notify(subscription, operation, resourceType, v)
		}
	}
}

func (s *Server) notify(subscription *version, operation, resourceType string, v *version) {
	wanted, params := criteriaOf(subscription.json)
	channel := gjson.Get(subscription.json, "channel")
	if s.Deliver == nil || wanted != resourceType {
		return
	}
	delivers := gjson.Get(subscription.json, "status").Str == "active" && channel.Get("type").Str == "message"
	wantsOperation := operation != "DELETE" || channel.Get("extension.0.valueBoolean").Bool()
	if !delivers || !wantsOperation || !matches(v.json, params) {
		return
	}
	envelope, _ := json.Marshal(map[string]any{"headers": map[string]any{}, "payload": map[string]string{
		"operationType":  operation,
		"payloadId":      resourceType + "/" + v.id,
		"payloadVersion": strconv.Itoa(v.number),
		"payload":        v.json,
	}})
	go s.Deliver(subscription.id, channel.Get("endpoint").Str, envelope)
}
