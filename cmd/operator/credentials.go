package main

import (
	"cmp"
	"context"
	"net/http"
	"os"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/fhiroperator/fhir-operator/config"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/queues"
)

// credential is nil if requests are to carry no token.
func (a *app) credential(client *http.Client) fhir.Credential {
	switch c := a.cfg.FHIR; {
	case c.Auth == config.AuthOAuth2:
		return fhir.ClientCredentials(client, c.TokenURL, c.ClientID, c.ClientSecret, c.Scopes)
	case c.Auth != config.AuthToken:
		request := policy.TokenRequestOptions{Scopes: c.Scopes}
		if c.Auth == config.AuthAzureManaged {
			// Managed identities share a cache for the whole process, and only claims get past it.
			request.Claims = "{}"
		}
		identity := func() (azcore.TokenCredential, error) { return azureIdentity(c.Auth, c.ClientID) }
		return fhir.AzureIdentity(identity, request)
	case c.Token != nil:
		return fhir.StaticToken(c.Token)
	}
	return nil
}

// login makes an Azure identity anew for each connection, since one would hand back the token that it has cached.
func (a *app) login() postgres.Login {
	c := a.cfg.Database
	if c.Auth == config.AuthPassword {
		return postgres.Login{URL: c.URL}
	}
	request := policy.TokenRequestOptions{Scopes: []string{"https://ossrdbms-aad.database.windows.net/.default"}}
	return postgres.Login{URL: c.URL, Token: func(ctx context.Context) (string, error) {
		identity, err := azureIdentity(c.Auth, "")
		if err != nil {
			return "", err
		}
		token, err := identity.GetToken(ctx, request)
		return token.Token, err
	}}
}

// azureIdentity makes the one kind of identity that was asked for. The SDK's default chain would try them all.
func azureIdentity(kind, clientID string) (azcore.TokenCredential, error) {
	if kind == config.AuthAzureWorkload {
		options := azidentity.WorkloadIdentityCredentialOptions{ClientID: clientID}
		return azidentity.NewWorkloadIdentityCredential(&options)
	}
	var options azidentity.ManagedIdentityCredentialOptions
	if id := cmp.Or(clientID, os.Getenv("AZURE_CLIENT_ID")); id != "" {
		options.ID = azidentity.ClientID(id)
	}
	return azidentity.NewManagedIdentityCredential(&options)
}

// account is nil when no storage account is configured.
func (a *app) account() (*queues.Account, error) {
	c := a.cfg.Queues
	switch {
	case c.ConnectionString != nil:
		return queues.FromConnectionString(c.ConnectionString)
	case c.URL == "":
		return nil, nil
	}
	identity, err := azureIdentity(c.Auth, "")
	if err != nil {
		return nil, err
	}
	return queues.FromIdentity(c.URL, identity)
}
