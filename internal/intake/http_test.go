package intake

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"github.com/tidwall/gjson"
	"go.uber.org/zap"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/projection"
)

// oneRow holds Observation/a in the view bp, and fails for the view broken.
type oneRow struct{}

func (oneRow) Read(_ context.Context, view, id string) (*projection.Stored, error) {
	switch {
	case view == "broken":
		return nil, errors.New("down")
	case view == "bp" && id == "a":
		return &projection.Stored{ResourceType: "Observation", ResourceID: "a", Version: 3}, nil
	}
	return nil, nil
}

// listen serves a listener that has no views, and whose database is down for Observations.
func listen(t *testing.T, callers Callers) rig.FHIR {
	l := &Listener{
		Callers: callers,
		Reader:  oneRow{},
		Ping:    func() {},
		Count:   func(string, string) {},
		Log:     zap.NewNop(),
		Batcher: &Batcher{
			Workers: 1,
			Targets: func(_ context.Context, resourceType string) ([]projection.Target, error) {
				if resourceType == "Observation" {
					return nil, errors.New("down")
				}
				return nil, nil
			},
		},
	}
	server := httptest.NewServer(l.Handler())
	t.Cleanup(server.Close)
	return rig.FHIR{T: t, URL: server.URL}
}

func TestWhoMayCall(t *testing.T) {
	client := listen(t, Callers{Key: input.NewSecret("old,\r\nne+w="), DispatchSecret: input.NewSecret("fast")})
	const task = `{"resourceType":"Task","id":"1"}`
	for _, c := range []struct {
		path    string
		headers []string
		want    int
	}{
		{"events", nil, 401},
		{"events?code=", []string{"X-Functions-Key", "ol"}, 401},
		{"events", []string{"X-Functions-Key", "old"}, 200},
		{"events?code=ne+w=", nil, 200},
		{"hook", []string{"Authorization", "bearer ne+w="}, 200},
		{"events", []string{"X-Sidecar-Dispatch-Secret", "fast", "X-Functions-Key", "fast"}, 401},
		{"dispatch", []string{"X-Sidecar-Dispatch-Secret", "old", "X-Functions-Key", "old"}, 401},
		{"dispatch", []string{"X-Sidecar-Dispatch-Secret", "fast"}, 200},
	} {
		if got := client.Do("POST", c.path, task, c.headers...); got.Status != c.want {
			t.Errorf("%+v: %d %s", c, got.Status, got.Text)
		}
	}
	if got := listen(t, Callers{Key: input.NewSecret("k")}).Do("POST", "dispatch", task); got.Status != 401 {
		t.Errorf("with no dispatch secret set, and none sent: %d", got.Status)
	}
}

func TestAnswers(t *testing.T) {
	client := listen(t, Callers{Key: input.NewSecret("k")})
	client.Token = "k"
	const (
		validation = `[{"eventType":"` + validationEvent + `","data":{"validationCode":"c0de"}}]`
		mixed      = `{"results":[{"eventId":"Created-a-1","outcome":"Ignored"}],` +
			`"rejected":["event 2: it has no event type"]}`
	)
	patient := rig.Edit(rig.Event("Created", "a", 1), "data.resourceType", "Patient")
	for _, c := range []struct {
		path, body, want string
		status           int
	}{
		{"events", validation, `{"validationResponse":"c0de"}`, 200},
		{"events", "\ufeff[" + patient + `,{"id":"x"}]`, mixed, 200},
		{"events", "\xff\xff", "not JSON", 200},
		{"events", strings.Repeat("[", 3<<20), "not JSON", 200},
		{"events", rig.Event("Created", "a", 1), "try again", 503},
		{"events", "[" + strings.Repeat("{},", 5000) + "{}]", "5000 events", 413},
		{"events", strings.Repeat(" ", 4<<20+1), "4 MiB", 413},
		{"hook", "", "SweepRequested", 200},
		{"hook/Task", `{"resourceType":"Bundle"}`, "SweepRequested", 200},
		{"hook", `{"resourceType":"Task","id":"1"}`, `"diagnostics":"Ignored"`, 200},
		{"hook", `{"resourceType":"Task"}`, "Rejected: it names no valid resource type and id", 200},
		{"hook/Observation/a", "", "try again", 503},
	} {
		if got := client.Do("POST", c.path, c.body); got.Status != c.status || !strings.Contains(got.Text, c.want) {
			t.Errorf("%s %.60s: %d %s", c.path, c.body, got.Status, got.Text)
		}
	}
	got := client.OK("OPTIONS", "events", "", "WebHook-Request-Origin", "eventgrid.example").Header
	if got.Get("WebHook-Allowed-Origin") != "eventgrid.example" || got.Get("WebHook-Allowed-Rate") == "" ||
		got.Get("Allow") != "POST" {
		t.Errorf("handshake: %v", got)
	}
}

