package deliveries

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/reconcile"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// Saw implements reconcile.Witness. What fails here is made up at the next look, from the server's record.
func (t *Tracker) Saw(ctx context.Context, sightings []reconcile.Sighting) {
	if t.Ledger == nil {
		return
	}
	tracings, _ := t.traceSightings(ctx, sightings, func(Receiver) bool { return false })
	_ = t.Ledger.SaveTracings(ctx, tracings)
}

// traceDeclared looks at the Subscriptions. With an error it still returns the tracings of those that it could follow.
func (t *Tracker) traceDeclared(ctx context.Context, scope Scope) ([]Tracing, error) {
	declared := scope.Declared
	observed, err := reconcile.Observe(ctx, t.FHIR, declared, nil)
	if err != nil {
		return nil, err
	}
	sightings := make([]reconcile.Sighting, len(declared))
	for i, d := range declared {
		sightings[i] = reconcile.Sighting{Declared: d, Observed: observed[i]}
	}
	return t.traceSightings(ctx, sightings, scope.hasLetGo)
}

func (t *Tracker) traceSightings(
	ctx context.Context,
	sightings []reconcile.Sighting,
	isLetGo func(Receiver) bool,
) ([]Tracing, error) {
	tracks, err := t.Ledger.Tracks(ctx)
	if err != nil {
		return nil, err
	}
	var tracings []Tracing
	for _, track := range tracks {
		if isLetGo(track.Receiver) {
			track.Looked = t.now()
			tracings = append(tracings, Tracing{Track: track, Step: Ended})
		}
	}
	var inquiries []*inquiry
	declarations := map[*inquiry]subscriptions.Declared{}
	for _, s := range sightings {
		// What the operator's own Subscriptions lose, a sweep makes up for.
		if s.Observed.Doubt != nil || s.Declared.Owner == subscriptions.IntakeOwner {
			continue
		}
		receiver := ofDeclared(s.Declared)
		i := slices.IndexFunc(tracks, func(track Track) bool { return track.Receiver.is(receiver) })
		if i < 0 {
			tracings = append(tracings, firstTracing(s)...)
			continue
		}
		track, isChanged := moveOn(tracks[i], s)
		switch {
		case s.Declared.Absent:
			tracings = append(tracings, Tracing{Track: track, Step: Ended})
		case !isChanged:
			tracings = append(tracings, Tracing{Track: track, Step: Advanced})
		default:
			q := &inquiry{track: track, now: s.Observed.Now, listed: idsOf(s.Observed.Copies)}
			inquiries = append(inquiries, q)
			declarations[q] = s.Declared
		}
	}
	retraced, err := t.retraceDeclared(ctx, inquiries, declarations)
	return append(tracings, retraced...), err
}

func idsOf(copies []subscriptions.Live) []string {
	ids := make([]string, len(copies))
	for i, live := range copies {
		ids[i] = live.ID
	}
	return ids
}

func sightOf(s reconcile.Sighting) string {
	var copies []string
	for _, live := range s.Observed.Copies {
		hasExpired := !live.End.IsZero() && live.End.Before(s.Observed.Now)
		copies = append(copies, fmt.Sprint(live.ID, "/", live.Version, " ", live.Status, " ", hasExpired))
	}
	slices.Sort(copies)
	return fmt.Sprint(copies, s.Declared.Criteria)
}

// firstTracing has none until a copy delivers as declared. Before that, no declaration was in force.
func firstTracing(s reconcile.Sighting) []Tracing {
	d, now := s.Declared, s.Observed.Now
	i := slices.IndexFunc(s.Observed.Copies, d.IsDeliveredBy)
	if i < 0 {
		return nil
	}
	live := s.Observed.Copies[i]
	return []Tracing{{Step: Advanced, Track: Track{
		Receiver: ofDeclared(d), Since: live.Updated, Looked: now,
		Working: Working{live.ID, live.Version, live.Updated}, Through: now, Delivering: true,
		Criteria: d.Criteria, Queue: live.Channel.Queue(), Copies: idsOf(s.Observed.Copies), Sight: sightOf(s),
	}}}
}

