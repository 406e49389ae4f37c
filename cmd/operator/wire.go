package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/fhiroperator/fhir-operator/config"
	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/audit"
	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/queues"
	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/reconcile"
)

// What a command may do to the FHIR server.
const (
	readOnly = true
	writable = false
)

// client makes the FHIR client. For its audit trail to reach the database, that must be opened first.
func (a *app) client(readOnly bool) (*fhir.Client, error) {
	c := a.cfg.FHIR
	if c.URL == "" {
		return nil, errors.New("fhir.url is not set: give --fhir-url, or set OPERATOR_FHIR_URL")
	}
	options := fhir.Options{
		URL:         c.URL,
		Concurrency: c.Concurrency,
		Timeout:     c.Timeout,
		ReadOnly:    readOnly,
		HTTP:        fhir.NewHTTP(c.Roots),
		Backoff:     200 * time.Millisecond,
	}
	switch {
	case c.Auth == config.AuthOAuth2:
		options.Credential = fhir.ClientCredentials(options.HTTP, c.TokenURL, c.ClientID, c.ClientSecret, c.Scopes)
	case c.Auth != config.AuthToken:
		request := policy.TokenRequestOptions{Scopes: c.Scopes}
		if c.Auth == config.AuthAzureManaged {
			request.Claims = "{}" // Managed identities share a cache for the whole process, and only claims get past it.
		}
		options.Credential = fhir.AzureIdentity(
			func() (azcore.TokenCredential, error) { return azureIdentity(c.Auth, c.ClientID) },
			request,
		)
	case c.Token != nil:
		options.Credential = fhir.StaticToken(c.Token)
	}
	if !readOnly {
		var store audit.Store
		if a.db != nil {
			store = postgres.Control{DB: a.db}
		}
		trail := audit.Open(a.actor(), a.log, store)
		options.Audit, a.closers = trail.Record, append(a.closers, trail.Close)
	}
	return fhir.New(options), nil
}

// azureIdentity makes the one kind of identity that was asked for. The SDK's default chain would try them all.
func azureIdentity(kind, clientID string) (azcore.TokenCredential, error) {
	if kind == config.AuthAzureWorkload {
		return azidentity.NewWorkloadIdentityCredential(
			&azidentity.WorkloadIdentityCredentialOptions{ClientID: clientID},
		)
	}
	var options azidentity.ManagedIdentityCredentialOptions
	if clientID = cmp.Or(clientID, os.Getenv("AZURE_CLIENT_ID")); clientID != "" {
		options.ID = azidentity.ClientID(clientID)
	}
	return azidentity.NewManagedIdentityCredential(&options)
}

// connect is how a command that needs the FHIR server starts.
func (a *app) connect(
	ctx context.Context,
	readOnly bool,
	secrets manifests.Secrets,
) (*fhir.Client, manifests.Set, error) {
	set, err := a.declared(ctx, secrets)
	if err != nil {
		return nil, set, err
	}
	client, err := a.client(readOnly)
	return client, set, err
}

// connectViews is how a command that works on the views starts.
func (a *app) connectViews(ctx context.Context) (*mirror.Mirror, manifests.Set, error) {
	if err := a.needDatabase(); err != nil {
		return nil, manifests.Set{}, err
	}
	client, set, err := a.connect(ctx, readOnly, manifests.NoSecrets)
	if err != nil {
		return nil, set, err
	}
	return a.mirror(client), set, nil
}

// request says which Subscriptions to reconcile. Only Fire Arrow can feed the operator's own queue.
func (a *app) request(
	ctx context.Context,
	client *fhir.Client,
	set manifests.Set,
	names ...string,
) (reconcile.Request, error) {
	if set.Intake != "" {
		// If this fails, the applications' Subscriptions are still repaired.
		if capabilities, _ := client.Urgent().Once().Capabilities(ctx); capabilities.HasDueEvents() {
			set = set.WithIntake()
		}
	}
	declared, err := set.Select(a.cfg.Owner, names...)
	return reconcile.Request{
		Declared: declared, All: set.Subscriptions, Pauses: a.pauses.InForce(), Reason: a.command,
		Trial: set.Trial, Unsure: set.Origin == manifests.FromDefaults && set.Unknown != nil,
	}, err
}

// ledger is nil without a database.
func (a *app) ledger() reconcile.Ledger {
	if a.db == nil {
		return nil
	}
	return postgres.Sightings{DB: a.db}
}

func (a *app) reconciler(client *fhir.Client) *reconcile.Reconciler {
	return &reconcile.Reconciler{FHIR: client.Urgent(), Deadline: a.cfg.ActivationDeadline, Ledger: a.ledger()}
}

func (a *app) watch(client *fhir.Client) *reconcile.Watch {
	return &reconcile.Watch{FHIR: client, Ledger: a.ledger()}
}

func (a *app) renewer(client *fhir.Client) *duevents.Renewer {
	c := a.cfg.Renew
	r := &duevents.Renewer{
		FHIR: client.Urgent(), Now: time.Now, LastTick: c.Schedule.Last, Window: c.Window, Queue: c.Queue,
		Names: duevents.ParameterNames(c.Parameters), Deadline: a.cfg.ActivationDeadline, Progress: a.progress(),
	}
	if a.db != nil {
		r.Claims = postgres.Claims{DB: a.db}
	}
	return r
}

func (a *app) mirror(client *fhir.Client) *mirror.Mirror {
	url := a.cfg.FHIR.URL
	m := &mirror.Mirror{
		Registry: &mirror.Registry{Catalog: postgres.Catalog{DB: a.db}, URL: url},
		Handler:  &projection.Handler{FHIR: client, Store: postgres.Projection{DB: a.db, Server: url}},
		Store:    postgres.Mirror{DB: a.db, Server: url},
		Now:      time.Now, Overlap: a.cfg.Sweep.Overlap, PageSize: a.cfg.Sweep.PageSize, Progress: a.progress(),
	}
	if a.cfg.FHIR.Dialect != "auto" {
		m.Dialect = feed.Named(a.cfg.FHIR.Dialect)
	}
	return m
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

func (a *app) topology(set manifests.Set) queues.Topology {
	t := queues.Topology{Mains: slices.Clone(set.Queues), StallAfter: a.cfg.Queues.StallAfter}
	if set.Intake != "" {
		t.Mains = append(t.Mains, set.Intake)
	}
	return t
}
