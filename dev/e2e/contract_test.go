package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// TestContract pins each habit of HAPI that the operator relies on, and holds the in-memory server to the same.
func TestContract(t *testing.T) {
	cases := map[string]func(contract){
		"searches are cached unless no-cache is sent":    contract.cache,
		"activation is a second version":                 contract.activation,
		"conditional creates make one":                   contract.conditionalCreate,
		"stale writes are refused":                       contract.staleWrites,
		"criteria are laxer than searches":               contract.criteria,
		"tags":                                           contract.tags,
		"deletes, expunges and tag edits":                contract.deletes,
		"a held commit appears behind a later one":       contract.lateCommit,
		"windows are half open, and offsets lose rows":   contract.windows,
		"limits of pages and URLs":                       contract.limits,
		"a delete's message names the version before it": contract.messages,
		"a Subscription's record has each change's time": contract.record,
		"a Subscription can be delivered to itself":      contract.beat,
		"a page can be torn":                             contract.tornPage,
		"a hidden entry takes the next link with it":     contract.hiddenEntry,
		"a damaged resource fails its pages, by name":    contract.damagedResource,
	}
	t.Run("memory", func(t *testing.T) {
		for name, check := range cases {
			t.Run(name, func(t *testing.T) {
				m, arrived := rig.NewInMemory(t), make(chan string, 10_000)
				m.Server.Deliver = func(_, _ string, envelope []byte) { arrived <- string(envelope) }
				var seen []string
				check(contract{bed{T: t, server: m.FHIR}, func() []string {
					for len(arrived) > 0 {
						seen = append(seen, <-arrived)
					}
					return seen
				}, func() {}, func(id string) { m.Server.Damage("Observation", id) }})
			})
		}
	})
	t.Run("HAPI", func(t *testing.T) {
		for name, check := range cases {
			t.Run(name, func(t *testing.T) {
				b := onHAPI(t)
				var seen []string
				check(contract{b, func() []string {
					seen = append(seen, b.drain("contract")...)
					return seen
				}, b.awaitOutbox, b.damageOnHAPI})
			})
		}
	})
}

type contract struct {
	bed
	// delivered returns every message so far.
	delivered func() []string
	// passedOn waits until the server has taken up every notification so far.
	passedOn func()
	damage   func(id string)
}

func (c contract) status(method, path, body string, headers ...string) int {
	return c.server.Do(method, path, body, headers...).Status
}

func (c contract) cache() {
	query := "Observation?status=final&_count=" + fmt.Sprint(1+time.Now().UnixNano()%199)
	total := func(headers ...string) int64 { return c.server.OK("GET", query, "", headers...).Get("total").Int() }
	c.equal(total("Cache-Control", ""), int64(0))
	c.server.Put(rig.BP("a", "p", "final", 120, 80))
	c.equal(
		[]int64{total("Cache-Control", ""), total(), total("Cache-Control", "no-cache, no-store")},
		[]int64{0, 1, 1},
	)
}

func (c contract) activation() {
	resource := rig.Edit(rig.Subscription("t", "Task?status=ready", "contract"), "end", "2020-01-01T00:00:00Z")
	disabled := c.server.Create(rig.Edit(resource, "channel.type", "sms"))
	created := c.server.OK("POST", "Subscription", resource)
	active := c.server.AwaitActive(created.Get("id").Str)
	c.equal([]string{created.Get("status").Str, active.Get("meta.versionId").Str}, []string{"requested", "2"})
	c.equal(c.server.Put(rig.Edit(active.Text, "criteria", "Task?status=draft")).Get("status").Str, "active")
	c.equal(c.server.OK("GET", "Subscription/"+disabled, "").Get("status").Str, "requested")

	rig.Eventually(c, "an activation undoes an acknowledged off", func() bool {
		fresh := c.server.OK("POST", "Subscription", resource)
		off := rig.Edit(fresh.Text, "status", "off")
		if c.status("PUT", "Subscription/"+fresh.Get("id").Str, off, "If-Match", `W/"1"`) != 200 {
			return false
		}
		c.server.AwaitActive(c.server.Create(resource)) // By then, the earlier one has had its turn.
		return c.server.OK("GET", "Subscription/"+fresh.Get("id").Str, "").Get("status").Str == "active"
	})
}

