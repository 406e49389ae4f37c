package feed

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// Dialect is one kind of server's way of paging. Its methods read in sequence, and never call Sink.Reached.
type Dialect interface {
	// Windows cuts a span into windows, in order and with none left out.
	Windows(ctx context.Context, s Source, span Window) iter.Seq2[Window, error]
	// Search reads the resources that last changed in a window, while others may be leaving it.
	Search(ctx context.Context, s Source, w Window, sink Sink) error
	// Relist reads a small window in which the server has just counted so many, and stops for no lesser reason.
	Relist(ctx context.Context, s Source, w Window, count int, sink Sink) error
	// Latest reads the newest page of the versions since a time, and says whether those were all.
	Latest(ctx context.Context, s Source, since time.Time, sink Sink) (all bool, err error)
	// History reads every version written in a window, deletes included. It returns errUnreliable, or
	// fhir.ErrEndless, if the pages show that some may have been left out.
	History(ctx context.Context, s Source, w Window, sink Sink) error
}

var errUnreliable = errors.New("the history's pages do not add up")

// The names of the dialects, as the setting fhir.dialect and the database have them.
const (
	nameHAPI      = "hapi"
	nameMicrosoft = "microsoft"
)

// Named returns a dialect by its name.
func Named(name string) Dialect {
	if name == nameMicrosoft {
		return Microsoft{}
	}
	return HAPI{}
}

// Detect names a server's dialect, going by its CapabilityStatement.
func Detect(ctx context.Context, client *fhir.Client) (string, error) {
	capabilities, err := client.Capabilities(ctx)
	if err != nil {
		return "", err
	}
	switch software := strings.ToLower(capabilities.Software); {
	case strings.Contains(software, "medplum") || strings.Contains(software, "google"):
		return "", fmt.Errorf("%s has neither integer versions nor a history for each type, so it cannot be projected",
			capabilities.Software)
	case strings.Contains(software, "microsoft") || strings.Contains(software, "azure"):
		return nameMicrosoft, nil
	}
	return nameHAPI, nil
}
