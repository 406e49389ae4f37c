package manifests

import (
	"errors"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

var (
	placeholder  = regexp.MustCompile(`\$\{([^}]*)\}`)
	sourceSyntax = regexp.MustCompile(`^([\w.-]+|file:.+)$`)
)

// Sources says what becomes of the places that a manifest names for its secrets.
type Sources int

const (
	// LeaveSources reads none.
	LeaveSources Sources = iota
	// ReadSources takes a secret that is absent for a mistake.
	ReadSources
	// ReadPresentSources lets any value meet a secret that is absent. What it loads must never be written.
	ReadPresentSources
)

// Secrets says, for each owner, what becomes of the sources of its channels' secrets.
type Secrets func(owner string) Sources

// NoSecrets suits a command that neither compares nor writes a channel.
func NoSecrets(string) Sources { return LeaveSources }

// expand replaces ${NAME} with a variable of the environment, and ${file:PATH} with a file's text.
func (l *loader) expand(at *yaml.Node, text string, sources Sources) string {
	if sources == LeaveSources {
		return text
	}
	text, kept := strings.CutSuffix(text, subscriptions.Keep)
	text = placeholder.ReplaceAllStringFunc(text, func(source string) string { return l.secret(at, source, sources) })
	if kept {
		return text + subscriptions.Keep
	}
	return text
}

func (l *loader) secret(at *yaml.Node, source string, sources Sources) string {
	name := source[len("${") : len(source)-len("}")]
	secret := input.NewSecret(os.Getenv(name))
	if path, ok := strings.CutPrefix(name, "file:"); ok {
		secret = input.SecretFile(path)
	}
	value, err := secret.Value()
	isAbsent := err == nil && value == "" || errors.Is(err, fs.ErrNotExist)
	switch {
	case isAbsent && !sourceSyntax.MatchString(name):
		l.Errorf(at, "%s is none of ${NAME}, ${file:PATH} and ${var:NAME}", source)
	case isAbsent && l.variables[strings.ToUpper(name)] != "":
		const message = "%s is a secret in the environment, which is not set: for the variable, write ${var:%s}"
		l.Errorf(at, message, source, name)
	case isAbsent && sources == ReadPresentSources:
		if !slices.Contains(l.set.AbsentSecrets, source) {
			l.set.AbsentSecrets = append(l.set.AbsentSecrets, source)
		}
		return subscriptions.Unseen
	case err != nil:
		l.Errorf(at, "%v", err)
	case isAbsent:
		l.Errorf(at, "the environment variable %s is not set", name)
	}
	return value
}
