package memfhir

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const maxPage = 200

// paths says where each search parameter looks.
var paths = map[string]string{
	"_id":       "id",
	"_tag":      "meta.tag",
	"status":    "status",
	"criteria":  "criteria",
	"url":       "channel.endpoint",
	"code":      "code.coding",
	"medium":    "medium.#.coding|@flatten",
	"category":  "category.#.coding|@flatten",
	"priority":  "priority",
	"subject":   "subject.reference",
	"recipient": "recipient.#.reference",
	"based-on":  "basedOn.#.reference",
	"focus":     "focus.reference",
}

var controls = strings.Fields("_count _offset _sort _elements _summary _lastUpdated ct")

// unknownParameter names a parameter that a search would refuse. One that starts with _ is dropped without a word.
func unknownParameter(params url.Values) string {
	for key := range params {
		name, _, _ := strings.Cut(key, ":")
		known := paths[name] != "" || slices.Contains(controls, name)
		if !known && !strings.HasPrefix(name, "_") {
			return key
		}
	}
	return ""
}

func matches(resource string, params url.Values) bool {
	for key, values := range params {
		name, modifier, _ := strings.Cut(key, ":")
		for _, value := range values {
			if paths[name] == "" || value == "" {
				continue
			}
			wanted := strings.Split(strings.ReplaceAll(value, `\,`, "\x00"), ",")
			found := slices.ContainsFunc(gjson.Get(resource, paths[name]).Array(), func(has gjson.Result) bool {
				return slices.ContainsFunc(wanted, func(want string) bool {
					return matchesOne(name, has, strings.ReplaceAll(want, "\x00", ","))
				})
			})
			if found == (modifier == "not") {
				return false
			}
		}
	}
	return true
}

func matchesOne(name string, has gjson.Result, want string) bool {
	switch {
	case name == "criteria":
		return strings.HasPrefix(has.Str, want)
	case has.IsObject():
		return has.Get("code").Str == want || has.Get("system").Str+"|"+has.Get("code").Str == want
	}
	return has.Str == want
}

// span returns the part of the log within bounds such as ge2027-01-02T00:00:00.000Z.
func (t *table) span(bounds []string) []*version {
	log := t.log
	for _, bound := range bounds {
		at, _ := time.Parse(time.RFC3339, bound[2:])
		if bound[:2] == "gt" || bound[:2] == "le" {
			at = at.Add(time.Millisecond)
		}
		i, _ := slices.BinarySearchFunc(log, at, func(v *version, at time.Time) int { return v.updated.Compare(at) })
		if bound[0] == 'g' {
			log = log[i:]
		} else {
			log = log[:i]
		}
	}
	return log
}

// find returns the first matches, or all if most is negative.
func (s *Server) find(resourceType string, params url.Values, most int) (found []*version) {
	t := s.table(resourceType)
	filters := maps.Clone(params)
	maps.DeleteFunc(filters, func(key string, _ []string) bool { return slices.Contains(controls, key) })
	candidates := t.span(params["_lastUpdated"])
	if ids := params.Get("_id"); len(params["_id"]) == 1 && ids != "" && !params.Has("_lastUpdated") {
		candidates = nil
		for id := range strings.SplitSeq(ids, ",") {
			if v := t.current[id]; v != nil {
				candidates = append(candidates, v)
			}
		}
		delete(filters, "_id")
	}
	for _, v := range candidates {
		if len(found) == most {
			break
		}
		if !v.superseded && v.json != "" && (len(filters) == 0 || matches(v.json, filters)) {
			found = append(found, v)
		}
	}
	return found
}

// savedSearch is a result that later pages, and repeats of the search, are served from.
type savedSearch struct {
	id, key, resourceType string
	at                    time.Time
	found                 []*version
}

func number(params url.Values, name string, fallback int) int {
	if n, err := strconv.Atoi(params.Get(name)); err == nil {
		return n
	}
	return fallback
}

