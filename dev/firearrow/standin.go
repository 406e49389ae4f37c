// Package firearrow is a stand-in for Fire Arrow: a proxy in front of a HAPI server that adds only what Fire Arrow
// adds. Each thing that is not known about the real one is a switch. It also injects faults.
package firearrow

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// Switches are Fire Arrow's unknowns. The zero value is what the operator assumes by default.
type Switches struct {
	// EndName replaces end as the name of both operations' parameter.
	EndName string
	// NoDefinitions withholds the OperationDefinitions, and NoOperations the operations themselves.
	NoDefinitions, NoOperations bool
	// Criteria is the per-plan criteria, with %s for the plan's id.
	Criteria string
	// SubscribeOnce makes a second subscribe change nothing.
	SubscribeOnce bool
	// Clamp is the furthest that an end may be.
	Clamp time.Duration
	// ExpiryDeletes deletes an expired Subscription rather than switching it off.
	ExpiryDeletes bool
	// RenewMissing is what renewing a plan without a Subscription does: "ignore", "create", "forbid", or by
	// default 404.
	RenewMissing string
	// HideDueEvents keeps the per-plan Subscriptions from the caller.
	HideDueEvents bool
	// ManagedEnd gives every Subscription that is written an end at most this far ahead.
	ManagedEnd time.Duration
	// TagSystem is given to a new Subscription's tag if it has none.
	TagSystem string
	// Message is the form of a queue message: "resource", "event", or by default HAPI's envelope.
	Message string
	Base64  bool
	// NoHistory refuses _history, and NoCounts refuses _summary=count.
	NoHistory, NoCounts bool
	// HideTag withholds the resources that carry the tag urn:test with this code. Counts still include them.
	HideTag string
	// Handshake is how long a Subscription that was written as requested stays so, and delivers nothing.
	Handshake time.Duration
	// DropDeliveries loses every message without a word. RefuseDeliveries fails them, so HAPI tries each for a minute.
	DropDeliveries, RefuseDeliveries bool
}

// Server serves FHIR under /fhir, takes HAPI's messages at /messages, and is steered at /switches and /faults.
type Server struct {
	// Upstream is HAPI's base URL, and Transport the way to it.
	Upstream  string
	Transport http.RoundTripper
	// Token, if set, must be sent as a bearer token.
	Token string
	// Enqueue, if set, puts a message on a queue.
	Enqueue func(queue, text string) error
	Now     func() time.Time

	mu         sync.Mutex
	switches   Switches
	faults     []*Fault
	handshakes map[string]handshake
	byPlan     map[string][]string
	requests   []Request
}

// Request is a request that reached the stand-in.
type Request struct {
	Method, Path, Query, Body string
	Status                    int
}

// Reset sets the switches, and forgets faults, requests and which Subscription is whose.
func (s *Server) Reset(switches Switches) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.switches = switches
	s.faults = nil
	s.requests = nil
	s.handshakes = map[string]handshake{}
	s.byPlan = map[string][]string{}
}

// Switch changes the switches alone.
func (s *Server) Switch(switches Switches) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.switches = switches
}

func (s *Server) settings() Switches {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.switches
}

// TakeRequests returns the requests since it was last called, up to the last 100,000.
func (s *Server) TakeRequests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

type reply struct {
	status int
	header http.Header
	body   string
}

func answer(status int, body string) reply {
	return reply{status, http.Header{"Content-Type": {"application/fhir+json"}}, body}
}

func refuse(status int, diagnostics string) reply {
	const outcome = `{"resourceType":"OperationOutcome","issue":[{"severity":"error","code":"processing"}]}`
	body, _ := sjson.Set(outcome, "issue.0.diagnostics", diagnostics)
	return answer(status, body)
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	raw, _ := io.ReadAll(r.Body)
	path, isFHIR := strings.CutPrefix(r.URL.Path, "/fhir")
	if !isFHIR {
		if err := s.control(r, raw); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
		return
	}
	req := Request{Method: r.Method, Path: strings.Trim(path, "/"), Query: r.URL.RawQuery, Body: string(raw)}
	fault := s.takeFault(req)
	if code := s.settings().HideTag; code != "" {
		r.Header.Set("X-Hide-Tag", code)
	}
	rep, intercepted := fault.before(r, req)
	if !intercepted {
		rep = s.serve(r, req)
	}
	req.Status = rep.status
	s.mu.Lock()
	s.requests = append(s.requests[max(0, len(s.requests)-100_000):], req)
	s.mu.Unlock()
	maps.Copy(w.Header(), rep.header)
	w.Header().Del("Content-Length")
	fault.write(w, r, rep)
}

func (s *Server) control(r *http.Request, body []byte) error {
	switch r.URL.Path {
	case "/messages":
		return s.Deliver(r.Header.Get("X-Subscription-Id"), r.Header.Get("X-Channel-Endpoint"), body)
	case "/switches":
		var switches Switches
		defer func() { s.Switch(switches) }()
		return json.Unmarshal(body, &switches)
	case "/faults":
		var faults []Fault
		defer func() { s.Inject(faults...) }()
		return json.Unmarshal(body, &faults)
	}
	return fmt.Errorf("nothing is at %s", r.URL.Path)
}

