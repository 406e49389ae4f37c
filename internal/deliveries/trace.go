package deliveries

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/parallel"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// lateCommit is how long before it shows a write may be dated.
const lateCommit = time.Minute

// Track is how far a receiver's Subscriptions have been followed. Its times are the server's.
type Track struct {
	Receiver Receiver
	// Since is when that began, and Looked when they were last looked at.
	Since, Looked time.Time
	// Working is the last version that delivered just what it should. It is known to have done so until Through.
	Working    Working
	Through    time.Time
	Delivering bool
	// Criteria and Queue are those of the declaration that it met.
	Criteria, Queue string
	// Redeclared is when other criteria were first seen declared, which no version has met yet.
	Redeclared time.Time
	// Copies are the ids of all that have been seen since Working.
	Copies []string
	// Sight is the same for two looks that found the same.
	Sight string
}

// Working is one version of one Subscription, and a time at which it was current.
type Working struct {
	ID, Version string
	At          time.Time
}

// Tracing is what one look adds to the ledger.
type Tracing struct {
	Track Track
	Step  Step
	// Gaps replace those that the receiver's own record has shown since From.
	Gaps []Gap
	From time.Time
}

// Step is what a tracing does to its track.
type Step int

// The steps.
const (
	// Advanced: nothing has changed, or the track is new.
	Advanced Step = iota
	// Retraced: the gaps have been worked out again.
	Retraced
	// Ended: the receiver should get nothing more, so its gaps end when it was looked at, and its track goes.
	Ended
)

// overlay returns the gaps as they will be once the tracing is saved.
func (tr Tracing) overlay(gaps []Gap) []Gap {
	if tr.Step != Retraced {
		return gaps
	}
	isReplaced := func(g Gap) bool {
		return g.Receiver.is(tr.Track.Receiver) && !g.Cause.IsOutage() && !g.Since.Before(tr.From)
	}
	return append(slices.DeleteFunc(gaps, isReplaced), tr.Gaps...)
}

// inquiry is a receiver whose Subscriptions have changed, so that their records must be read.
type inquiry struct {
	timeline
	// listed are the ids of those that it has now.
	listed []string
	// unseenSince is the time since which it may have had copies that were never listed. Zero is that it had none.
	unseenSince time.Time
	err         error
}

func (q *inquiry) has(id string) bool {
	return slices.ContainsFunc(q.records, func(r record) bool { return r.id == id })
}

func (q *inquiry) hasDeleted() bool { return slices.ContainsFunc(q.records, record.wasDeleted) }

// read adds the records that it lacks.
func (q *inquiry) read(ctx context.Context, client *fhir.Client, ids []string) {
	for _, id := range ids {
		if id == "" || q.has(id) || q.err != nil {
			continue
		}
		versions, err := client.Versions(ctx, "Subscription", id, q.track.Working.At)
		if err != nil {
			q.err = fmt.Errorf("%s: read the history of Subscription/%s: %w", q.track.Receiver.Name, id, err)
		}
		q.records = append(q.records, record{id, versions})
	}
}

func (t *Tracker) readRecords(ctx context.Context, inquiries []*inquiry) error {
	return parallel.Each(t.FHIR.Concurrency, inquiries, func(_ int, q *inquiry) error {
		q.read(ctx, t.FHIR, slices.Concat(q.track.Copies, []string{q.track.Working.ID}, q.listed))
		return nil
	})
}

// readUnseen looks in the server's history for copies that came and went between two looks, once for all inquiries.
// owners returns those that a Subscription may belong to.
func (t *Tracker) readUnseen(ctx context.Context, inquiries []*inquiry, owners func(subscriptions.Live) []*inquiry) {
	var since time.Time
	for _, q := range inquiries {
		if !q.unseenSince.IsZero() && (since.IsZero() || q.unseenSince.Before(since)) {
			since = q.unseenSince
		}
	}
	if since.IsZero() {
		return
	}
	reached := t.now()
	answer := t.FHIR.SearchHistorySince(ctx, "Subscription", since.Add(-lateCommit), func(e fhir.Entry) bool {
		live, err := subscriptions.ParseLive(e.JSON)
		if err != nil { // It is a delete.
			return false
		}
		reached = live.Updated
		for _, q := range owners(live) {
			q.read(ctx, t.FHIR, []string{strings.Clone(live.ID)})
		}
		return false
	})
	for _, q := range inquiries {
		isSeen := answer == fhir.NotInHistory || reached.Before(q.unseenSince.Add(-lateCommit))
		q.mayLackCopies = q.hasDeleted() && !isSeen
	}
}

// conclude works the gaps out.
func (q *inquiry) conclude() Tracing {
	gaps, track := q.gaps()
	track.Copies = nil
	for _, r := range q.records {
		if !track.Delivering || slices.Contains(q.listed, r.id) {
			track.Copies = append(track.Copies, r.id)
		}
	}
	return Tracing{Track: track, Step: Retraced, Gaps: gaps, From: q.track.Working.At}
}
