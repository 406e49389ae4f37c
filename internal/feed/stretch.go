package feed

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// Stretch is a window of a type's history that has been read whole, with the number of versions that it had.
type Stretch struct {
	Window
	Versions int `json:"versions"`
	// Deleted are the ids of the deletes among them, which no stored version has the time of. ManyDeleted stands in
	// for more than fewDeletes.
	Deleted     []string `json:"deleted,omitempty"`
	ManyDeleted bool     `json:"manyDeleted,omitempty"`
}

// fewDeletes is how many are cheaper to look up one by one than to read their stretch again.
const fewDeletes = 20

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

func (f Feed) exceeds(ctx context.Context, w Window, versions int) (exceeds bool, err error) {
	err = f.shrinking(func(s Source) (err error) {
		exceeds, err = f.Dialect.Exceeds(ctx, s, w, versions)
		return err
	})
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
	deletes  []deletion
	// previous is the time of the last version, or zero if that had none. lowest is the earliest so far.
	previous, lowest time.Time
	// isSpoilt says that the pages cannot be counted on.
	isSpoilt bool
}

type cut struct {
	at    time.Time
	newer int
}

// deletion is a delete, with how many versions are newer.
type deletion struct {
	id    string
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
	} else {
		s.deletes = append(s.deletes, deletion{strings.Clone(e.ID), s.versions})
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
	cuts := slices.Concat(s.cuts, []cut{{s.window.From, s.versions}})
	end := cut{at: s.window.To}
	for i, c := range cuts {
		canGoOn := i+1 < len(cuts) && cuts[i+1].newer <= 4*end.newer
		if !canGoOn && c.at.Before(end.at) {
			stretches = append(stretches, s.between(c, end))
			end = c
		}
	}
	slices.Reverse(stretches)
	return stretches
}

func (s *surveyor) between(start, end cut) Stretch {
	stretch := Stretch{Window: Window{start.at, end.at}, Versions: start.newer - end.newer}
	for _, d := range s.deletes {
		if end.newer <= d.newer && d.newer < start.newer {
			stretch.Deleted = append(stretch.Deleted, d.id)
		}
	}
	if len(stretch.Deleted) > fewDeletes {
		stretch.Deleted = nil
		stretch.ManyDeleted = true
	}
	return stretch
}
