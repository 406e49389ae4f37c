package fhir_test

import (
	"cmp"
	"compress/gzip"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/input"
)

const emptyBundle = `{"resourceType":"Bundle","type":"searchset"}`

func searchset(fields string) string {
	return `{"resourceType":"Bundle","type":"searchset",` + fields + `}`
}

func list(t *testing.T, c *fhir.Client) ([]string, error) {
	id := func(e fhir.Entry) (string, error) { return e.ID, nil }
	listing, err := fhir.List(t.Context(), c, fhir.Query{Type: "Task", Params: url.Values{}}, id, nil)
	return listing.Items, cmp.Or(err, listing.Doubt())
}

func serving(t *testing.T, handler http.HandlerFunc) *fhir.Client {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	return fhir.New(fhir.Options{
		URL:         server.URL,
		HTTP:        fhir.NewHTTP(roots),
		Concurrency: 4,
		Timeout:     time.Minute,
		Backoff:     time.Microsecond,
	})
}

func TestAnOddReplyIsNeverNoHits(t *testing.T) {
	for _, fault := range []firearrow.Fault{
		{Kind: firearrow.Outcome},
		{Kind: firearrow.HTML},
		{Kind: firearrow.CutBody},
		{Kind: firearrow.LostReply},
		{Kind: firearrow.NextLink},
		{Kind: firearrow.Status, Status: 403},
		{Kind: firearrow.Status, Status: 503},
		{Kind: firearrow.Status, Status: 302},
	} {
		m := rig.NewInMemory(t)
		m.StandIn.Inject(fault)
		if ids, err := list(t, m.Client()); err == nil {
			t.Errorf("%+v read as %v", fault, ids)
		}
	}
	const warning = `{"resourceType":"OperationOutcome","issue":[{"severity":"warning","code":"incomplete"}]}`
	for _, body := range []string{
		``,
		`{}`,
		`{"resourceType":"Bundle","type":"batch-response"}`,
		searchset(`"total":1`),
		searchset(`"entry":[{"resource":{"resourceType":"Patient","id":"1"}}]`),
		searchset(`"entry":[{"resource":` + warning + `}]`),
	} {
		c := serving(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
		if ids, err := list(t, c); err == nil {
			t.Errorf("%s read as %v", body, ids)
		}
	}
}

func TestNextLinksAndRedirectsNeverLeaveTheServer(t *testing.T) {
	elsewhere := httptest.NewServer(
		http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a request went elsewhere") }),
	)
	defer elsewhere.Close()
	ids, err := list(t, serving(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("page") == "2" {
			fmt.Fprint(w, searchset(`"entry":[{"resource":{"resourceType":"Task","id":"second"}}]`))
			return
		}
		fmt.Fprint(w, searchset(`"link":[{"relation":"next","url":"`+elsewhere.URL+`/r4/Task?page=2"}]`))
	}))
	if err != nil || len(ids) != 1 {
		t.Errorf("got %v, %v", ids, err)
	}
	_, err = list(t, serving(t, http.RedirectHandler(elsewhere.URL, http.StatusFound).ServeHTTP))
	if fhir.Status(err) != http.StatusFound {
		t.Errorf("got %v", err)
	}
}

func TestAnEndlessReplyIsCutOff(t *testing.T) {
	_, err := list(t, serving(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		zipper := gzip.NewWriter(w)
		for zipper.Flush() == nil {
			_, _ = zipper.Write(make([]byte, 1<<20))
		}
	}))
	if !errors.Is(err, fhir.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyListedWritesAreSent(t *testing.T) {
	m := rig.NewInMemory(t)
	c := m.Client()
	ctx := t.Context()
	readOnly := m.Client()
	readOnly.ReadOnly = true
	for name, err := range map[string]error{
		"a tag":       c.Call(ctx, "CarePlan/1", "meta-add", nil, fhir.Intent{}),
		"a path":      c.UpdateSubscription(ctx, "../Patient/1", "1", "{}", fhir.Intent{}),
		"dots":        c.UpdateSubscription(ctx, "..", "1", "{}", fhir.Intent{}),
		"a query":     c.DeleteSubscription(ctx, "?status=active&x=", "1", fhir.Intent{}),
		"as a reader": readOnly.DeleteSubscription(ctx, "1", "1", fhir.Intent{}),
	} {
		if !fhir.NotRun(err) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if sent := m.StandIn.TakeRequests(); len(sent) > 0 {
		t.Errorf("sent %v", sent)
	}
}

func TestWhatIsSentAgain(t *testing.T) {
	for _, c := range []struct {
		operation string
		fault     firearrow.Fault
		sent      int
	}{
		{fhir.OpSubscribe, firearrow.Fault{Kind: firearrow.LostReply}, 1},
		{fhir.OpSubscribe, firearrow.Fault{Kind: firearrow.Status, Status: 503}, 1},
		{fhir.OpSubscribe, firearrow.Fault{Kind: firearrow.Status, Status: 429, Times: 1}, 2},
		{fhir.OpRenew, firearrow.Fault{Kind: firearrow.Status, Status: 503}, 5},
		{fhir.OpRenew, firearrow.Fault{Kind: firearrow.Status, Status: 422}, 1},
	} {
		m := rig.NewInMemory(t)
		m.StandIn.Inject(c.fault)
		err := m.Client().Call(t.Context(), "CarePlan/1", c.operation, nil, fhir.Intent{})
		if sent := len(m.StandIn.TakeRequests()); sent != c.sent {
			t.Errorf("%+v: sent %d times, with %v", c, sent, err)
		}
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := rig.NewInMemory(t)
		started := time.Now()
		m.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 429, Delay: 7 * time.Second, Times: 1})
		if _, err := list(t, m.Client()); err != nil || time.Since(started).Truncate(time.Second) != 7*time.Second {
			t.Errorf("%v after %v", err, time.Since(started))
		}
	})
}

func TestDiagnosticsAreShownOnlyWhenTheRequestAllowsIt(t *testing.T) {
	m := rig.NewInMemory(t)
	m.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 400, Diagnostics: "HAPI-0524: words \x1b[2J"})
	c := m.Client()
	c.Credential = fhir.StaticToken(input.NewSecret("SECRET"))
	_, quoted := c.First(t.Context(), fhir.Query{Type: "Subscription", Diagnostics: fhir.QuoteDiagnostics})
	got := quoted.Error()
	if !strings.Contains(got, "words") || strings.Contains(got, "SECRET") || strings.Contains(got, "\x1b") {
		t.Errorf("%q", got)
	}
	_, err := c.Read(t.Context(), "Patient", "1")
	if err.Error() != "GET Patient/1: 400 Bad Request: [processing] HAPI-0524" {
		t.Error(err)
	}
}

func TestAProxysNotFoundIsNotGone(t *testing.T) {
	if entry, err := serving(t, http.NotFound).Read(t.Context(), "Observation", "1"); err == nil {
		t.Errorf("read as %+v", entry)
	}
}
