package feed

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// Stretch is a window of a type's history that has been read whole, with the number of versions that it had.
type Stretch struct {
	Window
	Versions int `json:"versions"`
}

// Joined is the one stretch that some make up, which follow one another.
func Joined(stretches []Stretch) Stretch {
	whole := Stretch{Window: Window{stretches[0].From, stretches[len(stretches)-1].To}}
	for _, s := range stretches {
		whole.Versions += s.Versions
	}
	return whole
}

// HasGrown reports whether a stretch may have more versions now, as it has after a late commit. It downloads next to
// nothing.
func (f Feed) HasGrown(ctx context.Context, s Stretch) (bool, error) {
	return f.exceeds(ctx, s.Window, s.Versions)
}

// HasChanged also reports one that has fewer, as it has after an expunge.
func (f Feed) HasChanged(ctx context.Context, s Stretch) (bool, error) {
	hasGrown, err := f.HasGrown(ctx, s)
	if err != nil || hasGrown || s.Versions == 0 {
		return hasGrown, err
	}
	hasAll, err := f.exceeds(ctx, s.Window, s.Versions-1)
	return !hasAll, err
}

func (f Feed) exceeds(ctx context.Context, w Window, versions int) (bool, error) {
	exceeds, err := f.Dialect.Exceeds(ctx, f.Source, w, versions)
	if fhir.Rejected(err) {
		return false, errors.Join(ErrNoHistory, err)
	}
	return exceeds, err
}

// surveyor counts the versions in a window, as a history lists them: newest first.
type surveyor struct {
	window Window
	// cuts are the times that part the versions so far, each with how many are from then on. A delete has no time, so
	// there is none next to one.
	cuts     []cut
	versions int
	// previous is the time of the last version, or zero if that had none. lowest is the earliest so far.
	previous, lowest time.Time
	// isSpoilt says that the pages cannot be counted on.
	isSpoilt bool
}

type cut struct {
	at    time.Time
	newer int
}

func newSurveyor(w Window) surveyor { return surveyor{window: w, previous: w.To, lowest: w.To} }

func (s *surveyor) add(e fhir.Entry) {
	var at time.Time
	if e.State == fhir.Present {
		at = timeOf(e)
		s.isSpoilt = s.isSpoilt || !s.window.Contains(at) || at.After(s.lowest)
		s.lowest = at
		if at.Before(s.previous) {
			s.cuts = append(s.cuts, cut{at.Add(Tick), s.versions})
		}
	}
	s.previous = at
	s.versions++
}

// stretches are in order, and grow about fourfold into the past. A late commit is seldom very late, so the one that it
// falls into is small.
func (s *surveyor) stretches() (stretches []Stretch) {
	if s.isSpoilt {
		return nil
	}
	cuts := append(s.cuts, cut{s.window.From, s.versions})
	end := cut{at: s.window.To}
	for i, c := range cuts {
		canGoOn := i+1 < len(cuts) && cuts[i+1].newer <= 4*end.newer
		if !canGoOn && c.at.Before(end.at) {
			stretches = append(stretches, Stretch{Window{c.at, end.at}, c.newer - end.newer})
			end = c
		}
	}
	slices.Reverse(stretches)
	return stretches
}
