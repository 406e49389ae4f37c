package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

const (
	// maxRounds bounds the rounds that follow repairs. After a restore, each mends at least a quarter of what is left.
	maxRounds = 60
	// maxVisits is how often one window is read again before its difference counts as unexplained.
	maxVisits = 5
	// maxRecounts is how often a span is counted again, in the hope of a quiet moment, before it is cut smaller.
	maxRecounts = 3
)

// census is the count check of one type, in one sweep.
//
// It counts a few spans of time on the server and in each view. A span that differs is cut into smaller ones, down to
// windows of about a page, which are read again and compared id by id. What still differs then is explained, and the
// explanation is stored, so that the next count agrees.
type census struct {
	sweep  *sweep
	ledger Ledger
	books  books
	// caughtUp is the server's time from which changes may not be stored yet.
	caughtUp time.Time
	// reloaded are the spans that have been read whole because most of them was missing.
	reloaded []feed.Window
	restore  restoreWatch
}

// prove runs the count check.
func (s *sweep) prove(ctx context.Context, targets []projection.Target) error {
	c := census{sweep: s, ledger: s.mirror.Store, caughtUp: s.now}
	for _, t := range targets {
		c.books = append(c.books, &book{target: t})
	}
	counted, err := c.run(ctx)
	if errors.Is(err, feed.ErrNoCounts) {
		counted = Counted{Refused: true}
		s.unreadable.report(s.record, targets...)
	} else if err != nil {
		return err
	}
	if err := s.mirror.Store.NoteCount(ctx, idsOf(targets), counted); err != nil {
		return err
	}
	for _, b := range c.books {
		s.record.tally(b.target, func(t *report.Tally) { // A view that is being rebuilt has two books.
			switch {
			case counted.Refused:
				t.Count = report.CountRefused
			case len(b.explained) > 0:
				t.Count = report.CountExplained
			default:
				t.Count = cmp.Or(t.Count, report.CountAgrees)
			}
		})
	}
	return nil
}

// run counts the routine spans, and goes on to mend only if they leave any doubt.
func (c *census) run(ctx context.Context) (Counted, error) {
	doubtful, err := c.openBooks(ctx)
	if err != nil {
		return Counted{}, err
	}
	scope, err := c.chooseScope(ctx)
	if err != nil {
		return Counted{}, err
	}
	counted := Counted{At: c.sweep.now, NextPart: scope.nextPart}
	c.restore.newestKnown, err = c.newestKnown(ctx, scope)
	if err != nil {
		return counted, err
	}
	spans := c.routineSpans(scope)
	readings, err := c.count(ctx, spans)
	if err != nil {
		return counted, err
	}
	for i, b := range c.books {
		for _, r := range readings {
			b.counted += r.storedBefore[i]
		}
	}
	if len(doubtful) > 0 {
		if err := c.mendAll(ctx, doubtful); err != nil {
			return counted, err
		}
		readings, err = c.count(ctx, c.books.enclose(spans))
		if err != nil {
			return counted, err
		}
	}
	// On a type at rest, no change is likely to have fallen between the catch-up and the count.
	isAtRest := c.sweep.entriesRead.Load() == 0
	if isAtRest && !slices.ContainsFunc(readings, c.books.differs) && !c.restore.needsFineCount() {
		return counted, nil
	}
	return counted, c.converge(ctx, scope, readings)
}

// converge finds and mends what differs, and after a restore counts again for as long as that takes a repair.
func (c *census) converge(ctx context.Context, in scope, readings []reading) error {
	for range maxRounds {
		windows, err := c.narrow(ctx, readings)
		if err != nil {
			return err
		}
		if err := c.mendAll(ctx, windows); err != nil || !c.restore.needsFineCount() {
			return err
		}
		c.restore.noteFineCount()
		spans, err := c.fineSpans(ctx, in)
		if err != nil {
			return err
		}
		readings, err = c.count(ctx, spans)
		if err != nil {
			return err
		}
	}
	return errors.New("the counts keep differing from the server's, whatever is repaired: run operator verify")
}

// narrow returns the smallest windows that are not proved, in order.
func (c *census) narrow(ctx context.Context, readings []reading) (windows []feed.Window, err error) {
	recounts := map[feed.Window]int{}
	for len(readings) > 0 {
		if err := c.recount(ctx, readings); err != nil {
			return nil, err
		}
		var next []feed.Window
		for _, r := range readings {
			agrees := !c.books.differs(r)
			if agrees && !r.shifted() {
				continue
			}
			if agrees && recounts[r.span] < maxRecounts {
				recounts[r.span]++
				next = append(next, r.span)
				continue
			}
			parts, err := c.divide(ctx, r)
			if err != nil {
				return nil, err
			}
			if len(parts) == 0 {
				windows = append(windows, r.span)
			}
			next = append(next, parts...)
		}
		readings, err = c.count(ctx, next)
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(windows, func(a, b feed.Window) int { return a.From.Compare(b.From) })
	return windows, nil
}

// divide returns the spans to count in place of one that is not proved, or none if it is to be read as it is.
func (c *census) divide(ctx context.Context, r reading) ([]feed.Window, error) {
	f := c.sweep.feed
	if max(r.server, slices.Max(r.storedBefore)) <= f.PageSize {
		return nil, nil
	}
	wasReloaded := slices.ContainsFunc(c.reloaded, func(w feed.Window) bool { return w.Contains(r.span.From) })
	isMostlyMissing := c.books.leastExpected(r) < r.server/2
	if isMostlyMissing && !wasReloaded { // A load is faster than narrowing down, and finds the times to cut at.
		c.reloaded = append(c.reloaded, r.span)
		return []feed.Window{r.span}, f.Current(ctx, r.span, c.sweep.sink(c.books.targets()))
	}
	cuts, err := c.cutsOf(ctx, r)
	if err != nil {
		return nil, err
	}
	parts := c.books.cut(r.span, cuts)
	if len(parts) == 1 {
		return nil, nil
	}
	return parts, nil
}

// mendAll mends windows until their counts agree.
func (c *census) mendAll(ctx context.Context, windows []feed.Window) (err error) {
	const unexplained = "the server's count from %s to %s differs from what it lists and gives, and nothing explains it"
	for visit := 0; len(windows) > 0; visit++ {
		if visit == maxVisits {
			return fmt.Errorf(unexplained, fhir.Instant(windows[0].From), fhir.Instant(windows[0].To))
		}
		if err := c.mend(ctx, windows); err != nil {
			return err
		}
		windows, err = c.stillDiffering(ctx, windows)
		if err != nil {
			return err
		}
	}
	return nil
}

// stillDiffering counts windows that have been mended. For one that has shifted, the comparison by id stands
// unless the count contradicts it.
func (c *census) stillDiffering(ctx context.Context, windows []feed.Window) ([]feed.Window, error) {
	readings, err := c.count(ctx, windows)
	if err != nil || !slices.ContainsFunc(readings, c.books.differs) {
		return nil, err
	}
	if err := c.recount(ctx, readings); err != nil {
		return nil, err
	}
	return spansOf(where(readings, c.books.differs)), nil
}
