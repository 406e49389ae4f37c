// Package memfhir is a small FHIR server in memory, for tests that need many runs or a clock that can be moved.
//
// It has HAPI's awkward habits on purpose: cached searches, offset paging, torn and shortened pages, activation that
// overwrites, and commits that appear behind later ones.
// The contract suite in dev/e2e runs against both, so it cannot drift into being kinder.
package memfhir

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// Server serves under /fhir. Set its fields before the first request.
type Server struct {
	// Now is the server's clock.
	Now func() time.Time
	// Activation is how long a Subscription stays requested.
	Activation time.Duration
	// After runs an activation when its time has come.
	After func(time.Duration, func())
	// Microsoft switches to that server's dialect of history and paging.
	Microsoft bool
	// Deliver, if set, is given HAPI's envelope for each message notification.
	Deliver func(subscriptionID, endpoint string, envelope []byte)

	mu       sync.Mutex
	types    map[string]*table
	lastID   int
	searches []*savedSearch
}

// version is one version of one resource. A delete has no JSON.
type version struct {
	id      string
	number  int
	updated time.Time
	json    string
	// superseded is set once there is a later version.
	superseded bool
	// damaged is a body that cannot be parsed, and bulk a delete by Microsoft's $bulk-delete.
	damaged, bulk bool
}

func (v *version) etag() string { return fmt.Sprintf(`W/"%d"`, v.number) }

type table struct {
	current map[string]*version
	// log is in order of time, then id.
	log []*version
	// totals has the length of each resource's history, as it was when it was last counted.
	totals map[string]savedTotal
}

type savedTotal struct {
	versions int
	at       time.Time
}

// New returns an empty server on the real clock.
func New() *Server {
	after := func(d time.Duration, f func()) { time.AfterFunc(d, f) }
	return &Server{
		Now:        time.Now,
		Activation: 20 * time.Millisecond,
		After:      after,
		types:      map[string]*table{},
		lastID:     1000,
	}
}

func (s *Server) table(resourceType string) *table {
	if s.types[resourceType] == nil {
		s.types[resourceType] = &table{current: map[string]*version{}, totals: map[string]savedTotal{}}
	}
	return s.types[resourceType]
}

func (s *Server) clock() time.Time { return s.Now().Truncate(time.Millisecond) }

