package config

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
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
	tokenFile := filepath.Join(rig.Folder(t, "token", "\ufefffrom-a-file\r\n"), "token")
	c, err := load(
		t,
		"fhir:\n  url: http://file\n  token: inline\nowner: file\nrenew.window: 1d12h\nintake: {key: [010, b]}\nrecheck: 0s\n",
		[]string{
			"FHIR_URL=http://env",
			"OWNER= env ",
			"FHIR_TOKEN_FILE=" + tokenFile,
			"FHIR=section",
			"SERVICE_PORT=80",
		},
		"--fhir-url",
		"HTTP://Flag/fhir/",
	)
	rig.Must(t, err)
	token, _ := c.FHIR.Token.Value()
	key, _ := c.Intake.Key.Value()
	if got := fmt.Sprintln(
		c.FHIR.URL,
		c.Owner,
		token,
		key,
		c.Renew.Window,
		c.Recheck,
		c.Interval,
	); got != "http://flag/fhir env from-a-file 010,b 36h0m0s 0s 5m0s\n" {
		t.Error(got)
	}
	if !strings.Contains(strings.Join(c.Warnings, ""), "OPERATOR_SERVICE_PORT is not a setting") {
		t.Errorf("warnings: %v", c.Warnings)
	}
	rig.Must(t, os.WriteFile(tokenFile, []byte("rotated"), 0o600))
	rig.Eventually(t, "the rotated token is read", func() bool {
		token, _ := c.FHIR.Token.Value()
		return token == "rotated"
	})
	if next := c.Renew.Schedule.Next(
		time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC),
	); next.Format(
		time.RFC3339,
	) != "2027-01-03T02:00:00Z" {
		t.Errorf("the next renewal is at %v", next)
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
	got := fmt.Sprintln(
		c.Renew.Window,
		c.Renew.Queue,
		c.Renew.Subscribe,
		strings.Contains(fmt.Sprint(pod.Shared), "SECRET"),
	)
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