func (c contract) conditionalCreate() {
	resource := rig.Subscription("t", "Task?status=ready", "contract")
	statuses := make([]int, 8)
	rig.Parallel(8, 8, func(i int) {
		statuses[i] = c.status("POST", "Subscription", resource, "If-None-Exist", "_tag=t")
	})
	c.equal(slices.DeleteFunc(statuses, func(status int) bool { return status == 200 || status == 409 }), []int{201})
	c.server.Create(resource)
	c.equal(c.status("POST", "Subscription", resource, "If-None-Exist", "_tag=t"), 412)
}

func (c contract) staleWrites() {
	active := c.server.AwaitActive(c.server.Create(rig.Subscription("t", "Task?status=ready", "contract")))
	path := "Subscription/" + active.Get("id").Str
	c.equal([]int{
		c.status("PUT", path, rig.Edit(active.Text, "reason", "x"), "If-Match", `W/"1"`),
		c.status("DELETE", path+"/_history/1", ""),
		c.server.OK("DELETE", path, "", "If-Match", `W/"1"`).Status,
		c.status("GET", path, ""),
	}, []int{409, 409, 200, 410})
}

func (c contract) criteria() {
	for criteria, want := range map[string][]int{
		"Goal?subject.identifer=x": {201, 400},
		"Goal?_tags=x":             {201, 200},
		"Goal?nonsense=x":          {422, 400},
		"Goal?_tag=x":              {201, 200},
	} {
		created := c.status("POST", "Subscription", rig.Subscription("", criteria, "contract"))
		searched := c.status("GET", criteria+"&_count=0", "")
		c.equal([]int{created, searched}, want)
	}
	off := rig.Edit(rig.Subscription("", "Goal?nonsense=x", "contract"), "status", "off")
	c.equal(c.status("POST", "Subscription", off), 201)
	c.contains(c.server.Do("GET", "Goal?nonsense=x", "").Text, "nonsense")
	unknown := c.server.Do("POST", "CarePlan/1/$nonsense", `{"resourceType":"Parameters"}`)
	c.equal(unknown.Get("issue.0.code").Str, "not-supported")
}

func (c contract) tags() {
	for _, tag := range []string{"a", "urn:s|a", "urn:s|b"} {
		c.server.AwaitActive(c.server.Create(rig.Subscription(tag, "Task?status=ready", "contract")))
	}
	endpoint := url.QueryEscape("channel:fire-arrow-azure-queue:contract")
	for query, want := range map[string]int{
		"_tag=a":                        2,
		"_tag=urn:s%7Ca":                1,
		"_tag=a,b":                      3,
		"_tag=":                         3,
		"criteria=Task&url=" + endpoint: 3,
		"criteria=CarePlan":             0,
	} {
		c.equal(fmt.Sprint(query, len(c.server.Search("Subscription?"+query))), fmt.Sprint(query, want))
	}
	retagged := c.server.Put(rig.Edit(c.managed("b").Text, "meta.tag", []map[string]string{{"code": "c"}}))
	c.contains(retagged.Get("meta.tag").Raw, `"b"`, `"c"`)
}

func (c contract) deletes() {
	before := c.server.Put(rig.BP("a", "p", "final", 120, 80))
	c.server.AddTag("Observation/a", "x")
	after := c.server.OK("GET", "Observation/a", "")
	c.equal(
		[]any{after.Get("meta.versionId").Str, after.Get("meta.lastUpdated").Time(), after.Get("meta.tag.0.code").Str},
		[]any{"1", before.Get("meta.lastUpdated").Time(), "x"},
	)

	c.server.OK("DELETE", "Observation/a", "")
	gone := c.server.Do("GET", "Observation/a", "")
	c.equal(
		[]any{gone.Status, gone.Header.Get("ETag"), strings.HasSuffix(gone.Header.Get("Location"), "/_history/2")},
		[]any{410, "", true},
	)
	history := c.server.OK("GET", "Observation/_history?_since=2020-01-01T00:00:00Z", "")
	newest := history.Get("entry.0")
	c.equal(
		[]any{
			newest.Get("request.method").Str,
			newest.Get("response.etag").Str,
			newest.Get("resource").Exists(),
			history.Get("meta.lastUpdated").Exists(),
		},
		[]any{"DELETE", `W/"2"`, false, true},
	)

	c.server.Expunge("Observation/a")
	c.equal(c.server.Do("GET", "Observation/a", "").Get("resourceType").Str, "OperationOutcome")
	c.equal(c.status("GET", "Observation/a", ""), 404)
	c.equal(c.server.Put(rig.BP("a", "p", "final", 120, 80)).Get("meta.versionId").Str, "1")
}

