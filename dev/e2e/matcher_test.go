package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

var everyForm = flag.Bool("matcher", false, "compare every form of criteria with its search, and not only a few")

// TestTheTableOfFlawsIsWhatHAPIDelivers subscribes with each form, writes resources, and compares what arrives with
// what the same criteria find as a search. The form that a flaw suggests instead must work.
func TestTheTableOfFlawsIsWhatHAPIDelivers(t *testing.T) {
	forms := quickForms()
	if *everyForm {
		forms = allForms()
	}
	var harmless, throwing []string
	for _, form := range forms {
		flaws := subscriptions.Flaws(form)
		if len(subscriptions.WithEffect(flaws, subscriptions.Throws)) > 0 {
			throwing = append(throwing, form)
			continue
		}
		harmless = append(harmless, form)
		for _, flaw := range flaws {
			instead := strings.Replace(form, flaw.Parameter, flaw.Instead, 1)
			harmless = append(harmless, instead)
			if len(subscriptions.Flaws(instead)) > 0 {
				t.Errorf("%s is suggested, and has a flaw itself", instead)
			}
		}
	}
	slices.Sort(harmless)
	slices.Sort(throwing)
	m := newMatcherBed(t)
	m.compareWithSearch(slices.Compact(harmless))
	m.showThatEachThrows(slices.Compact(throwing))
}

// matcherBed takes HAPI's deliveries by rest-hook, with a path for each Subscription.
type matcherBed struct {
	bed
	url string

	mu        sync.Mutex
	delivered map[string][]string
	markers   int
}

func newMatcherBed(t *testing.T) *matcherBed {
	m := &matcherBed{bed: onHAPI(t), delivered: map[string][]string{}}
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		id, ref, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		m.mu.Lock()
		defer m.mu.Unlock()
		m.delivered[id] = append(m.delivered[id], ref)
	}))
	t.Cleanup(func() {
		rig.Empty(m, services) // HAPI would go on trying to deliver to a receiver that has gone.
		receiver.Close()
	})
	m.url = receiver.URL
	for _, resource := range referred() {
		m.server.Put(resource)
	}
	m.subscribe("marker", "Goal?")
	return m
}

func (m *matcherBed) subscribe(id, criteria string) (accepted bool) {
	body := rig.Edit(rig.Subscription("", criteria, ""),
		"id", id,
		"status", "active",
		"channel.type", "rest-hook",
		"channel.endpoint", m.url+"/"+id,
	)
	return m.server.Do("PUT", "Subscription/"+id, body).Status < 300
}

// arrived leaves out the markers.
func (m *matcherBed) arrived(id string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	refs := slices.Sorted(slices.Values(m.delivered[id]))
	return slices.DeleteFunc(refs, func(ref string) bool { return id != "marker" && strings.HasPrefix(ref, "Goal/") })
}

// awaitMarkers returns when two writes, one after the other, have gone the whole way behind all that came before.
func (m *matcherBed) awaitMarkers() {
	for range 2 {
		m.awaitOutbox()
		m.markers++
		id, version := fmt.Sprint("m", m.markers), 0
		m.awaitMatching(func() {
			version++
			m.server.Put(fmt.Sprintf(`{"resourceType":"Goal","id":%q,"description":{"text":"%d"}}`, id, version))
		}, func() bool { return slices.Contains(m.arrived("marker"), "Goal/"+id) })
	}
}

// search is not ok if the server refuses it, in which case no pass writes the criteria.
func (m *matcherBed) search(criteria string) (refs []string, ok bool) {
	c, err := subscriptions.ParseCriteria(criteria)
	rig.Must(m, err)
	if slices.Contains(c.Types, subscriptions.AnyType) {
		c.Types = probedTypes()
	}
	for _, search := range c.Searches() {
		reply := m.server.Do("GET", search.Type+"?_count=200&"+search.Params.Encode(), "", "Prefer", "handling=strict")
		if reply.Status != http.StatusOK {
			return nil, false
		}
		for _, id := range reply.Get("entry.#.resource.id").Array() {
			refs = append(refs, search.Type+"/"+id.Str)
		}
	}
	slices.Sort(refs)
	return refs, true
}

func probedTypes() []string { return []string{"Observation", "RiskAssessment", "CarePlan", "Location"} }

func (m *matcherBed) compareWithSearch(forms []string) {
	for _, resourceType := range probedTypes() { // These are the healthy ones, which must get each write once.
		forms = append(forms, resourceType+"?")
	}
	live := map[string]string{}
	for i, form := range forms {
		id := fmt.Sprint("f", i)
		if _, ok := m.search(form); ok && m.subscribe(id, form) {
			live[id] = form
		} else {
			m.Logf("the server refuses %s", form)
		}
	}
	m.awaitMarkers()
	for _, probe := range probes() {
		m.server.Put(probe)
	}
	found := map[string][]string{}
	for id, form := range live {
		found[id], _ = m.search(form)
		if strings.HasSuffix(form, "?") {
			rig.Eventually(m, form+" gets each write", func() bool { return len(m.arrived(id)) >= len(found[id]) })
		}
	}
	m.awaitMarkers()
	works := 0
	for id, form := range live {
		if len(subscriptions.Flaws(form)) > 0 {
			continue
		}
		rig.Eventually(m, fmt.Sprint(form, " gets ", found[id]), func() bool {
			return len(m.arrived(id)) >= len(found[id])
		})
		works++
		if !slices.Equal(m.arrived(id), found[id]) {
			m.Errorf("%s is not in the table: it gets %v, and the search finds %v", form, m.arrived(id), found[id])
		}
	}
	for id, form := range live {
		if len(subscriptions.Flaws(form)) > 0 && slices.Equal(m.arrived(id), found[id]) {
			m.Errorf("%s is in the table, and works", form)
		}
		m.server.OK("DELETE", "Subscription/"+id, "")
	}
	m.Logf("%d forms work, %d match wrongly, and %d are refused", works, len(live)-works, len(forms)-len(live))
}

// showThatEachThrows waits for a healthy Subscription to get one write twice. HAPI matches in the order of a hash of
// the ids, and stops at the one that throws, so that has an id in the middle of a run.
func (m *matcherBed) showThatEachThrows(forms []string) {
	healthy := strings.Fields("h1 h2 h3 h5 h6 h7")
	for _, id := range healthy {
		m.subscribe(id, "["+strings.Join(probedTypes(), ",")+"]")
	}
	for i, form := range forms {
		matches, ok := m.search(form)
		if !ok || !m.subscribe("h4", form) {
			m.Logf("the server refuses %s", form)
			continue
		}
		if len(matches) == 0 {
			m.Fatalf("no probe matches %s", form)
		}
		m.awaitMarkers()
		probe := rig.Edit(m.server.OK("GET", matches[0], "").Text, "id", fmt.Sprint("again", i))
		m.server.Put(probe)
		ref := gjson.Get(probe, "resourceType").Str + "/" + gjson.Get(probe, "id").Str
		times := func(id string) int {
			return len(slices.DeleteFunc(m.arrived(id), func(other string) bool { return other != ref }))
		}
		rig.Eventually(m, form+" has a healthy Subscription get one write twice", func() bool {
			return slices.ContainsFunc(healthy, func(id string) bool { return times(id) > 1 })
		})
		m.equal(times("h4"), 0)
		m.server.OK("DELETE", "Subscription/h4", "")
		rig.Eventually(m, "HAPI is done with the write", func() bool {
			return !slices.ContainsFunc(healthy, func(id string) bool { return times(id) == 0 })
		})
		m.Logf("%s throws", form)
	}
}
