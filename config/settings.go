package config

import (
	"errors"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/input"
)

// Setting describes one key.
type Setting struct {
	Key, Flag, Default, Help string
	// Shared says that a command without manifests takes it from the Deployment, unless it is set.
	Shared bool
	// parse checks a value that is not empty and stores it.
	parse func(string) error
	// secret is where a secret is stored. Such a key also has a _file form.
	secret **input.Secret
}

// Secret reports whether the key also has a _file form.
func (s Setting) Secret() bool { return s.secret != nil }

// store checks a value that was given directly, and keeps it.
func (s Setting) store(value string) error {
	switch {
	case value == "" && s.Default != "":
		// The default is stored all the same, since a later setting may be parsed with this one.
		return errors.Join(errors.New("the value is empty"), s.parse(s.Default))
	case value == "":
		return nil
	case s.Secret():
		*s.secret = input.NewSecret(value)
		return nil
	}
	return s.parse(value)
}

// follow takes a secret from a file, which must be readable now.
func (s Setting) follow(path string) error {
	*s.secret = input.SecretFile(path)
	_, err := (*s.secret).Value()
	return err
}

// keys lists the settings' keys, and the _file forms of secrets.
func keys(settings []Setting) (all []string) {
	for _, s := range settings {
		all = append(all, s.Key)
		if s.Secret() {
			all = append(all, s.Key+fileSuffix)
		}
	}
	return all
}

// Variable returns the environment variable for a key.
func Variable(key string) string {
	return "OPERATOR_" + strings.ToUpper(strings.ReplaceAll(key, ".", "_"))
}

// Settings lists every key.
func Settings() []Setting { return new(Config).settings() }

