package feed

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// Dialect is one kind of server's way of paging. Its methods read in sequence, and never call Sink.Reached or
// Sink.Finished.
type Dialect interface {
	// Windows cuts a span into windows, in order and with none left out.
	Windows(ctx context.Context, s Source, span Window) iter.Seq2[Window, error]
	// Search reads the resources that last changed in a window, while others may be leaving it.
	Search(ctx context.Context, s Source, w Window, sink Sink) error
	// Relist reads a small window in which the server has just counted so many, and stops for no lesser reason.
	Relist(ctx context.Context, s Source, w Window, count int, sink Sink) error
	// Latest is History for a span that is likely to have few versions. It stops early if there are too many to read
	// in sequence.
	Latest(ctx context.Context, s Source, span Window, sink Sink) (all bool, err error)
	// Exceeds reports whether a window may have more than so many versions.
	Exceeds(ctx context.Context, s Source, w Window, versions int) (bool, error)
	// History reads every version written in a window, deletes included. It returns errUnreliable, or
	// fhir.ErrEndless, if the pages show that some may have been left out.
	History(ctx context.Context, s Source, w Window, sink Sink) error
}

var errUnreliable = errors.New("the history's pages do not add up")

// server is a kind of FHIR server that has a dialect.
type server struct {
	// name is what the setting fhir.dialect and the database call it.
	name    string
	dialect Dialect
	// software has the words by which its CapabilityStatement is known.
	software []string
}

// servers has an entry for each dialect. The first is also taken for any server that is not known.
func servers() []server {
	return []server{
		{name: "hapi", dialect: HAPI{}},
		{name: "microsoft", dialect: Microsoft{}, software: []string{"microsoft", "azure"}},
	}
}

func serverThat(matches func(server) bool) server {
	known := servers()
	if i := slices.IndexFunc(known, matches); i >= 0 {
		return known[i]
	}
	return known[0]
}

// Names lists the dialects.
func Names() (names []string) {
	for _, s := range servers() {
		names = append(names, s.name)
	}
	return names
}

// Named returns a dialect by its name.
func Named(name string) Dialect {
	return serverThat(func(s server) bool { return s.name == name }).dialect
}

// Detect names a server's dialect, going by its CapabilityStatement.
func Detect(ctx context.Context, client *fhir.Client) (string, error) {
	capabilities, err := client.Capabilities(ctx)
	if err != nil {
		return "", err
	}
	isMentioned := func(word string) bool { return strings.Contains(strings.ToLower(capabilities.Software), word) }
	if isMentioned("medplum") || isMentioned("google") {
		return "", fmt.Errorf("%s has neither integer versions nor a history for each type, so it cannot be projected",
			capabilities.Software)
	}
	return serverThat(func(s server) bool { return slices.ContainsFunc(s.software, isMentioned) }).name, nil
}
