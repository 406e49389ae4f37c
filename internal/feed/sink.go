package feed

import (
	"context"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// Sink takes what a feed reads. Its functions are called from several goroutines at once.
type Sink struct {
	// Page may see an entry more than once, and one that has left its window since the server sorted it.
	Page func(ctx context.Context, entries []fhir.Entry) error
	// Unreadable, if set, is told of a resource that the server cannot load, perhaps more than once. The id is empty
	// if the server does not name it.
	Unreadable func(id string)
	// Reached, if set, is told each time that everything before a later time has been taken.
	Reached func(ctx context.Context, t time.Time) error
	// Finished, if set, is told of each window that has been taken whole, in any order.
	Finished func(ctx context.Context, w Window) error
	// Listed, if set, is told how many versions a history had, wherever its pages have shown that. It may be told of a
	// time twice.
	Listed func(stretches []Stretch)
}

func (s Sink) page(ctx context.Context, entries []fhir.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	return s.Page(ctx, entries)
}

func (s Sink) unreadable(ids ...string) {
	if s.Unreadable == nil {
		return
	}
	for _, id := range ids {
		s.Unreadable(id)
	}
}

func (s Sink) listed(stretches []Stretch) {
	if s.Listed != nil {
		s.Listed(stretches)
	}
}

func (s Sink) finished(ctx context.Context, w Window) error {
	if s.Finished == nil {
		return nil
	}
	return s.Finished(ctx, w)
}

func (s Sink) reached(ctx context.Context, t time.Time) error {
	if s.Reached == nil {
		return nil
	}
	return s.Reached(ctx, t)
}
