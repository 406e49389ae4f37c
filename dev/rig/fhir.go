package rig

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
)

// FHIR is a plain client, which plays the applications and whoever else writes to the server.
type FHIR struct {
	T          T
	URL, Token string
	// HTTP is the default client if nil.
	HTTP *http.Client
}

// Reply is an answer to any HTTP request.
type Reply struct {
	Status int
	Header http.Header
	gjson.Result
	Text string
}

// Do sends a request with headers, given as name and value in turn. A server that is down gives status 0.
func (f FHIR) Do(method, path, body string, headers ...string) Reply {
	f.T.Helper()
	r, err := http.NewRequest(method, strings.TrimSuffix(f.URL+"/"+path, "/"), strings.NewReader(body))
	Must(f.T, err)
	r.Header.Set("Content-Type", "application/fhir+json")
	r.Header.Set("Cache-Control", "no-cache")
	if f.Token != "" {
		r.Header.Set("Authorization", "Bearer "+f.Token)
	}
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	resp, err := cmp.Or(f.HTTP, http.DefaultClient).Do(r)
	if err != nil {
		return Reply{Text: err.Error()}
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return Reply{resp.StatusCode, resp.Header, gjson.ParseBytes(text), string(text)}
}

// OK is Do for a request that must succeed.
func (f FHIR) OK(method, path, body string, headers ...string) Reply {
	f.T.Helper()
	reply := f.Do(method, path, body, headers...)
	if method == http.MethodDelete && firearrow.RacedOutbox(reply.Text) {
		reply = f.Do(method, path, body, headers...)
	}
	if reply.Status < 200 || reply.Status > 299 {
		f.T.Fatalf("%s %s: %d %.600s", method, path, reply.Status, reply.Text)
	}
	return reply
}

func ref(resource string) string {
	return gjson.Get(resource, "resourceType").Str + "/" + gjson.Get(resource, "id").Str
}

// Put writes a resource under its id.
func (f FHIR) Put(resource string) Reply {
	f.T.Helper()
	return f.OK("PUT", ref(resource), resource)
}

// Create writes a resource under an id of the server's, and returns that.
func (f FHIR) Create(resource string) string {
	f.T.Helper()
	return f.OK("POST", gjson.Get(resource, "resourceType").Str, resource).Get("id").Str
}

// Transact writes resources under their ids in one transaction, which gives them one timestamp.
func (f FHIR) Transact(resources []string) {
	f.T.Helper()
	entries := make([]string, len(resources))
	for i, resource := range resources {
		entries[i] = fmt.Sprintf(`{"resource":%s,"request":{"method":"PUT","url":%q}}`, resource, ref(resource))
	}
	f.OK("POST", "", `{"resourceType":"Bundle","type":"transaction","entry":[`+strings.Join(entries, ",")+`]}`)
}

// Expunge removes every trace of a Type/id.
func (f FHIR) Expunge(ref string) {
	f.T.Helper()
	f.OK("DELETE", ref, "")
	const parameters = `{"resourceType":"Parameters","parameter":[` +
		`{"name":"expungeDeletedResources","valueBoolean":true},` +
		`{"name":"expungePreviousVersions","valueBoolean":true}]}`
	f.OK("POST", ref+"/$expunge", parameters)
}

// AddTag changes a resource with no new version, time or notification.
func (f FHIR) AddTag(ref, code string) {
	f.T.Helper()
	meta := `{"tag":[{"system":"urn:test","code":"` + code + `"}]}`
	f.OK("POST", ref+"/$meta-add", `{"resourceType":"Parameters","parameter":[{"name":"meta","valueMeta":`+meta+`}]}`)
}

// Next returns the path of a Bundle's next page, or "".
func (r Reply) Next() string {
	link, _ := url.Parse(r.Get(`link.#(relation=="next").url`).Str)
	if link.RawQuery == "" {
		return ""
	}
	return strings.TrimPrefix(strings.TrimPrefix(link.Path, "/fhir"), "/") + "?" + link.RawQuery
}

// Search returns every resource that a query, Type?..., finds.
func (f FHIR) Search(query string) (resources []gjson.Result) {
	f.T.Helper()
	query += "&_count=200"
	for query != "" {
		page := f.OK("GET", query, "")
		resources = append(resources, page.Get("entry.#.resource").Array()...)
		query = page.Next()
	}
	return resources
}

// AwaitActive waits until the server has activated a Subscription, and returns it.
func (f FHIR) AwaitActive(id string) (subscription Reply) {
	f.T.Helper()
	Eventually(f.T, "Subscription/"+id+" is active", func() bool {
		subscription = f.OK("GET", "Subscription/"+id, "")
		return subscription.Get("status").Str == "active"
	})
	return subscription
}