func TestEntraTokens(t *testing.T) {
	key, _ := rsa.GenerateKey(rand.Reader, 2048)
	otherKey, _ := rsa.GenerateKey(rand.Reader, 2048)
	provider := &oidctest.Server{
		PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "k", Algorithm: oidc.RS256}},
	}
	var failing atomic.Value
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, failing.Load().(string)) {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		provider.ServeHTTP(w, r)
	}))
	defer issuer.Close()
	provider.SetIssuer(issuer.URL)
	client := listen(t, Callers{Entra: &Entra{Issuer: issuer.URL, Audience: "operator", AppIDs: []string{"grid"}}})
	good, _ := json.Marshal(
		map[string]any{"iss": issuer.URL, "aud": "operator", "appid": "grid", "exp": time.Now().Add(time.Hour).Unix()},
	)
	status := func(signer *rsa.PrivateKey, edits ...any) int {
		client.Token = oidctest.SignIDToken(signer, "k", oidc.RS256, rig.Edit(string(good), edits...))
		return client.Do("POST", "events", "[]").Status
	}
	for _, path := range []string{"openid-configuration", "keys"} {
		failing.Store(path)
		if status(key) != 503 {
			t.Errorf("while %s cannot be fetched, the sender must be asked to try again", path)
		}
	}
	failing.Store("nothing")
	if status(key) != 200 || status(key, "appid", "", "azp", "grid") != 200 {
		t.Error("a good token is refused")
	}
	for name, got := range map[string]int{
		"signature":       status(otherKey),
		"expiry":          status(key, "exp", 1),
		"issuer":          status(key, "iss", "other"),
		"audience":        status(key, "aud", "other"),
		"application":     status(key, "appid", "other"),
		"a claim's words": status(key, "aud", "fetching keys"),
	} {
		if got != 401 {
			t.Errorf("a wrong %s gives %d", name, got)
		}
	}
}

func TestAResourceIsReadBackFromItsView(t *testing.T) {
	client := listen(t, Callers{Key: input.NewSecret("k")})
	expect.Equal(t, client.Do("GET", "projection/bp/a", "").Status, 401)
	client.Token = "k"
	expect.Equal(t, client.OK("GET", "projection/bp/a", "").Get("[resourceId,version]").Raw, `["a",3]`)
	for path, want := range map[string]int{"bp/b": 404, "broken/a%20b": 404, "no%20name/a": 404, "broken/a": 503} {
		if got := client.Do("GET", "projection/"+path, "").Status; got != want {
			t.Errorf("%s: %d", path, got)
		}
	}
}

func TestADispatchMustNameAResource(t *testing.T) {
	client := listen(t, Callers{DispatchSecret: input.NewSecret("fast")})
	got := client.Do("POST", "dispatch", `{"resourceType":"Task"}`, "X-Sidecar-Dispatch-Secret", "fast")
	expect.Equal(t, got.Status, 400)
}

func TestAHooksPathOutweighsItsBody(t *testing.T) {
	body := gjson.Parse(`{"resourceType":"Task","id":"a","meta":{"versionId":"2"}}`)
	for path, want := range map[[2]string]projection.Hint{
		{"", ""}:      {Type: "Task", ID: "a", Version: 2},
		{"Goal", ""}:  {Type: "Task", ID: "a", Version: 2},
		{"Task", "a"}: {Type: "Task", ID: "a", Version: 2},
		{"Task", "b"}: {Type: "Task", ID: "b"},
		{"Goal", "a"}: {Type: "Goal", ID: "a"},
	} {
		got, err := hookHint(body, path[0], path[1])
		rig.Must(t, err)
		expect.Equal(t, got, want)
	}
}
