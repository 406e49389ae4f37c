package fhir_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/input"
)

func TestATokenFileIsReadAgainAfterA401(t *testing.T) {
	m := rig.NewInMemory(t)
	path := filepath.Join(t.TempDir(), "token")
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

func TestClientCredentialsAreKeptUntilA401(t *testing.T) {
	var issued, valid atomic.Int64
	c := serving(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, secret, _ := r.BasicAuth()
		switch {
		case r.URL.Path == "/token" && secret == "s" && r.FormValue("scope") == "fhir":
			valid.Store(issued.Add(1))
			fmt.Fprintf(w, `{"access_token":"t%d","expires_in":3600}`, issued.Load())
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
	if tokensAfter(3) != 1 {
		t.Error("a good token was not kept")
	}
	valid.Store(0)
	if tokensAfter(1) != 2 {
		t.Error("a refused token was not replaced")
	}
	valid.Store(0)
	c.Credential = fhir.ClientCredentials(c.HTTP, c.URL+"/token", "id", input.NewSecret("wrong"), nil)
	_, err := list(t, c)
	expect.Equal(t, fmt.Sprint(err), "GET Task: get a token: fhir.token_url answered 401 ")
}

// numberedTokens stands in for an Azure identity. Each token lasts 100 minutes.
type numberedTokens struct {
	issued int
	err    error
}

func (n *numberedTokens) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	if n.err != nil {
		return azcore.AccessToken{}, n.err
	}
	n.issued++
	return azcore.AccessToken{Token: strconv.Itoa(n.issued), ExpiresOn: time.Now().Add(100 * time.Minute)}, nil
}

func TestATokenIsReplacedEarlyAndKeptToItsEndIfThatFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tokens := &numberedTokens{}
		identity := func() (azcore.TokenCredential, error) { return tokens, nil }
		credential := fhir.AzureIdentity(identity, policy.TokenRequestOptions{})
		after := func(minutes int) string {
			time.Sleep(time.Duration(minutes) * time.Minute)
			token, err := credential.Token(t.Context())
			if err != nil {
				return err.Error()
			}
			return token
		}
		expect.Equal(t, []string{after(0), after(79), after(2)}, []string{"1", "1", "2"})
		tokens.err = errors.New("down")
		expect.Equal(t, []string{after(99), after(2)}, []string{"2", "down"})
	})
}

func TestATokenWithASpaceInsideIsNeverSent(t *testing.T) {
	m := rig.NewInMemory(t)
	c := m.Client()
	c.Credential = fhir.StaticToken(input.NewSecret("two words"))
	_, err := list(t, c)
	expect.Equal(t, fmt.Sprint(err), "GET Task: get a token: fhir.token has a space or a line break inside it")
	expect.Equal(t, []any{fhir.Unavailable(err), len(m.StandIn.TakeRequests())}, []any{true, 0})
}
