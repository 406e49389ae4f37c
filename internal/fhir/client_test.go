package fhir_test

import (
	"cmp"
	"compress/gzip"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/input"
)

const emptyBundle = `{"resourceType":"Bundle","type":"searchset"}`

func list(t *testing.T, c *fhir.Client) ([]string, error) {
	listing, err := fhir.List(
		t.Context(),
		c,
		fhir.Query{Type: "Task", Params: url.Values{}},
		func(e fhir.Entry) (string, error) { return e.ID, nil },
		nil,
	)
	return listing.Items, cmp.Or(err, listing.Doubt())
}

func serving(t *testing.T, handler http.HandlerFunc) *fhir.Client {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	return fhir.New(
		fhir.Options{
			URL:         server.URL,
			HTTP:        fhir.NewHTTP(roots),
			Concurrency: 4,
			Timeout:     time.Minute,
			Backoff:     time.Millisecond,
		},
	)
}

func TestAnOddReplyIsNeverNoHits(t *testing.T) {
	for _, fault := range []firearrow.Fault{
		{Kind: firearrow.Outcome}, {Kind: firearrow.HTML}, {Kind: firearrow.CutBody}, {Kind: firearrow.LostReply}, {Kind: firearrow.NextLink},
		{Kind: firearrow.Status, Status: 403}, {Kind: firearrow.Status, Status: 503}, {Kind: firearrow.Status, Status: 302},
	} {
		m := rig.NewInMemory(t)
		m.StandIn.Inject(fault)
		if ids, err := list(t, m.Client()); err == nil {
			t.Errorf("%+v read as %v", fault, ids)
		}
	}
	for _, body := range []string{
		``, `{}`, `{"resourceType":"Bundle","type":"batch-response"}`, `{"resourceType":"Bundle","type":"searchset","total":1}`,
		`{"resourceType":"Bundle","type":"searchset","entry":[{"resource":{"resourceType":"Patient","id":"1"}}]}`,
		`{"resourceType":"Bundle","type":"searchset","entry":[{"resource":{"resourceType":"OperationOutcome","issue":[{"severity":"warning","code":"incomplete"}]}}]}`,
	} {
		if ids, err := list(
			t,
			serving(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }),
		); err == nil {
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
			fmt.Fprint(
				w,
				`{"resourceType":"Bundle","type":"searchset","entry":[{"resource":{"resourceType":"Task","id":"second"}}]}`,
			)
			return
		}
		fmt.Fprintf(
			w,
			`{"resourceType":"Bundle","type":"searchset","link":[{"relation":"next","url":"%s/r4/Task?page=2"}]}`,
			elsewhere.URL,
		)
	}))
	if err != nil || len(ids) != 1 {
		t.Errorf("got %v, %v", ids, err)
	}
	if _, err := list(
		t,
		serving(
			t,
			func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, elsewhere.URL, http.StatusFound) },
		),
	); fhir.Status(
		err,
	) != http.StatusFound {
		t.Errorf("got %v", err)
	}
}

func TestAnEndlessReplyIsCutOff(t *testing.T) {
	_, err := list(t, serving(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		for zipper, err := gzip.NewWriter(w), error(nil); err == nil; err = zipper.Flush() {
			_, _ = zipper.Write(make([]byte, 1<<20))
		}
	}))
	if !errors.Is(err, fhir.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyListedWritesAreSent(t *testing.T) {
	m := rig.NewInMemory(t)
	c, ctx := m.Client(), t.Context()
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
		m, started := rig.NewInMemory(t), time.Now()
		m.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 429, Delay: 7 * time.Second, Times: 1})
		if _, err := list(t, m.Client()); err != nil || time.Since(started).Truncate(time.Second) != 7*time.Second {
			t.Errorf("%v after %v", err, time.Since(started))
		}
	})
}

func TestDiagnosticsAreShownOnlyForPlainRequests(t *testing.T) {
	m := rig.NewInMemory(t)
	m.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 400, Diagnostics: "HAPI-0524: words \x1b[2J"})
	c := m.Client()
	c.Credential = fhir.StaticToken(input.NewSecret("SECRET"))
	_, plain := c.First(t.Context(), fhir.Query{Type: "Subscription", Diagnostics: fhir.QuoteDiagnostics})
	if got := plain.Error(); !strings.Contains(got, "words") || strings.Contains(got, "SECRET") ||
		strings.Contains(got, "\x1b") {
		t.Errorf("%q", got)
	}
	if _, err := c.Read(
		t.Context(),
		"Patient",
		"1",
	); err.Error() != "GET Patient/1: 400 Bad Request: [processing] HAPI-0524" {
		t.Error(err)
	}
}

func TestAProxysNotFoundIsNotGone(t *testing.T) {
	if entry, err := serving(t, http.NotFound).Read(t.Context(), "Observation", "1"); err == nil {
		t.Errorf("read as %+v", entry)
	}
}

func TestATokenFileIsReadAgainAfterA401(t *testing.T) {
	m, path := rig.NewInMemory(t), filepath.Join(t.TempDir(), "token")
	c := m.Client()
	c.Credential = fhir.StaticToken(input.SecretFile(path))
	for _, token := range []string{"first", "second"} {
		m.StandIn.Token = token
		rig.Must(t, os.WriteFile(path, []byte("Bearer "+token+"\n"), 0o600))
		_, err := list(t, c)
		rig.Must(t, err)
	}
	m.StandIn.Token = "third"
	m.StandIn.TakeRequests()
	if _, err := list(t, c); fhir.Status(err) != 401 || len(m.StandIn.TakeRequests()) != 2 {
		t.Errorf("a refused token must be tried once more, and no more: %v", err)
	}
}

func TestClientCredentialsAreRefreshedBeforeExpiryAndAfterA401(t *testing.T) {
	var issued, valid, lifetime atomic.Int64
	c := serving(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch _, secret, _ := r.BasicAuth(); {
		case r.URL.Path == "/token" && secret == "s" && r.FormValue("scope") == "fhir":
			valid.Store(issued.Add(1))
			fmt.Fprintf(w, `{"access_token":"t%d","expires_in":%d}`, issued.Load(), lifetime.Load())
		case r.Header.Get("Authorization") != fmt.Sprint("Bearer t", valid.Load()):
			w.WriteHeader(http.StatusUnauthorized)
		default:
			_, _ = io.WriteString(w, emptyBundle)
		}
	})
	c.Credential = fhir.ClientCredentials(c.HTTP, c.URL+"/token", "id", input.NewSecret("s"), []string{"fhir"})
	tokensAfter := func(requests int) int64 {
		for range requests {
			_, err := list(t, c)
			rig.Must(t, err)
		}
		return issued.Load()
	}
	if lifetime.Store(3600); tokensAfter(3) != 1 {
		t.Error("a good token was not kept")
	}
	valid.Store(0)
	if lifetime.Store(1); tokensAfter(1) != 2 {
		t.Error("a refused token was not replaced")
	}
	rig.Eventually(t, "a token near its expiry is replaced, with no 401", func() bool { return tokensAfter(1) > 2 })
}