func (s *Server) search(r request, resourceType string) reply {
	params := r.URL.Query()
	unknown := unknownParameter(params)
	onlyForHAPI := params.Has("_offset") || strings.Contains(params.Get("_sort"), ",")
	if unknown != "" || s.Microsoft && onlyForHAPI {
		const format = "HAPI-0524: Unknown search parameter %q in %s"
		return outcome(http.StatusBadRequest, "processing", format, unknown, r.URL.RawQuery)
	}
	count := min(number(params, "_count", 20), maxPage)
	if params.Has("_offset") {
		offset := number(params, "_offset", 0)
		found := s.find(resourceType, params, offset+count)
		return s.offsetPage(r, searchset, resourceType, found[min(offset, len(found)):], count)
	}
	key := resourceType + "?" + r.URL.RawQuery
	i := slices.IndexFunc(s.searches, func(old *savedSearch) bool {
		return old.key == key && s.clock().Sub(old.at) < time.Minute
	})
	if i < 0 || strings.Contains(r.Header.Get("Cache-Control"), "no-cache") {
		s.lastID++
		fresh := &savedSearch{strconv.Itoa(s.lastID), key, resourceType, s.clock(), s.find(resourceType, params, -1)}
		s.searches = append([]*savedSearch{fresh}, s.searches[:min(len(s.searches), 200)]...)
		i = 0
	}
	if params.Get("_summary") == "count" {
		count = 0
	}
	return s.bundle(s.searches[i].page(r, 0, count))
}

func (s *Server) savedPage(r request) reply {
	params := r.URL.Query()
	for i, saved := range s.searches {
		if saved.id == params.Get("_getpages") {
			s.searches[0], s.searches[i] = saved, s.searches[0]
			return s.bundle(saved.page(r, number(params, "_getpagesoffset", 0), number(params, "_count", 20)))
		}
	}
	return outcome(http.StatusGone, "processing", "the search has expired")
}

func (saved *savedSearch) page(r request, offset, count int) page {
	end := min(offset+count, len(saved.found))
	p := page{kind: searchset, resourceType: saved.resourceType, clock: saved.at, total: len(saved.found)}
	p.self = "/" + saved.key
	p.entries = r.visible(saved.found[offset:end])
	if count > 0 && end < len(saved.found) {
		p.next = fmt.Sprintf("?_getpages=%s&_getpagesoffset=%d&_count=%d", saved.id, end, count)
	}
	return p
}

func (s *Server) history(r request, resourceType string) reply {
	params := r.URL.Query()
	bounds := params["_at"]
	if len(bounds) > 0 && (params.Has("_since") || s.Microsoft) {
		return outcome(http.StatusBadRequest, "processing", "_at cannot be used here")
	}
	if params.Has("_since") {
		bounds = append(bounds, "ge"+params.Get("_since"))
	}
	if params.Has("_before") && s.Microsoft {
		bounds = append(bounds, "lt"+params.Get("_before"))
	}
	log := s.table(resourceType).span(bounds)
	count := min(number(params, "_count", 20), maxPage)
	end := max(0, len(log)-cmp.Or(number(params, "_offset", 0), number(params, "ct", 0)))
	newestFirst := slices.Clone(log[max(0, end-count):end])
	slices.Reverse(newestFirst)
	return s.offsetPage(r, history, resourceType, newestFirst, count)
}

// versions serves the history of one resource, or one version of it.
func (s *Server) versions(r request, resourceType, id string) reply {
	var newestFirst []*version
	for _, v := range slices.Backward(s.table(resourceType).log) {
		if v.id == id && (r.path[3] == "" || r.path[3] == strconv.Itoa(v.number)) {
			newestFirst = append(newestFirst, v)
		}
	}
	switch {
	case len(newestFirst) == 0:
		return s.readVersion(r, resourceType, id, nil)
	case r.path[3] != "":
		return s.readVersion(r, resourceType, id, newestFirst[0])
	}
	params := r.URL.Query()
	if !params.Has("_since") { // HAPI keeps the total for a minute, even under no-cache, and lists no more than that.
		totals := s.table(resourceType).totals
		if s.clock().Sub(totals[id].at) >= time.Minute {
			totals[id] = savedTotal{len(newestFirst), s.clock()}
		}
		newestFirst = newestFirst[:min(totals[id].versions, len(newestFirst))]
	}
	count := min(number(params, "_count", 20), maxPage)
	rest := newestFirst[min(number(params, "_offset", 0), len(newestFirst)):]
	return s.offsetPage(r, history, resourceType, rest[:min(count, len(rest))], count)
}
