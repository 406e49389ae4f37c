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
	"github.com/fhiroperator/fhir-operator/dev/stack"
)

// entra is a token server on loopback, for both kinds of Azure identity.
type entra struct {
	url, caFile string
	// env leads an operator to it.
	env []string
}

// startEntra issues tokens for one resource, and serves FHIR too.
func startEntra(t *testing.T, resource string, issue func() string, fhir http.Handler) entra {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasPrefix(r.URL.Path, "/fhir"):
			fhir.ServeHTTP(w, r)
		case strings.HasSuffix(r.URL.Path, "openid-configuration"):
			const configuration = `{"token_endpoint":"https://%s/adfs/token",` +
				`"authorization_endpoint":"https://%[1]s/adfs/authorize","issuer":"https://%[1]s/adfs"}`
			fmt.Fprintf(w, configuration, r.Host)
		case r.FormValue("client_assertion") == "federated" &&
			strings.Contains(r.FormValue("scope"), resource+"/.default"),
			r.Header.Get("X-Identity-Header") == "proof" && r.FormValue("resource") == resource:
			fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600,"token_type":"Bearer"}`, issue())
		default:
			w.WriteHeader(http.StatusBadRequest)
		}
	}))
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	dir := rig.Folder(t, "assertion", "federated", "ca.pem", string(ca))
	caFile := filepath.Join(dir, "ca.pem")
	// The tenant adfs keeps the SDK from asking Microsoft whether it knows the authority, and IDENTITY_ENDPOINT keeps
	// it from the instance metadata address.
	return entra{url: server.URL, caFile: caFile, env: []string{
		"SSL_CERT_FILE=" + caFile,
		"AZURE_AUTHORITY_HOST=" + server.URL,
		"AZURE_TENANT_ID=adfs",
		"AZURE_CLIENT_ID=client",
		"AZURE_FEDERATED_TOKEN_FILE=" + filepath.Join(dir, "assertion"),
		"IDENTITY_ENDPOINT=" + server.URL + "/identity",
		"IDENTITY_HEADER=proof",
	}}
}

// In TestAzureIdentities, the first token is one that the FHIR server refuses.
func TestAzureIdentities(t *testing.T) {
	for _, kind := range []string{"azure-workload", "azure-managed"} {
		m := rig.NewInMemory(t)
		m.StandIn.Token = "token-2"
		var issued atomic.Int64
		issue := func() string { return fmt.Sprint("token-", issued.Add(1)) }
		issuer := startEntra(t, "api://fire-arrow", issue, m.StandIn)
		o := rig.Operator{T: t, Binary: binary, Env: issuer.env}.With("FHIR_URL=" + issuer.url + "/fhir")
		o.With("FHIR_AUTH="+kind, "FHIR_SCOPE=api://fire-arrow/.default").Run(0, "reconcile")
		if issued.Load() != 2 {
			t.Errorf("%s: %d tokens were issued", kind, issued.Load())
		}

		private := rig.Operator{T: t, Binary: binary}.With("FHIR_URL="+issuer.url+"/fhir", "FHIR_TOKEN=token-2")
		bed{T: t}.contains(private.Run(2, "diff").Log(), "certificate")
		private.With("FHIR_CA_FILE="+issuer.caFile).Run(0, "diff")
	}
}

func TestEachNewConnectionToPostgreSQLHasAFreshToken(t *testing.T) {
	b, m := inMemory(t)
	cluster, err := stack.StartPostgres(false)
	t.Cleanup(cluster.Close)
	rig.Must(t, err)
	b.database = cluster.URL("postgres")
	b.sql(`CREATE ROLE workload LOGIN SUPERUSER;
		DO $$ BEGIN EXECUTE format('COPY (VALUES (%L), (%L)) TO %L', 'host all workload 127.0.0.1/32 password',
			'host all postgres 127.0.0.1/32 trust', current_setting('hba_file')); END $$;
		SELECT pg_reload_conf()`)
	var valid atomic.Value
	rotate := func(token string) {
		b.sql(`ALTER ROLE workload PASSWORD '` + token + `'`)
		valid.Store(token)
	}
	var issued atomic.Int64
	issuer := startEntra(t, "https://ossrdbms-aad.database.windows.net", func() string {
		issued.Add(1)
		return valid.Load().(string)
	}, m.StandIn)
	url := strings.Replace(b.database, "postgres@", "workload@", 1)
	o := b.operator.With("DATABASE_URL="+url, "INTERVAL=200ms", "LOG_LEVEL=debug")
	o.Env = append(o.Env, issuer.env...)
	rotate("SECRET-1")
	rig.Eventually(t, "a password is needed", func() bool { return o.Start("history").Wait() == 2 })

	o = o.With("DATABASE_AUTH=azure-workload")
	b.contains(o.With("DATABASE_URL="+strings.TrimSuffix(url, "?sslmode=disable")).Run(2, "history").Log(), "TLS")
	b.equal(issued.Load(), int64(0))
	o.With("DATABASE_AUTH=azure-managed").Run(0, "sweep")
	daemon := o.Serve()
	for _, id := range []string{"a", "b"} {
		rotate("SECRET-" + id)
		b.sql(`SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename = 'workload'`)
		b.server.Put(rig.BP(id, "p1", "final", 120, 80))
		b.awaitViewEqualsServer()
	}
	b.equal(strings.Contains(daemon.Log(), "SECRET"), false)
}
