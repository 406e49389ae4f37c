package fhir_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

func TestAReadTellsPresentDeletedAndAbsentApart(t *testing.T) {
	m := rig.NewInMemory(t)
	read := func() []any {
		entry, err := m.Client().Read(t.Context(), "CarePlan", "c")
		rig.Must(t, err)
		return []any{entry.State, entry.Version, entry.Gone()}
	}
	expect.Equal(t, read(), []any{fhir.Absent, "", true})
	m.FHIR.Put(rig.CarePlan("c", "active"))
	expect.Equal(t, read(), []any{fhir.Present, "1", false})
	m.FHIR.OK("DELETE", "CarePlan/c", "")
	expect.Equal(t, read(), []any{fhir.Deleted, "2", true})
}

func TestAReadAcceptsOnlyWhatItAskedFor(t *testing.T) {
	c := serving(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"resourceType":"Task","id":"b"}`) })
	for ref, want := range map[[2]string]string{
		{"Task", "a"}:  "GET Task/a: the reply is another resource",
		{"Goal", "b"}:  "GET Goal/b: the server answered 200, but not with a Goal",
		{"Task", ".."}: `".." is not a FHIR id`,
	} {
		_, err := c.Read(t.Context(), ref[0], ref[1])
		expect.Equal(t, fmt.Sprint(err), want)
	}
}

func TestWhatEachRefusalMeans(t *testing.T) {
	meanings := []struct {
		name string
		is   func(error) bool
	}{
		{"rejected", fhir.Rejected}, {"unavailable", fhir.Unavailable}, {"not-run", fhir.NotRun},
		{"conflict", fhir.Conflict}, {"gone", fhir.Gone}, {"server-error", fhir.ServerError},
	}
	for status, want := range map[int]string{
		401: "unavailable not-run",
		403: "rejected not-run",
		404: "rejected not-run gone",
		408: "unavailable",
		409: "rejected not-run conflict",
		410: "rejected not-run gone",
		412: "rejected not-run conflict",
		429: "unavailable not-run",
		500: "server-error",
		501: "rejected",
		503: "unavailable",
	} {
		m := rig.NewInMemory(t)
		m.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: status})
		_, err := m.Client().Once().First(t.Context(), fhir.Query{Type: "Task"})
		var got []string
		for _, meaning := range meanings {
			if meaning.is(err) {
				got = append(got, meaning.name)
			}
		}
		requests := len(m.StandIn.TakeRequests())
		expect.Equal(t, []any{fhir.Status(err), strings.Join(got, " "), requests}, []any{status, want, 1})
	}
}

func TestNextLinksThatLeadNowhereAreAnError(t *testing.T) {
	m := rig.NewInMemory(t)
	m.StandIn.Inject(firearrow.Fault{Kind: firearrow.Endless})
	if _, err := list(t, m.Client()); !errors.Is(err, fhir.ErrEndless) {
		t.Errorf("got %v", err)
	}
}

func TestASearchOfAHistory(t *testing.T) {
	m := rig.NewInMemory(t)
	m.FHIR.Put(rig.CarePlan("c", "draft"))
	m.FHIR.Put(rig.CarePlan("c", "active"))
	search := func(status string) fhir.HistoryAnswer {
		wanted := func(e fhir.Entry) bool { return strings.Contains(e.JSON, status) }
		return m.Client().SearchHistory(t.Context(), "CarePlan", wanted)
	}
	expect.Equal(t, search("draft"), fhir.InHistory)
	expect.Equal(t, search("revoked"), fhir.NotInHistory)
	m.StandIn.Switch(firearrow.Switches{NoHistory: true})
	expect.Equal(t, search("draft"), fhir.HistoryUnknown)
}

func TestTheServersOwnNameIsAskedForOnce(t *testing.T) {
	c := serving(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, searchset(`"link":[{"relation":"self","url":"http://inside/r4/Task?_count=1"}]`))
	})
	var statuses []int
	c.Observe = func(_ string, status int, _ time.Duration) { statuses = append(statuses, status) }
	for _, client := range []*fhir.Client{c, c.Urgent()} {
		bases, err := client.Bases(t.Context(), "Task")
		rig.Must(t, err)
		expect.Equal(t, bases, []string{"http://inside/r4", c.URL})
	}
	expect.Equal(t, statuses, []int{200})
}

func TestAPageIsReadAroundWhatIsDamaged(t *testing.T) {
	m := rig.NewInMemory(t)
	for id := range strings.FieldsSeq("a b c d e") {
		m.FHIR.Put(rig.CarePlan(id, "active"))
	}
	m.Server.Damage("CarePlan", "c")
	byID := fhir.Query{Type: "CarePlan", Params: url.Values{"_sort": {"_id"}}}
	page, err := m.Client().PageAt(t.Context(), byID, 1, 3)
	rig.Must(t, err)
	expect.Equal(t, []any{page.Places(), page.Damaged, page.More}, []any{3, []string{"c"}, true})
	expect.Equal(t, []string{page.Entries[0].ID, page.Entries[1].ID}, []string{"b", "d"})
}

func TestAPageThatAlwaysFailsIsNotPutDownToDamage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := rig.NewInMemory(t)
		m.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 500, Contains: "_offset"})
		for _, count := range []int{2, 200} {
			page, err := m.Client().PageAt(t.Context(), fhir.Query{Type: "Task", Params: url.Values{}}, 0, count)
			expect.Equal(t, []int{fhir.Status(err), page.Places()}, []int{500, 0})
		}
	})
}

func TestCapabilitiesAreReadOnceAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := rig.NewInMemory(t)
		c := m.Client()
		hasDueEvents := func() bool {
			capabilities, err := c.Capabilities(t.Context())
			rig.Must(t, err)
			return capabilities.HasDueEvents()
		}
		expect.Equal(t, hasDueEvents(), true)
		m.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 403})
		expect.Equal(t, hasDueEvents(), true)
		time.Sleep(time.Hour)
		expect.Equal(t, hasDueEvents(), false)
	})
}

func TestAnOperationsInputsComeFromItsDefinition(t *testing.T) {
	replies := map[string]string{
		"/metadata": `{"resourceType":"CapabilityStatement","software":{"name":"HAPI","version":"8"},` +
			`"rest":[{"operation":[{"name":"$a","definition":"http://inside/OperationDefinition/a"},` +
			`{"name":"withheld","definition":"withheld"}]}]}`,
		"/OperationDefinition/a": `{"resourceType":"OperationDefinition",` +
			`"parameter":[{"use":"in","name":"end","type":"instant"},{"use":"out","name":"return"}]}`,
		"/$me": `{"resourceType":"Device","id":"operator"}`,
	}
	c := serving(t, func(w http.ResponseWriter, r *http.Request) {
		if replies[r.URL.Path] == "" {
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprint(w, replies[r.URL.Path])
	})
	for operation, want := range map[string]map[string]string{"a": {"end": "instant"}, "withheld": nil, "none": nil} {
		inputs, err := c.OperationInputs(t.Context(), operation)
		rig.Must(t, err)
		expect.Equal(t, inputs, want)
	}
	capabilities, _ := c.Capabilities(t.Context())
	me, _ := c.Me(t.Context())
	expect.Equal(t, []string{capabilities.Software, me}, []string{"HAPI 8", "Device/operator"})
}

func TestAResourcesVersionsAreWholeSoonAfterAnEarlierLook(t *testing.T) {
	m := rig.NewInMemory(t)
	for i, status := range []string{"draft", "active", "completed"} {
		m.FHIR.Put(rig.CarePlan("c", status))
		versions, err := m.Client().Versions(t.Context(), "CarePlan", "c", time.Time{})
		rig.Must(t, err)
		expect.Equal(t, len(versions), i+1)
	}
}
