package deliveries

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// FollowCriteria opens gaps for the bad criteria that a run of the criteria job has found, and ends those of any that
// it no longer finds. HAPI tries a Subscription only on resources of its type, so no other type's messages are lost,
// though they may be held up.
func (t *Tracker) FollowCriteria(ctx context.Context, run report.Run) error {
	if t.Ledger == nil || run.Error != "" {
		return nil
	}
	suspects := t.lastingBadCriteria(ctx)
	var found []string
	for _, p := range run.Problems {
		if p.Kind == report.BadCriteria {
			found = append(found, p.Subject.Name)
		}
	}
	var err error
	for _, ref := range found {
		err = errors.Join(err, t.beginBadCriteria(ctx, ref))
	}
	for ref, since := range suspects {
		if !slices.Contains(found, ref) && !run.Found(report.Incomplete) {
			err = errors.Join(err, t.endBadCriteria(ctx, ref, since))
		}
	}
	return err
}

// lastingBadCriteria returns since when each Subscription has had them. While the database is down, that is only
// those that wait for it.
func (t *Tracker) lastingBadCriteria(ctx context.Context) map[string]time.Time {
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	lasting := map[string]time.Time{}
	gaps, _ := t.Ledger.OutageGaps(ctx, BadCriteria)
	for _, gap := range gaps {
		lasting[gap.About] = gap.Since
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, o := range t.unrecorded {
		switch {
		case o.cause != BadCriteria:
		case o.isOnlyAnEnd():
			delete(lasting, o.about)
		default:
			lasting[o.about] = o.Since
		}
	}
	return lasting
}

// stint is a time for which a Subscription was on, with the same criteria.
type stint struct {
	Span
	criteria string
}

// stints reads those of a Subscription since a time. If its record lacks earlier versions, it is taken to
// have been the same from that time.
func (t *Tracker) stints(ctx context.Context, ref string, since time.Time) (stints []stint, err error) {
	versions, err := t.FHIR.Versions(ctx, "Subscription", strings.TrimPrefix(ref, "Subscription/"), since)
	for i, v := range versions {
		live, _ := subscriptions.ParseLive(v.JSON) // One that is gone is not on.
		last := len(stints) - 1
		isInOne := last >= 0 && stints[last].Until.IsZero()
		if isInOne && live.IsOn() && live.Criteria == stints[last].criteria {
			continue
		}
		at := v.Updated
		if at.IsZero() {
			at = t.now()
		}
		if isInOne {
			stints[last].Until = at
		}
		if i == 0 && !follows(v.Version, firstVersion) {
			at = earliest(at, since)
		}
		if live.IsOn() {
			stints = append(stints, stint{Span{Since: at}, live.Criteria})
		}
	}
	return stints, err
}

func (t *Tracker) beginBadCriteria(ctx context.Context, ref string) error {
	stints, err := t.stints(ctx, ref, t.now().Add(-LookBack))
	if err != nil || len(stints) == 0 {
		return err
	}
	last := stints[len(stints)-1]
	bad, _ := subscriptions.ParseCriteria(last.criteria)
	sharesAType := func(criteria subscriptions.Criteria, _ string) bool { return criteria.Overlaps(bad) }
	t.note(outage{cause: BadCriteria, about: ref, Span: last.Span, harms: sharesAType})
	return nil
}

func (t *Tracker) endBadCriteria(ctx context.Context, ref string, since time.Time) error {
	stints, err := t.stints(ctx, ref, since)
	if err != nil {
		return err
	}
	until := t.now() // That is all that is known if its record shows no change.
	for _, s := range stints {
		if s.Until.After(since) {
			until = s.Until
		}
	}
	t.note(outage{cause: BadCriteria, about: ref, Until: until})
	return nil
}
