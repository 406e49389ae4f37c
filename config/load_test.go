package config

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/fhiroperator/fhir-operator/dev/rig"
)

// sources is what each place says. The file is c.yaml, and the files a and b hold from-a and from-b.
type sources struct {
	deployed        map[string]string
	file, env, flag string
}

// outcome is what read takes from the configuration, or else the error.
func (s sources) outcome(t *testing.T, read func(*Config) string) string {
	t.Chdir(rig.Folder(t, "c.yaml", s.file, "a", "from-a", "b", "from-b"))
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "OPERATOR_") {
			t.Setenv(name, "")
		}
	}
	for pair := range strings.FieldsSeq(s.env) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv("OPERATOR_"+name, value)
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	AddFlags(flags)
	rig.Must(t, flags.Parse(strings.Fields("--config c.yaml "+s.flag)))
	c, err := Load(flags, s.deployed)
	if err != nil {
		return err.Error()
	}
	return read(c)
}

func TestTheStrongestSourceChoosesBetweenASecretAndItsFile(t *testing.T) {
	const (
		direct = "database.url: file\n"
		inFile = "database.url_file: a\n"
		both   = ": database.url: database.url_file is set too: give only one"
	)
	for _, c := range []struct {
		given sources
		want  string
	}{
		{sources{}, ""},
		{sources{file: direct}, "file"},
		{sources{file: inFile}, "from-a"},
		{sources{file: direct + inFile}, "c.yaml:1" + both},
		{sources{file: inFile + direct}, "c.yaml:2" + both},
		{sources{file: direct, env: "DATABASE_URL_FILE=b"}, "from-b"},
		{sources{file: inFile, env: "DATABASE_URL_FILE=b"}, "from-b"},
		{sources{file: inFile, env: "DATABASE_URL=env"}, "env"},
		{sources{file: inFile, env: "DATABASE_URL="}, "from-a"},
		{sources{file: direct + inFile, env: "DATABASE_URL=env"}, "env"},
		{sources{file: direct + inFile, env: "DATABASE_URL_FILE=b"}, "from-b"},
		{sources{env: "DATABASE_URL=env DATABASE_URL_FILE=b"}, "OPERATOR_DATABASE_URL" + both},
		{sources{env: "DATABASE_URL=env DATABASE_URL_FILE=b", flag: "--database-url=flag"}, "flag"},
		{sources{file: inFile, flag: "--database-url=flag"}, "flag"},
		{sources{env: "DATABASE_URL_FILE=b", flag: "--database-url="}, ""},
	} {
		t.Run("", func(t *testing.T) {
			got := c.given.outcome(t, func(cfg *Config) string {
				url, err := cfg.Database.URL.Value()
				rig.Must(t, err)
				return url
			})
			if got != c.want {
				t.Errorf("%+v: got %q, want %q", c.given, got, c.want)
			}
		})
	}
}

func TestAMistakeNamesThePlaceThatWon(t *testing.T) {
	const (
		notAURL  = ": fhir.url: it must be a URL that starts with http:// or https://"
		tooShort = ": interval: 1ms is less than the least allowed, 10ms"
		noFile   = ": fhir.token_file: open none: no such file or directory"
	)
	deployed := map[string]string{"interval": "1ms", "recheck": "not shared"}
	for _, c := range []struct {
		given sources
		want  string
	}{
		{sources{file: "fhir.url: x"}, "c.yaml:1" + notAURL},
		{sources{file: "fhir.url: x", env: "FHIR_URL=y"}, "OPERATOR_FHIR_URL" + notAURL},
		{sources{file: "fhir.url: x", env: "FHIR_URL=y", flag: "--fhir-url=z"}, "--fhir-url" + notAURL},
		{sources{file: "fhir.url: x", env: "FHIR_URL=y", flag: "--fhir-url=http://z"}, "5m0s"},
		{sources{deployed: deployed}, "the Deployment's settings" + tooShort},
		{sources{deployed: deployed, file: "interval: 1ms"}, "c.yaml:1" + tooShort},
		{sources{deployed: deployed, file: "interval: 1h"}, "1h0m0s"},
		{sources{deployed: deployed, env: "INTERVAL=2h"}, "2h0m0s"},
		{sources{file: "interval: ''"}, "c.yaml:1: interval: the value is empty"},
		{sources{file: "\nfhir.token_file: none"}, "c.yaml:2" + noFile},
		{sources{file: "fhir.token: t", env: "FHIR_TOKEN_FILE=none"}, "OPERATOR_FHIR_TOKEN_FILE" + noFile},
		{sources{file: "fhir: {url: x}\nfhir.url: y"}, "c.yaml:2: fhir.url is already set at c.yaml:1"},
		{sources{file: "owner_file: a"}, "c.yaml:1: unknown key owner_file: docs/settings.md lists them all"},
		{sources{file: "interval: 1ms\nfhir.url: x"}, "c.yaml:2" + notAURL + "\nc.yaml:1" + tooShort},
	} {
		t.Run("", func(t *testing.T) {
			got := c.given.outcome(t, func(cfg *Config) string { return cfg.Interval.String() })
			if got != c.want {
				t.Errorf("%+v: got %q, want %q", c.given, got, c.want)
			}
		})
	}
}