// moveOn adds what a sighting shows by itself, and says whether the server's record must be read.
func moveOn(track Track, s reconcile.Sighting) (_ Track, isChanged bool) {
	d, now := s.Declared, s.Observed.Now
	// One that has lost its tag still delivers, and no sighting shows what becomes of it.
	isUnlisted := track.Delivering && !slices.Contains(idsOf(s.Observed.Copies), track.Working.ID)
	isChanged = track.Sight != sightOf(s) || isUnlisted
	track.Receiver = ofDeclared(d)
	track.Looked = now
	track.Sight = sightOf(s)
	track.Criteria = cmp.Or(track.Criteria, d.Criteria)
	if track.Delivering && !isChanged {
		track.Through = now
	}
	if subscriptions.SameCriteria(track.Criteria, d.Criteria) {
		track.Redeclared = time.Time{}
	} else if track.Redeclared.IsZero() {
		track.Redeclared = now
	}
	return track, isChanged
}

func (t *Tracker) retraceDeclared(
	ctx context.Context,
	inquiries []*inquiry,
	declarations map[*inquiry]subscriptions.Declared,
) (tracings []Tracing, err error) {
	if err := t.readRecords(ctx, inquiries); err != nil {
		return nil, err
	}
	for _, q := range inquiries {
		if q.hasDeleted() {
			q.unseenSince = q.track.Through
		}
	}
	t.readUnseen(ctx, inquiries, func(live subscriptions.Live) (owners []*inquiry) {
		for _, q := range inquiries {
			if live.Carries(q.track.Receiver.Tag) {
				owners = append(owners, q)
			} else if !q.has(live.ID) && isTwin(declarations[q], live) {
				q.hasTwin = true
			}
		}
		return owners
	})
	for _, q := range inquiries {
		if q.err == nil && !q.hasTwin {
			q.hasTwin, q.err = t.hasTwin(ctx, declarations[q], q.listed)
		}
		if q.err != nil {
			err = errors.Join(err, q.err)
			continue
		}
		tracings = append(tracings, concludeDeclared(q, declarations[q]))
	}
	return tracings, err
}

func concludeDeclared(q *inquiry, d subscriptions.Declared) Tracing {
	expected := expectation{declared: d, track: q.track}
	if working, ok := q.version(q.track.Working); ok {
		expected.channels = append(expected.channels, working.AsDeclared())
	}
	q.judge = expected.judge
	tracing := q.conclude()
	if working, ok := q.version(tracing.Track.Working); ok {
		tracing.Track.Queue = working.Channel.Queue()
	}
	if !q.track.Redeclared.IsZero() {
		tracing.Gaps = redeclare(tracing.Gaps, q.track.Redeclared, d.Criteria)
	}
	if subscriptions.SameCriteria(tracing.Track.Criteria, d.Criteria) {
		tracing.Track.Redeclared = time.Time{}
	}
	return tracing
}

// version finds the one that was current at a time, if the record has it.
func (q *inquiry) version(w Working) (live subscriptions.Live, ok bool) {
	for _, r := range q.records {
		for _, v := range r.versions {
			if r.id == w.ID && v.State == fhir.Present && !v.Updated.After(w.At) {
				live, _ = subscriptions.ParseLive(v.JSON)
			}
		}
	}
	return live, live.ID != ""
}

// redeclare measures what of the gaps lies after a time against new criteria.
func redeclare(gaps []Gap, at time.Time, criteria string) (measured []Gap) {
	for _, gap := range gaps {
		before, after := gap, gap
		before.Until = at
		after.Since = latest(gap.Since, at)
		after.Criteria = criteria
		switch {
		case !gap.lasts() && !gap.Until.After(at):
			measured = append(measured, gap)
		case gap.Since.Before(at):
			measured = append(measured, before, after)
		default:
			measured = append(measured, after)
		}
	}
	return measured
}