func (c contract) lateCommit() {
	late := c.server.OK("PUT", "Observation/late", rig.BP("late", "p", "final", 120, 80), "X-Hold-Commit-Ms", "1000")
	clock := c.server.OK("GET", "Observation/_history?_since=2020-01-01T00:00:00Z", "").Get("meta.lastUpdated").Time()
	if behind := clock.Sub(late.Get("meta.lastUpdated").Time()); behind < time.Second {
		c.Errorf("its time is only %s before its commit", behind)
	}
}

func (c contract) windows() {
	var times []string
	for i, id := range []string{"a", "b", "c", "d"} {
		rig.Eventually(c, "the clock moves", func() bool { return i == 0 || fhir.Instant(time.Now()) > times[i-1] })
		written := c.server.Put(rig.BP(id, "p", "final", 120, 80))
		times = append(times, fhir.Instant(written.Get("meta.lastUpdated").Time()))
	}
	get := func(format string, args ...any) rig.Reply {
		return c.server.OK("GET", fmt.Sprintf(format, args...), "")
	}
	compact := func(page rig.Reply) string { return page.Get("entry.#.resource.id|@ugly").Raw }
	const window = "Observation?_lastUpdated=ge%s&_lastUpdated=lt%s&_sort=_lastUpdated,_id&_count=2&_offset=%d"
	c.equal(compact(get(window, times[1], times[3], 0)), `["b","c"]`)
	c.equal(compact(get(window, times[1], times[2], 0)), `["b"]`)
	c.equal(compact(get("Observation/_history?_since=%s&_before=%[1]s", times[2])), `["d","c"]`)
	// The upper bound of _at may let in the version at the bound itself, which does no harm. The lower bound must.
	c.contains(compact(get("Observation/_history?_at=ge%s&_at=lt%s", times[1], times[3])), `"c","b"]`)
	c.equal(c.status("GET", "Observation/_history?_since="+times[0]+"&_at=lt"+times[3], ""), 400)
	c.equal(get("Observation?_summary=count&_lastUpdated=ge%s", times[1]).Get("total").Int(), int64(3))

	c.server.Put(rig.BP("a", "p", "final", 130, 80))
	c.equal(compact(get(window, times[0], times[3], 1)), `["c"]`)
}

func (c contract) limits() {
	rig.Parallel(4, 201, func(i int) { c.server.Put(fmt.Sprintf(`{"resourceType":"Basic","id":"b%d"}`, i)) })
	c.equal(c.server.OK("GET", "Basic?_count=1000", "").Get("entry.#").Int(), int64(200))
	longest := strings.Repeat("a", 64) + "%2C"
	within := c.status("GET", "Basic?_id="+strings.Repeat(longest, 100)+"b1", "")
	beyond := c.status("GET", "Basic?_id="+strings.Repeat(longest, 130), "")
	c.equal([]int{within, beyond}, []int{200, 400})
}

func (c contract) messages() {
	sendDeletes := []map[string]any{{
		"url":          "http://hapifhir.io/fhir/StructureDefinition/subscription-send-delete-messages",
		"valueBoolean": true,
	}}
	id := c.server.Create(rig.Edit(rig.Subscription("", "Observation?", "contract"), "channel.extension", sendDeletes))
	c.server.AwaitActive(id)
	n := 0
	c.awaitMatching(
		func() { n++; c.server.Put(rig.BP("probe", "p", "final", n, 80)) },
		func() bool { return len(c.delivered()) > 0 },
	)
	await := func(want string) {
		rig.Eventually(c, want+" arrives", func() bool {
			return slices.ContainsFunc(c.delivered(), func(message string) bool {
				return gjson.Get(message, "payload.[operationType,payloadId,payloadVersion]").Raw == want
			})
		})
	}
	c.server.Put(rig.BP("a", "p", "final", 120, 80))
	await(`["CREATE","Observation/a","1"]`)
	const parameters = `{"resourceType":"Parameters","parameter":[{"name":"resourceId","valueUri":"Observation/a"},` +
		`{"name":"unknown","valueString":"x"}]}`
	c.server.OK("POST", "Subscription/"+id+"/$trigger-subscription", parameters)
	await(`["UPDATE","Observation/a","1"]`)
	c.server.Put(rig.BP("a", "p", "final", 130, 80))
	c.passedOn()
	c.server.OK("DELETE", "Observation/a", "")
	await(`["DELETE","Observation/a","2"]`)
}

