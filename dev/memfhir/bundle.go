package memfhir

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// Base is how the server names itself, which is not where a client reaches it.
const Base = "http://memfhir.invalid/fhir"

// The types of Bundle.
const (
	searchset = "searchset"
	history   = "history"
)

// page is one Bundle, before it is written.
type page struct {
	kind, resourceType string
	clock              time.Time
	// total is negative if the Bundle has none.
	total int
	// self and next are relative to Base. Either may be empty.
	self, next string
	entries    []*version
}

// offsetPage loads the versions that a search or a history has sorted. Like HAPI, it links to a next page whenever this
// one is full, so an entry that is withheld takes the link with it.
func (s *Server) offsetPage(r request, kind, resourceType string, sorted []*version, count int) reply {
	if resource := r.Header.Get("X-Put-Before-Load"); resource != "" {
		sorted = s.tear(sorted, resource)
	}
	path := strings.TrimPrefix(r.URL.Path, "/fhir")
	params := r.URL.Query()
	p := page{kind: kind, resourceType: resourceType, clock: s.clock(), total: -1, entries: r.visible(sorted)}
	p.self = path + "?" + params.Encode()
	if len(p.entries) == count {
		position := "_offset"
		if s.Microsoft {
			position = "ct"
		}
		params.Set(position, strconv.Itoa(number(params, position, 0)+count))
		p.next = path + "?" + params.Encode()
	}
	return s.bundle(p)
}

// tear writes a resource between the sort and the load. It keeps its place, with its new time and content.
func (s *Server) tear(sorted []*version, resource string) []*version {
	resourceType, id := gjson.Get(resource, "resourceType").Str, gjson.Get(resource, "id").Str
	written := s.store(resourceType, id, resource, s.clock())
	loaded := slices.Clone(sorted)
	for i, v := range loaded {
		if v.id == id {
			loaded[i] = written
		}
	}
	return loaded
}

// hides reports whether the caller's role may not see a version.
func (r request) hides(v *version) bool {
	code := r.Header.Get("X-Hide-Tag")
	return code != "" && matches(v.json, map[string][]string{"_tag": {code}})
}

func (r request) visible(versions []*version) []*version {
	return slices.DeleteFunc(slices.Clone(versions), r.hides)
}

func (s *Server) damageReply(resourceType string, v *version) reply {
	if s.Microsoft {
		return outcome(http.StatusInternalServerError, "exception", "There was an error processing your request.")
	}
	return outcome(http.StatusInternalServerError, "processing",
		"HAPI-2631: Failed to parse database resource: %s/%s/_history/%d", resourceType, v.id, v.number)
}

func (s *Server) bundle(p page) reply {
	size := 1024
	for _, v := range p.entries {
		if v.damaged {
			return s.damageReply(p.resourceType, v)
		}
		size += len(v.json) + len(`{"resource":,"request":{"method":"PUT"}},`)
	}
	var b strings.Builder
	b.Grow(size)
	fmt.Fprintf(&b, `{"resourceType":"Bundle","meta":{"lastUpdated":%q},"type":%q,`, instant(p.clock), p.kind)
	if p.total >= 0 {
		fmt.Fprintf(&b, `"total":%d,`, p.total)
	}
	fmt.Fprintf(&b, `"link":[{"relation":"self","url":%q}`, Base+p.self)
	if p.next != "" {
		fmt.Fprintf(&b, `,{"relation":"next","url":%q}`, Base+p.next)
	}
	b.WriteString(`],"entry":[`)
	for i, v := range p.entries {
		if i > 0 {
			b.WriteByte(',')
		}
		if v.json == "" {
			b.WriteString(s.deleteEntry(p.resourceType, v))
			continue
		}
		b.WriteString(`{"resource":`)
		b.WriteString(v.json)
		if p.kind == history {
			b.WriteString(`,"request":{"method":"PUT"}`)
		}
		b.WriteByte('}')
	}
	b.WriteString("]}")
	return reply{status: http.StatusOK, body: b.String()}
}

func (s *Server) deleteEntry(resourceType string, v *version) string {
	stub := fmt.Sprintf(`"resource":{"resourceType":%q,"id":%q,"meta":{"versionId":"%d","lastUpdated":%q}}`,
		resourceType, v.id, v.number, instant(v.updated))
	switch {
	case v.bulk:
		return "{" + stub + "}"
	case s.Microsoft:
		return fmt.Sprintf(`{%s,"request":{"method":"DELETE","url":"%s/%s"}}`, stub, resourceType, v.id)
	}
	return fmt.Sprintf(`{"request":{"method":"DELETE","url":"%s/%s/_history/%d"},"response":{"etag":"W/\"%[3]d\""}}`,
		resourceType, v.id, v.number)
}