func (s *Server) serve(r *http.Request, req Request) reply {
	switches := s.settings()
	parts := append(strings.Split(req.Path, "/"), "", "")
	switch {
	case s.Token != "" && r.Header.Get("Authorization") != "Bearer "+s.Token:
		return refuse(http.StatusUnauthorized, "not a valid token: "+r.Header.Get("Authorization"))
	case req.Path == "$me":
		return answer(http.StatusOK, `{"resourceType":"Device","id":"operator"}`)
	case slices.Contains(parts, "_history") && req.Method == http.MethodGet && switches.NoHistory:
		return refuse(http.StatusForbidden, "this role may not read history")
	case strings.Contains(req.Query, "_summary=count") && switches.NoCounts:
		return refuse(http.StatusForbidden, "this role may not count")
	case switches.NoOperations:
	case req.Path == "metadata":
		return s.metadata(switches)
	case parts[0] == "OperationDefinition" && strings.HasSuffix(parts[1], "-due-events"):
		return definition(parts[1], switches)
	case parts[0] == "CarePlan" && strings.HasSuffix(parts[2], "-due-events"):
		return s.dueEvents(parts[1], parts[2], req.Body, switches)
	}
	if parts[0] == "Subscription" || req.Path == "" {
		return s.subscriptions(r, req, switches)
	}
	return s.upstream(req.Method, req.Path+"?"+req.Query, req.Body, r.Header)
}

func (s *Server) upstream(method, target, body string, header http.Header) reply {
	r, err := http.NewRequest(method, strings.TrimSuffix(s.Upstream+"/"+target, "?"), strings.NewReader(body))
	if err != nil {
		return refuse(http.StatusBadRequest, err.Error())
	}
	r.Header = header
	if header == nil {
		r.Header = http.Header{"Content-Type": {"application/fhir+json"}, "Cache-Control": {"no-cache"}}
	}
	resp, err := s.Transport.RoundTrip(r)
	if err != nil {
		return refuse(http.StatusBadGateway, "HAPI does not answer")
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return refuse(http.StatusBadGateway, "HAPI's answer was cut")
	}
	return reply{resp.StatusCode, resp.Header, string(text)}
}

// asManaged returns the body of a request as Fire Arrow would pass it on, with an end and a tag's system.
func (s *Server) asManaged(req Request, switches Switches) string {
	body := req.Body
	if switches.ManagedEnd > 0 && gjson.Get(body, "resourceType").Str == "Subscription" {
		limit := s.Now().Add(switches.ManagedEnd)
		if end := gjson.Get(body, "end"); !end.Exists() || end.Time().After(limit) {
			body, _ = sjson.Set(body, "end", limit.UTC().Format(time.RFC3339))
		}
	}
	tag := gjson.Get(body, "meta.tag.0")
	lacksSystem := tag.Exists() && !tag.Get("system").Exists()
	if req.Method == http.MethodPost && switches.TagSystem != "" && lacksSystem {
		body, _ = sjson.Set(body, "meta.tag.0.system", switches.TagSystem)
	}
	return body
}

// subscriptions passes on a request that may write or return Subscriptions.
func (s *Server) subscriptions(r *http.Request, req Request, switches Switches) reply {
	body := s.asManaged(req, switches)
	header := r.Header.Clone()
	header.Del("Accept-Encoding") // The reply is edited below.
	rep := s.upstream(req.Method, req.Path+"?"+req.Query, body, header)
	if switches.HideDueEvents && r.URL.Query().Get("_count") == "0" { // A narrow role's counts are narrowed too.
		hidden := s.upstream(req.Method, req.Path+"?"+req.Query+"&criteria=Task%3F", body, header)
		visible := gjson.Get(rep.body, "total").Int() - gjson.Get(hidden.body, "total").Int()
		rep.body, _ = sjson.Set(rep.body, "total", visible)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	wrote := rep.status == http.StatusCreated || req.Method == http.MethodPut && rep.status == http.StatusOK
	if wrote && switches.Handshake > 0 && gjson.Get(body, "status").Str == "requested" {
		s.handshakes[gjson.Get(rep.body, "id").Str] = handshake{time.Now(), time.Now().Add(switches.Handshake)}
	}
	if len(s.handshakes) == 0 && !switches.HideDueEvents || req.Method != http.MethodGet {
		return rep
	}
	rep.body = s.asShaken(rep.body)
	for i, entry := range slices.Backward(gjson.Get(rep.body, "entry").Array()) {
		resource := entry.Get("resource")
		if switches.HideDueEvents && strings.HasPrefix(resource.Get("criteria").Str, "Task?") {
			rep.body, _ = sjson.Delete(rep.body, fmt.Sprintf("entry.%d", i))
			rep.body, _ = sjson.Delete(rep.body, "total")
		} else if shown := s.asShaken(resource.Raw); shown != resource.Raw {
			rep.body, _ = sjson.SetRaw(rep.body, fmt.Sprintf("entry.%d.resource", i), shown)
		}
	}
	return rep
}
