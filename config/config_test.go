package config

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/pflag"

	"github.com/fhiroperator/fhir-operator/dev/rig"
)

var update = flag.Bool("update", false, "rewrite the table in docs/settings.md")

func load(t *testing.T, file string, env []string, args ...string) (*Config, error) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "OPERATOR_") {
			t.Setenv(name, "")
		}
	}
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv("OPERATOR_"+name, value)
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	AddFlags(flags)
	rig.Must(t, flags.Parse(append(args, "--config", filepath.Join(rig.Folder(t, "c.yaml", file), "c.yaml"))))
	return Load(flags, nil)
}

func TestAFlagBeatsTheEnvironmentWhichBeatsTheFile(t *testing.T) {
	const file = `
fhir:
  url: http://file
  token: inline
owner: file
renew.window: 1d12h
intake: {key: [010, b]}
recheck: 0s
`
	env := []string{"FHIR_URL=http://env", "OWNER= env ", "FHIR=section", "SERVICE_PORT=80"}
	c, err := load(t, file, env, "--fhir-url", "HTTP://Flag/fhir/")
	rig.Must(t, err)
	key, _ := c.Intake.Key.Value()
	got := fmt.Sprintln(c.FHIR.URL, c.Owner, key, c.Renew.Window, c.Recheck, c.Interval)
	if got != "http://flag/fhir env 010,b 36h0m0s 0s 5m0s\n" {
		t.Error(got)
	}
	if !slices.Contains(c.Warnings, "OPERATOR_SERVICE_PORT is not a setting, and is ignored") {
		t.Errorf("warnings: %v", c.Warnings)
	}
}

func TestASecretsFileIsFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(rig.Folder(t, "token", "\ufefffirst\r\n"), "token")
		c, err := load(t, "", []string{"FHIR_TOKEN_FILE=" + path})
		rig.Must(t, err)
		before, _ := c.FHIR.Token.Value()
		rig.Must(t, os.WriteFile(path, []byte("rotated"), 0o600))
		time.Sleep(time.Second)
		after, _ := c.FHIR.Token.Value()
		if before != "first" || after != "rotated" {
			t.Errorf("%q, and then %q", before, after)
		}
	})
}

func TestSchedulesAreInTheTimezone(t *testing.T) {
	noon := time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
	for zone, want := range map[string]string{"UTC": "2027-01-03T02:00:00Z", "Europe/Berlin": "2027-01-03T01:00:00Z"} {
		c, err := load(t, "timezone: "+zone, nil)
		rig.Must(t, err)
		if got := c.Renew.Schedule.Next(noon).UTC().Format(time.RFC3339); got != want {
			t.Errorf("%s: the next renewal is at %s", zone, got)
		}
	}
}

func TestValuesAreReadAsPeopleWriteThem(t *testing.T) {
	const file = `
fhir: {auth: Azure-Managed, scope: "a, b c", concurrency: 64}
queues.url: https://Account.example/
admin.listen: ":1"
`
	c, err := load(t, file, nil)
	rig.Must(t, err)
	got := fmt.Sprintln(c.FHIR.Auth, c.FHIR.Scopes, c.FHIR.Concurrency, c.Queues.URL, c.HasQueues(), c.Admin.Listen)
	if got != "azure-managed [a b c] 64 https://account.example true :1\n" {
		t.Error(got)
	}
}

func TestTheDeploymentsSharedSettingsStandInForDefaults(t *testing.T) {
	pod, err := load(t, "renew: {window: 10d, queue: theirs, subscribe: true}\nfhir.token: SECRET", nil)
	rig.Must(t, err)
	t.Setenv("OPERATOR_RENEW_QUEUE", "mine")
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	AddFlags(flags)
	c, err := Load(flags, pod.Shared)
	rig.Must(t, err)
	sharesSecret := strings.Contains(fmt.Sprint(pod.Shared), "SECRET")
	got := fmt.Sprintln(c.Renew.Window, c.Renew.Queue, c.Renew.Subscribe, sharesSecret)
	if got != "240h0m0s mine false false\n" {
		t.Error(got)
	}
}