func (c *Config) settings() []Setting {
	key := func(name, fallback string, parse func(string) error, help string) Setting {
		return Setting{Key: name, Default: fallback, parse: parse, Help: help}
	}
	secret := func(name string, into **input.Secret, help string) Setting {
		return Setting{Key: name, secret: into, Help: help}
	}
	flag := func(name string, s Setting) Setting {
		s.Flag = name
		return s
	}
	shared := func(s Setting) Setting {
		s.Shared = true
		return s
	}
	azure := []string{AuthAzureWorkload, AuthAzureManaged}
	return []Setting{
		flag("fhir-url", key("fhir.url", "", baseURL(&c.FHIR.URL), "The FHIR server's base URL.")),
		key("fhir.auth", AuthToken, oneOf(&c.FHIR.Auth, append([]string{AuthToken, AuthOAuth2}, azure...)...),
			"Where tokens come from: token, oauth2, azure-workload or azure-managed."),
		secret("fhir.token", &c.FHIR.Token, "A bearer token. Without one, requests carry none."),
		key("fhir.token_url", "", baseURL(&c.FHIR.TokenURL), "The OAuth2 token endpoint."),
		key("fhir.client_id", "", text(&c.FHIR.ClientID),
			"The OAuth2 client, or the Azure identity if not AZURE_CLIENT_ID."),
		secret("fhir.client_secret", &c.FHIR.ClientSecret, "The OAuth2 client's secret."),
		key("fhir.scope", "", words(&c.FHIR.Scopes), "The scopes to ask for, such as api://fire-arrow/.default."),
		key("fhir.ca_file", "", roots(&c.FHIR.Roots), "PEM certificates to trust besides the system's."),
		key("fhir.concurrency", "4", number(&c.FHIR.Concurrency, 1, 64),
			"Requests at once, shared by all jobs and lowered while the server struggles."),
		key("fhir.timeout", "30s", duration(&c.FHIR.Timeout, time.Millisecond), "How long one request may take."),
		shared(key("fhir.dialect", "auto", oneOf(&c.FHIR.Dialect, append([]string{"auto"}, feed.Names()...)...),
			"How history is read: "+strings.Join(feed.Names(), ", ")+", or auto to go by /metadata.")),
		flag("database-url", secret("database.url", &c.Database.URL,
			"PostgreSQL. Without it, projections, pauses and records are off.")),
		key("database.auth", AuthPassword, oneOf(&c.Database.Auth, append([]string{AuthPassword}, azure...)...),
			"Where its password comes from: password, for the URL's own; azure-workload or azure-managed."),
		shared(key("database.schema", "public", text(&c.Database.Schema),
			"The schema in which new views get their tables.")),
		flag("manifests", key(manifestsKey, "", text(&c.Manifests),
			"A folder of manifests. Without it, those that are deployed, or else the embedded Projo defaults.")),
		flag("owner", key("owner", "", text(&c.Owner), "Manage only this owner's Subscriptions.")),
		shared(key("interval", "5m", duration(&c.Interval, 10*time.Millisecond), "Time between passes.")),
		key("recheck", "20s", duration(&c.Recheck, 0),
			"Time between runs of the Subscription and criteria jobs. 0s leaves them to the passes."),
		shared(key("activation_deadline", "1m", duration(&c.ActivationDeadline, time.Millisecond),
			"How long a Subscription may stay requested before it is reported.")),
		shared(key("timezone", "UTC", zone(&c.Timezone), "The zone of both schedules, such as Europe/Berlin.")),
		shared(key("renew.schedule", "0 2 * * *", c.schedule(&c.Renew.Schedule),
			"When due events are renewed, as five cron fields.")),
		shared(key("renew.window", "30d", duration(&c.Renew.Window, time.Hour),
			"How far ahead due events are renewed.")),
		key("renew.subscribe", "false", toggle(&c.Renew.Subscribe),
			"Let run subscribe active plans that have no due events. It needs the database."),
		shared(key("renew.queue", "fhir-events", queue(&c.Renew.Queue), "The queue that due events go to.")),
		shared(key("renew.handled_within", "0s", duration(&c.Renew.HandledWithin, 0),
			"How long a due Task may stay ready before it is reported as unhandled. 0s leaves that unchecked.")),
		shared(key("renew.parameters.channel_type", "channelType", text(&c.Renew.Parameters.ChannelType),
			"The name of the channel type in $subscribe-due-events.")),
		shared(key("renew.parameters.endpoint", "endpoint", text(&c.Renew.Parameters.Endpoint),
			"The name of the endpoint in $subscribe-due-events.")),
		shared(key("renew.parameters.payload", "payload", text(&c.Renew.Parameters.Payload),
			"The name of the payload type in $subscribe-due-events.")),
		shared(key("renew.parameters.end", "end", text(&c.Renew.Parameters.End),
			"The name of the end in both operations.")),
		shared(key("sweep.overlap", "5m", duration(&c.Sweep.Overlap, 0),
			"How far before its checkpoint a sweep starts, to catch late commits.")),
		key("sweep.page_size", "200", number(&c.Sweep.PageSize, 2, 1000), "Resources asked for in one page."),
		shared(key("verify.schedule", "0 3 * * *", c.schedule(&c.Verify.Schedule),
			"When every view is compared with the server.")),
		key("retention", "0s", offOrAtLeast(&c.Retention, 8*24*time.Hour),
			"How long audit records, closed gaps and past problems are kept, such as 400d. 0s keeps them for good."),
		secret("queues.connection_string", &c.Queues.ConnectionString,
			"The storage account. Without it or queues.url, queue features are off."),
		key("queues.url", "", baseURL(&c.Queues.URL), "The queue service's URL, for use with an Azure identity."),
		key("queues.auth", AuthAzureWorkload, oneOf(&c.Queues.Auth, azure...),
			"The identity for queues.url: azure-workload or azure-managed."),
		key("queues.intake", "", queue(&c.Queues.Intake), "The operator's own queue, from which it takes hints."),
		key("queues.stall_after", "10m", duration(&c.Queues.StallAfter, time.Second),
			"The age at which a main queue's oldest message is a problem."),
		shared(key("heartbeat.every", "30s", duration(&c.Heartbeat.Every, 0),
			"Time between beats, which prove the path from the server to the queues. 0s leaves it unchecked.")),
		key("heartbeat.give_up", "1m", duration(&c.Heartbeat.GiveUp, 20*time.Second),
			"How long the server tries a delivery. A beat is lost after that, and late after three quarters of it."),
		key("heartbeat.queue", "operator-heartbeat", queue(&c.Heartbeat.Queue),
			"The queue that beats go to, which no one else may use."),
		key("admin.listen", "127.0.0.1:9090", address(&c.Admin.Listen), "Where health, metrics and status are served."),
		key("intake.listen", "", address(&c.Intake.Listen), "Where notifications are taken. It needs a credential."),
		secret("intake.key", &c.Intake.Key,
			"The callers' key. During a rotation, give two, parted by a comma or a line break."),
		secret("intake.dispatch_secret", &c.Intake.DispatchSecret,
			"The secret that opens /dispatch, and nothing else."),
		key("intake.entra.issuer", "", text(&c.Intake.Entra.Issuer),
			"The issuer of callers' Entra tokens, exactly as their iss claim has it."),
		key("intake.entra.audience", "", text(&c.Intake.Entra.Audience), "The audience that those tokens must have."),
		key("intake.entra.app_ids", "4962773b-9cdb-44cf-a8bf-237846a00ab7", words(&c.Intake.Entra.AppIDs),
			"The applications that may call. The default is Event Grid."),
		key("actor", "", text(&c.Actor), "Who audit records, pauses and erasures name. Without it, user@host."),
		key("cache_dir", "", text(&c.CacheDir),
			"Where the pauses last read are kept. Without it, the user's cache folder."),
		key("log.level", "info", oneOf(&c.Log.Level, "debug", "info", "warn", "error"),
			"The least level logged: debug, info, warn or error."),
		key("log.format", "auto", oneOf(&c.Log.Format, "auto", "json", "text"),
			"json, text, or auto for text on a terminal."),
	}
}
