package config

import (
	"errors"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// mistakes collects settings that are each valid and do not fit together.
type mistakes []error

func (m *mistakes) refuse(wrong bool, message string) {
	if wrong {
		*m = append(*m, errors.New(message))
	}
}

func (c *Config) check() error {
	var m mistakes
	fhir, entra := c.FHIR, c.Intake.Entra
	m.refuse(fhir.Auth == AuthOAuth2 && (fhir.TokenURL == "" || fhir.ClientID == "" || fhir.ClientSecret == nil),
		"fhir.auth oauth2 needs fhir.token_url, fhir.client_id and fhir.client_secret")
	m.refuse(fhir.Auth != AuthOAuth2 && (fhir.TokenURL != "" || fhir.ClientSecret != nil),
		"fhir.token_url and fhir.client_secret need fhir.auth set to oauth2")
	m.refuse(fhir.Auth != AuthToken && fhir.Token != nil,
		"fhir.token is set, but fhir.auth is "+fhir.Auth+": to use the token, set fhir.auth to token")
	m.refuse(strings.HasPrefix(fhir.Auth, "azure") && len(fhir.Scopes) == 0,
		"fhir.auth "+fhir.Auth+" needs fhir.scope, such as api://fire-arrow/.default")
	m.refuse(c.Queues.ConnectionString != nil && c.Queues.URL != "",
		"queues.connection_string and queues.url are both set: give only one")
	m.refuse(c.Queues.Intake == c.Renew.Queue,
		"queues.intake must be a queue of the operator's own, not "+c.Renew.Queue+", which carries the due events")
	m.refuse(c.Heartbeat.Queue == c.Renew.Queue || c.Heartbeat.Queue == c.Queues.Intake,
		"heartbeat.queue must be a queue of its own, not "+c.Heartbeat.Queue)
	m.refuse(c.Heartbeat.Every > 0 && c.Heartbeat.Every < 10*time.Second,
		"heartbeat.every must be 0s or at least 10s, since HAPI carries out only one trigger in 5 s")
	m.refuse(c.Renew.HandledWithin > subscriptions.LongestWithin,
		"renew.handled_within must be at most 3d, since only seven days are looked at")
	m.refuse((entra.Issuer == "") != (entra.Audience == ""),
		"intake.entra.issuer and intake.entra.audience need each other")
	return errors.Join(m...)
}

// CheckRun finds what only run needs. CI shares its settings with the Deployment, and not its secrets.
func (c *Config) CheckRun() error {
	var m mistakes
	noDatabase := c.Database.URL == nil
	m.refuse(c.Renew.Subscribe && noDatabase,
		"renew.subscribe needs database.url, to make sure that no plan is subscribed twice")
	m.refuse(c.Queues.Intake != "" && (!c.HasQueues() || noDatabase),
		"queues.intake needs database.url, and queues.connection_string or queues.url")
	hasCredential := c.Intake.Key != nil || c.Intake.DispatchSecret != nil || c.Intake.Entra.Issuer != ""
	m.refuse(c.Intake.Listen != "" && !hasCredential,
		"intake.listen needs a credential: intake.key, intake.dispatch_secret or intake.entra.issuer")
	m.refuse(c.Intake.Listen != "" && noDatabase, "intake.listen needs database.url")
	return errors.Join(m...)
}