func (c contract) record() {
	id := c.server.Create(rig.Subscription("", "Observation?", "contract"))
	active := c.server.AwaitActive(id)
	c.passedOn()
	unbounded := func() int64 { return c.server.OK("GET", "Subscription/"+id+"/_history", "").Get("entry.#").Int() }
	c.equal(unbounded(), int64(2))
	c.server.OK("DELETE", "Subscription/"+id, "")
	c.equal(unbounded(), int64(2)) // The total is cached, so the oldest version is left out.
	off := c.server.Put(rig.Edit(active.Text, "status", "off"))
	c.server.OK("DELETE", "Subscription/"+id, "")
	client := fhir.New(fhir.Options{
		URL: c.server.URL, HTTP: cmp.Or(c.server.HTTP, http.DefaultClient), Concurrency: 1, Timeout: time.Minute,
	})
	versions, err := client.Versions(c.Context(), "Subscription", id, time.Time{})
	rig.Must(c, err)
	var states []fhir.State
	for _, v := range versions {
		states = append(states, v.State)
	}
	c.equal(states, []fhir.State{fhir.Present, fhir.Present, fhir.Deleted, fhir.Present, fhir.Deleted})
	c.equal(slices.IsSortedFunc(versions, func(a, b fhir.Entry) int { return a.Updated.Compare(b.Updated) }), true)
	c.equal(versions[3].Updated, off.Get("meta.lastUpdated").Time())
}

func (c contract) beat() {
	id := c.server.Create(rig.Subscription("beat", "Subscription?_tag=beat", "contract"))
	c.server.AwaitActive(id)
	c.passedOn()
	parameters := `{"resourceType":"Parameters","parameter":[` +
		`{"name":"resourceId","valueUri":"Subscription/` + id + `"}]}`
	for range 2 { // Its activation may account for one message.
		c.server.OK("POST", "Subscription/"+id+"/$trigger-subscription", parameters)
	}
	rig.Eventually(c, "a beat arrives", func() bool { return len(c.delivered()) >= 2 })
	c.equal(gjson.Get(c.delivered()[1], "payload.payloadId").Str, "Subscription/"+id)
	c.equal(c.server.AwaitActive(id).Get("meta.versionId").Str, "2")
}

const firstTwo = "Observation?_sort=_lastUpdated,_id&_count=2&_offset=0"

// putInOrder gives each resource a later time than the one before.
func (c contract) putInOrder(ids ...string) (last time.Time) {
	for _, id := range ids {
		last = c.server.Put(rig.BP(id, "p", "final", 120, 80)).Get("meta.lastUpdated").Time()
		rig.Eventually(c, "the clock moves", func() bool { return time.Since(last) > time.Millisecond })
	}
	return last
}

func (c contract) tornPage() {
	last := c.putInOrder("a", "b", "c")
	amended := rig.BP("a", "p", "amended", 130, 80)
	first := c.server.OK("GET", firstTwo, "", "X-Put-Before-Load", amended).Get("entry.0.resource")
	c.equal(
		[]any{first.Get("id").Str, first.Get("status").Str, first.Get("meta.lastUpdated").Time().After(last)},
		[]any{"a", "amended", true},
	)
}

func (c contract) hiddenEntry() {
	c.putInOrder("a", "b", "c")
	c.server.AddTag("Observation/b", "hidden")
	get := func(path string) rig.Reply { return c.server.Do("GET", path, "", "X-Hide-Tag", "hidden") }
	for _, path := range []string{firstTwo, "Observation/_history?_since=2020-01-01T00:00:00Z&_count=2&_offset=0"} {
		c.equal([]any{get(path).Get("entry.#").Int(), get(path).Next()}, []any{int64(1), ""})
	}
	c.equal(
		[]any{get("Observation?_summary=count").Get("total").Int(), get("Observation/b").Status},
		[]any{int64(3), 404},
	)
}

func (c contract) damagedResource() {
	c.putInOrder("a", "b", "c")
	c.damage("b")
	for _, path := range []string{
		firstTwo,
		firstTwo + "&_elements=id",
		"Observation/_history?_since=2020-01-01T00:00:00Z",
		"Observation/b",
	} {
		reply := c.server.Do("GET", path, "")
		c.equal(reply.Status, 500)
		c.contains(reply.Text, "Failed to parse database resource", "Observation/b")
	}
	c.equal(c.server.OK("GET", "Observation?_summary=count", "").Get("total").Int(), int64(3))
	c.server.OK("GET", "Observation?_sort=_lastUpdated,_id&_count=2&_offset=2", "")
}
