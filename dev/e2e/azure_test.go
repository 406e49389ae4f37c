package e2e

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fhiroperator/fhir-operator/dev/rig"
)

// TestAzureIdentities runs both kinds against a token server on loopback. Its first token is one that the
// FHIR server refuses.
func TestAzureIdentities(t *testing.T) {
	for _, kind := range []string{"azure-workload", "azure-managed"} {
		m := rig.NewInMemory(t)
		m.StandIn.Token = "token-2"
		var issued atomic.Int64
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case strings.HasPrefix(r.URL.Path, "/fhir"):
				m.StandIn.ServeHTTP(w, r)
			case strings.HasSuffix(r.URL.Path, "openid-configuration"):
				const configuration = `{"token_endpoint":"https://%s/adfs/token",` +
					`"authorization_endpoint":"https://%[1]s/adfs/authorize","issuer":"https://%[1]s/adfs"}`
				fmt.Fprintf(w, configuration, r.Host)
			case r.FormValue("client_assertion") == "federated" &&
				strings.Contains(r.FormValue("scope"), "api://fire-arrow/.default"),
				r.Header.Get("X-Identity-Header") == "proof" && r.FormValue("resource") == "api://fire-arrow":
				fmt.Fprintf(w, `{"access_token":"token-%d","expires_in":3600,"token_type":"Bearer"}`, issued.Add(1))
			default:
				w.WriteHeader(http.StatusBadRequest)
			}
		}))
		defer server.Close()
		ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
		dir := rig.Folder(t, "assertion", "federated", "ca.pem", string(ca))
		// The tenant adfs keeps the SDK from asking Microsoft whether it knows the authority, and IDENTITY_ENDPOINT
		// keeps it from the instance metadata address.
		o := rig.Operator{T: t, Binary: binary, Env: []string{
			"SSL_CERT_FILE=" + filepath.Join(dir, "ca.pem"),
			"AZURE_AUTHORITY_HOST=" + server.URL,
			"AZURE_TENANT_ID=adfs",
			"AZURE_CLIENT_ID=client",
			"AZURE_FEDERATED_TOKEN_FILE=" + filepath.Join(dir, "assertion"),
			"IDENTITY_ENDPOINT=" + server.URL + "/identity",
			"IDENTITY_HEADER=proof",
		}}.With("FHIR_URL="+server.URL+"/fhir", "FHIR_AUTH="+kind, "FHIR_SCOPE=api://fire-arrow/.default")
		o.Run(0, "reconcile")
		if issued.Load() != 2 {
			t.Errorf("%s: %d tokens were issued", kind, issued.Load())
		}

		private := rig.Operator{T: t, Binary: binary}.With("FHIR_URL="+server.URL+"/fhir", "FHIR_TOKEN=token-2")
		bed{T: t}.contains(private.Run(2, "diff").Log(), "certificate")
		private.With("FHIR_CA_FILE="+filepath.Join(dir, "ca.pem")).Run(0, "diff")
	}
}