func instant(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

func inOrder(a, b *version) int { return cmp.Or(a.updated.Compare(b.updated), cmp.Compare(a.id, b.id)) }

// Load stores a version with a time of the caller's choosing, and notifies no one. An empty resource is a delete.
func (s *Server) Load(resourceType, id, resource string, updated time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store(resourceType, id, resource, updated.Truncate(time.Millisecond))
}

func (s *Server) store(resourceType, id, resource string, updated time.Time) *version {
	t := s.table(resourceType)
	v := &version{id: id, number: 1, updated: updated}
	tags := gjson.Get(resource, "meta.tag").Array()
	if previous := t.current[id]; previous != nil {
		v.number = previous.number + 1
		previous.superseded = true
		tags = append(gjson.Get(previous.json, "meta.tag").Array(), tags...)
	}
	if resource != "" {
		// HAPI writes resourceType, id and meta first.
		const head = `{"resourceType":%q,"id":%q,"meta":{"versionId":"%d","lastUpdated":%q}`
		v.json = fmt.Sprintf(head, resourceType, id, v.number, instant(updated))
		for key, value := range gjson.Parse(resource).ForEach {
			if key.Str != "resourceType" && key.Str != "id" && key.Str != "meta" {
				v.json += "," + key.Raw + ":" + value.Raw
			}
		}
		v.json = addTags(v.json+"}", tags)
	}
	at, _ := slices.BinarySearchFunc(t.log, v, func(a, b *version) int { return cmp.Or(inOrder(a, b), -1) })
	t.current[id] = v
	t.log = slices.Insert(t.log, at, v)
	return v
}

// addTags merges tags into those that a resource has.
func addTags(resource string, tags []gjson.Result) string {
	for _, tag := range tags {
		if !slices.ContainsFunc(gjson.Get(resource, "meta.tag").Array(), func(has gjson.Result) bool {
			return has.Get("system").Str == tag.Get("system").Str && has.Get("code").Str == tag.Get("code").Str
		}) {
			resource, _ = sjson.SetRaw(resource, "meta.tag.-1", tag.Raw)
		}
	}
	return resource
}

type reply struct {
	status int
	body   string
	header map[string]string
}

func outcome(status int, code, format string, args ...any) reply {
	diagnostics, _ := json.Marshal(fmt.Sprintf(format, args...))
	severity := "information"
	if status >= http.StatusBadRequest {
		severity = "error"
	}
	const body = `{"resourceType":"OperationOutcome","issue":[{"severity":%q,"code":%q,"diagnostics":%s}]}`
	return reply{status: status, body: fmt.Sprintf(body, severity, code, diagnostics)}
}

type request struct {
	*http.Request
	body  string
	began time.Time
	// path is the parts after /fhir, padded with empty ones.
	path []string
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	path := strings.Split(strings.Trim(strings.TrimPrefix(r.URL.Path, "/fhir"), "/"), "/")
	req := request{Request: r, body: string(body), began: s.clock(), path: append(path, "", "", "")}
	if ms, err := strconv.Atoi(r.Header.Get("X-Hold-Commit-Ms")); err == nil {
		time.Sleep(time.Duration(ms) * time.Millisecond)
	}
	s.mu.Lock()
	rep := s.route(req)
	s.mu.Unlock()
	w.Header().Set("Content-Type", "application/fhir+json")
	w.Header().Set("Date", s.Now().UTC().Format(http.TimeFormat))
	for name, value := range rep.header {
		w.Header().Set(name, value)
	}
	w.WriteHeader(rep.status)
	_, _ = io.WriteString(w, rep.body)
}

func (s *Server) route(r request) reply {
	resourceType := r.path[0]
	id := r.path[1]
	rest := r.path[2]
	get := r.Method == http.MethodGet
	switch {
	case len(r.URL.RawQuery) > 8000:
		return reply{status: http.StatusBadRequest, body: "<html>Request header is too large</html>"}
	case resourceType == "metadata":
		return s.capabilities()
	case strings.HasPrefix(rest, "$") || strings.HasPrefix(resourceType, "$"):
		return s.operation(r, resourceType, id, rest)
	case get && resourceType == "":
		return s.savedPage(r)
	case get && id == "":
		return s.search(r, resourceType)
	case get && id == "_history":
		return s.history(r, resourceType)
	case get && rest == "_history":
		return s.versions(r, resourceType, id)
	case get:
		return s.read(r, resourceType, id)
	case r.Method == http.MethodDelete:
		return s.delete(r, resourceType, id)
	case gjson.Get(r.body, "resourceType").Str != resourceType:
		return outcome(http.StatusBadRequest, "processing", "the body is not a %s", resourceType)
	case r.Method == http.MethodPost:
		return s.create(r, resourceType)
	}
	return s.update(r, resourceType, id)
}

func (s *Server) capabilities() reply {
	software := "memfhir"
	if s.Microsoft {
		software = "Microsoft FHIR Server"
	}
	const body = `{"resourceType":"CapabilityStatement","fhirVersion":"4.0.1","software":{"name":%q},` +
		`"rest":[{"resource":[{"type":"CarePlan"}]}]}`
	return reply{status: http.StatusOK, body: fmt.Sprintf(body, software)}
}

func (s *Server) read(r request, resourceType, id string) reply {
	return s.readVersion(r, resourceType, id, s.table(resourceType).current[id])
}

func (s *Server) readVersion(r request, resourceType, id string, v *version) reply {
	switch {
	case v == nil || r.hides(v):
		return outcome(http.StatusNotFound, "processing", "%s/%s is not known", resourceType, id)
	case v.damaged:
		return s.damageReply(resourceType, v)
	case v.json != "":
		return reply{status: http.StatusOK, body: v.json}
	default:
		gone := outcome(http.StatusGone, "processing", "Resource was deleted at %s", instant(v.updated))
		if s.Microsoft {
			gone = outcome(http.StatusGone, "processing", "it was deleted")
			gone.header = map[string]string{"ETag": v.etag()}
		} else {
			location := fmt.Sprintf("http://memfhir/fhir/%s/%s/_history/%d", resourceType, id, v.number)
			gone.header = map[string]string{"Location": location}
		}
		return gone
	}
}

func (s *Server) create(r request, resourceType string) reply {
	if condition, _ := url.ParseQuery(r.Header.Get("If-None-Exist")); len(condition) > 0 {
		if matches := s.find(resourceType, condition, 2); len(matches) > 1 {
			return outcome(http.StatusPreconditionFailed, "multiple-matches", "the condition matches several")
		} else if len(matches) == 1 {
			return reply{status: http.StatusOK, body: matches[0].json}
		}
	}
	s.lastID++
	return s.update(r, resourceType, strconv.Itoa(s.lastID))
}

func (s *Server) update(r request, resourceType, id string) reply {
	previous := s.table(resourceType).current[id]
	match := r.Header.Get("If-Match")
	if match != "" && (previous == nil || match != previous.etag()) {
		return outcome(http.StatusConflict, "conflict", "that is not the current version")
	}
	status := http.StatusOK
	if previous == nil {
		status = http.StatusCreated
	}
	if resourceType == "Subscription" {
		if refusal, refused := refuseCriteria(r.body); refused {
			return refusal
		}
	}
	v := s.store(resourceType, id, r.body, r.began)
	s.changed(resourceType, v, previous)
	return reply{status: status, body: v.json}
}

func (s *Server) delete(r request, resourceType, id string) reply {
	previous := s.table(resourceType).current[id]
	if guard := r.path[3]; guard != "" && previous != nil && guard != strconv.Itoa(previous.number) {
		return outcome(http.StatusConflict, "conflict", "that is not the current version")
	}
	if previous != nil && previous.json != "" {
		s.changed(resourceType, s.store(resourceType, id, "", r.began), previous)
	}
	return outcome(http.StatusOK, "informational", "deleted")
}

func (s *Server) operation(r request, resourceType, id, name string) reply {
	t := s.table(resourceType)
	switch v := t.current[id]; {
	case name != "$expunge" && name != "$meta-add" && name != "$trigger-subscription":
		return outcome(http.StatusBadRequest, "not-supported", "the server does not know how to handle this operation")
	case v == nil:
		return s.read(r, resourceType, id)
	case name == "$expunge":
		delete(t.current, id)
		t.log = slices.DeleteFunc(t.log, func(v *version) bool { return v.id == id })
	case name == "$meta-add":
		v.json = addTags(v.json, gjson.Get(r.body, "parameter.0.valueMeta.tag").Array())
	default:
		for _, ref := range gjson.Get(r.body, `parameter.#(name=="resourceId")#.valueUri`).Array() {
			targetType, targetID, _ := strings.Cut(ref.Str, "/")
			if target := s.table(targetType).current[targetID]; target != nil {
				s.notify(v, "UPDATE", targetType, target)
			}
		}
	}
	return reply{status: http.StatusOK, body: `{"resourceType":"Parameters"}`}
}
