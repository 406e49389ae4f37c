package firearrow

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

const (
	subscribe, renew = "subscribe-due-events", "renew-due-events"
	schedulingTag    = `{"resourceType":"Parameters","parameter":[{"name":"meta","valueMeta":` +
		`{"tag":[{"system":"https://firearrow.io/fhir/careplan-scheduling","code":"scheduled"}]}}]}`
	done = `{"resourceType":"Parameters"}`
)

func (s *Server) metadata(switches Switches) reply {
	rep := s.upstream(http.MethodGet, "metadata", "", nil)
	types := gjson.Get(rep.body, "rest.0.resource.#.type").Array()
	i := slices.IndexFunc(types, func(t gjson.Result) bool { return t.Str == "CarePlan" })
	for _, name := range []string{subscribe, renew} {
		operation := map[string]string{"name": name}
		if !switches.NoDefinitions {
			operation["definition"] = "https://firearrow.invalid/fhir/OperationDefinition/CarePlan-i-" + name
		}
		if i >= 0 {
			rep.body, _ = sjson.Set(rep.body, fmt.Sprintf("rest.0.resource.%d.operation.-1", i), operation)
		}
	}
	return rep
}

func definition(id string, switches Switches) reply {
	inputs := fmt.Sprintf(`{"name":%q,"use":"in","type":"instant"}`, cmp.Or(switches.EndName, "end"))
	if strings.HasSuffix(id, subscribe) {
		for _, name := range []string{"channelType", "endpoint", "payload"} {
			inputs += fmt.Sprintf(`,{"name":%q,"use":"in","type":"string"}`, name)
		}
	}
	return answer(http.StatusOK, `{"resourceType":"OperationDefinition","parameter":[`+inputs+`]}`)
}

// dueEvents ignores a parameter that it does not know, as HAPI does.
func (s *Server) dueEvents(plan, operation, body string, switches Switches) reply {
	parameter := func(name string) gjson.Result {
		return gjson.Get(body, fmt.Sprintf(`parameter.#(name==%q).value*`, name))
	}
	end := parameter(cmp.Or(switches.EndName, "end")).Time()
	if limit := s.Now().Add(switches.Clamp); switches.Clamp > 0 && end.After(limit) {
		end = limit
	}
	criteria := strings.Replace(cmp.Or(switches.Criteria, "Task?status=ready&based-on=CarePlan/%s"), "%s", plan, 1)
	existing, err := s.subscriptionsOf(plan, criteria)
	switch {
	case err != nil:
		return *err
	case operation == "$"+subscribe && (len(existing) == 0 || !switches.SubscribeOnce):
		return s.subscribe(plan, criteria, parameter("endpoint").Str, end)
	case len(existing) == 0 && switches.RenewMissing == "create":
		return s.subscribe(plan, criteria, "channel:fire-arrow-azure-queue:fhir-events", end)
	case len(existing) == 0 && switches.RenewMissing == "forbid":
		return refuse(http.StatusForbidden, "access denied")
	case len(existing) == 0 && switches.RenewMissing == "":
		return refuse(http.StatusNotFound, "the plan has no Subscription")
	}
	for _, subscription := range existing {
		if operation == "$"+renew && !end.IsZero() {
			subscription, _ = sjson.Set(subscription, "end", end.UTC().Format(time.RFC3339))
			target := "Subscription/" + gjson.Get(subscription, "id").Str
			if rep := s.upstream(http.MethodPut, target, subscription, nil); rep.status != http.StatusOK {
				return rep
			}
		}
	}
	return answer(http.StatusOK, done)
}

// subscriptionsOf returns a plan's Subscriptions that are not off.
func (s *Server) subscriptionsOf(plan, criteria string) (found []string, failure *reply) {
	s.mu.Lock()
	query := url.Values{"_id": {strings.Join(s.byPlan[plan], ",")}}
	s.mu.Unlock()
	if query.Get("_id") == "" {
		query = url.Values{"criteria": {criteria}}
	}
	rep := s.upstream(http.MethodGet, "Subscription?_count=200&_offset=0&"+query.Encode(), "", nil)
	if rep.status != http.StatusOK {
		return nil, &rep
	}
	for _, resource := range gjson.Get(rep.body, "entry.#.resource").Array() {
		if resource.Get("criteria").Str == criteria && resource.Get("status").Str != "off" {
			found = append(found, resource.Raw)
		}
	}
	return found, nil
}

// Remember tells the stand-in of a plan's Subscription that was loaded behind its back, which spares it a search.
func (s *Server) Remember(plan, subscriptionID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byPlan[plan] = append(s.byPlan[plan], subscriptionID)
}

func (s *Server) subscribe(plan, criteria, endpoint string, end time.Time) reply {
	if rep := s.upstream(http.MethodGet, "CarePlan/"+plan, "", nil); rep.status != http.StatusOK {
		return refuse(http.StatusForbidden, "access denied")
	}
	const subscription = `{"resourceType":"Subscription","status":"requested","reason":"Due events",` +
		`"criteria":%q,"end":%q,"channel":{"type":"message","endpoint":%q,"payload":"application/fhir+json"}}`
	end = cmp.Or(end, s.Now().Add(time.Hour))
	body := fmt.Sprintf(subscription, criteria, end.UTC().Format(time.RFC3339), cmp.Or(endpoint, "channel:default"))
	rep := s.upstream(http.MethodPost, "Subscription", body, nil)
	if rep.status != http.StatusCreated {
		return rep
	}
	s.Remember(plan, gjson.Get(rep.body, "id").Str)
	rep = s.upstream(http.MethodPost, "CarePlan/"+plan+"/$meta-add", schedulingTag, nil)
	if rep.status != http.StatusOK {
		return rep
	}
	return answer(http.StatusOK, done)
}

// Expire ends the Subscriptions whose end has passed, which HAPI itself does not.
func (s *Server) Expire() {
	var expired []string
	for offset, more := 0, true; more; offset += 200 {
		query := fmt.Sprintf("Subscription?status=active&_count=200&_sort=_id&_offset=%d", offset)
		page := gjson.Get(s.upstream(http.MethodGet, query, "", nil).body, "entry.#.resource").Array()
		for _, resource := range page {
			if end := resource.Get("end"); end.Exists() && !end.Time().After(s.Now()) {
				expired = append(expired, resource.Raw)
			}
		}
		more = len(page) > 0
	}
	for _, subscription := range expired {
		target := "Subscription/" + gjson.Get(subscription, "id").Str
		if !s.settings().ExpiryDeletes {
			off, _ := sjson.Set(subscription, "status", "off")
			s.upstream(http.MethodPut, target, off, nil)
			continue
		}
		if rep := s.upstream(http.MethodDelete, target, "", nil); RacedOutbox(rep.body) {
			s.upstream(http.MethodDelete, target, "", nil)
		}
	}
}

// RacedOutbox reports whether HAPI refused a delete because of a race of its own. It queues a delete's notification by
// updating the last write's row in its outbox, if that is still there, and fails when its poller takes the row at that
// moment. The row is then gone, so a second try cannot meet it.
func RacedOutbox(reply string) bool { return strings.Contains(reply, "HAPI-0826") }