func TestMistakesNameTheKeyAndThePlace(t *testing.T) {
	for _, c := range [][3]string{
		{"fhir:\n  ulr: x", "", "c.yaml:2: unknown key fhir.ulr"},
		{"\ninterval: 30", "", `c.yaml:2: interval: "30" is not a duration`},
		{"", "RENEW_WINDOW=a month", "OPERATOR_RENEW_WINDOW: renew.window:"},
		{"", "FHIR_URL=https://user:SECRET@host/fhir", "must have no user"},
		{"", "FHIR_URL=host/fhir", "starts with http"},
		{"", "FHIR_CONCURRENCY=0", "from 1 to 64"},
		{"", "TIMEZONE=Mars/Base", "unknown time zone"},
		{"", "RENEW_SCHEDULE=CRON_TZ=Europe/Berlin", "five cron fields"},
		{"", "RENEW_SCHEDULE=0 2 30 2 *", "never comes"},
		{"", "FHIR_TOKEN_FILE=/no/such/file", "no such file"},
		{"fhir: {token: SECRET, token_file: f}", "", "give only one"},
		{"", "FHIR_AUTH=azure-workload", "needs fhir.scope"},
		{"", "QUEUES_INTAKE=fhir-events", "operator's own"},
		{"", "INTAKE_LISTEN=:8080", "needs a credential"},
		{"", "RENEW_SUBSCRIBE=perhaps", `"perhaps" is neither true nor false`},
		{"", "LOG_LEVEL=loud", `"loud" is not one of debug, info, warn, error`},
		{"", "INTERVAL=1ms", "1ms is less than the least allowed, 10ms"},
		{"", "ADMIN_LISTEN=9090", `"9090" is not host:port`},
		{"", "FHIR_CA_FILE=config.go", "config.go holds no PEM certificate"},
		{"", "FHIR_CA_FILE=/no/such/file", "no such file"},
		{"", "FHIR_AUTH=oauth2", "needs fhir.token_url, fhir.client_id and fhir.client_secret"},
		{"", "FHIR_CLIENT_SECRET=SECRET", "need fhir.auth set to oauth2"},
		{"", "INTAKE_ENTRA_AUDIENCE=a", "need each other"},
		{"queues.url: http://q", "QUEUES_CONNECTION_STRING=SECRET", "are both set"},
		{"renew: {subscribe: true}", "", "needs database.url"},
	} {
		var env []string
		if c[1] != "" {
			env = append(env, c[1])
		}
		cfg, err := load(t, c[0], env)
		if err == nil {
			err = cfg.CheckRun()
		}
		if err == nil || !strings.Contains(err.Error(), c[2]) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%v: got %v", c, err)
		}
	}
}

func TestTheReferenceIsCurrent(t *testing.T) {
	const path, header = "../docs/settings.md", "| Key | Default | Meaning |\n|---|---|---|\n"
	table := header
	for _, s := range Settings() {
		key, fallback := "`"+s.Key+"`", ""
		if s.Secret() {
			key += ", `" + s.Key + fileSuffix + "`"
		}
		if s.Flag != "" {
			key += ", `--" + s.Flag + "`"
		}
		if s.Default != "" {
			fallback = "`" + s.Default + "`"
		}
		if s.Shared {
			s.Help += " Shared."
		}
		table += fmt.Sprintf("| %s | %s | %s |\n", key, fallback, s.Help)
	}
	before, rest, _ := strings.Cut(rig.ProjectFile(t, "docs/settings.md"), header)
	current, after, _ := strings.Cut(rest, "\n\n")
	if *update {
		rig.Must(t, os.WriteFile(path, []byte(before+table+"\n"+after), 0o644))
	} else if header+current+"\n" != table {
		t.Error("docs/settings.md is stale: run go test ./config -update")
	}
}
