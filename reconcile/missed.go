package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// recentGaps is how many of a Subscription's gaps are shown.
const recentGaps = 6

// MissedRequest asks what a Subscription has missed.
type MissedRequest struct {
	Declared subscriptions.Declared
	// Gap is a person's choice. Without its start, it is the latest that is recorded.
	Gap report.Gap
	// Only narrows the answer to these resources, each given by its id or as Type/id.
	Only []string
	// Progress, if set, is told how many have been listed.
	Progress func(int)
}

// Missed is what last changed during a gap, and still matches.
type Missed struct {
	Name string `json:"name"`
	// Gap is nil when none is recorded.
	Gap         *report.Gap  `json:"gap"`
	EarlierGaps []report.Gap `json:"earlierGaps,omitempty"`
	// WorkingSince is set when a span with no end runs on past the Subscription's last repair.
	WorkingSince time.Time `json:"workingSince,omitzero"`
	// Resources and Resent are given as Type/id.
	Resources []string `json:"resources"`
	Resent    []string `json:"resent,omitempty"`
}

// FindMissed only reads.
func (r *Reconciler) FindMissed(ctx context.Context, req MissedRequest) (Missed, error) {
	missed, err := r.chooseGap(ctx, req)
	if err != nil || missed.Gap == nil {
		return missed, err
	}
	if gap := missed.Gap; !gap.Until.IsZero() && gap.Until.Before(gap.Since) {
		return Missed{}, errors.New("--until is before the start of the gap")
	}
	found, err := r.matching(ctx, req.Declared, *missed.Gap, nil, req.Progress)
	if err != nil {
		return Missed{}, err
	}
	chosen, err := choose(found, req.Only)
	missed.Resources = append(missed.Resources, chosen...)
	return missed, err
}

func (r *Reconciler) chooseGap(ctx context.Context, req MissedRequest) (Missed, error) {
	missed := Missed{Name: req.Declared.Name, Resources: []string{}}
	// If no copy is working, the time of its last write is zero.
	working, _, err := r.working(ctx, req.Declared)
	if err != nil {
		return missed, err
	}
	gap := req.Gap
	if gap.Since.IsZero() {
		recorded, err := r.recordedGaps(ctx, req.Declared)
		if err != nil || len(recorded) == 0 {
			return missed, err
		}
		gap.Since = recorded[0].Since
		// A gap that no pass has closed yet ended when the Subscription was last written.
		gap.Until = cmp.Or(gap.Until, recorded[0].Until, working.Updated)
		missed.EarlierGaps = recorded[1:]
	}
	missed.Gap = &gap
	if gap.Until.IsZero() && working.Updated.After(gap.Since) {
		missed.WorkingSince = working.Updated
	}
	return missed, nil
}

func (r *Reconciler) recordedGaps(ctx context.Context, d subscriptions.Declared) ([]report.Gap, error) {
	if r.Ledger == nil {
		return nil, errors.New("without a database no gap is recorded: give --since")
	}
	gaps, err := r.Ledger.Gaps(ctx, d, recentGaps)
	if err != nil {
		return nil, fmt.Errorf("%w: --since works without it", err)
	}
	return gaps, nil
}

// choose narrows a list of Type/id to those named, each by its id or in full. With none named, it keeps all.
func choose(refs, names []string) ([]string, error) {
	if len(names) == 0 {
		return refs, nil
	}
	is := func(ref, name string) bool { return ref == name || strings.HasSuffix(ref, "/"+name) }
	for _, name := range names {
		if !slices.ContainsFunc(refs, func(ref string) bool { return is(ref, name) }) {
			return nil, fmt.Errorf("%s did not last change in the gap, or no longer matches", name)
		}
	}
	return slices.DeleteFunc(refs, func(ref string) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return is(ref, name) })
	}), nil
}

// matching lists the resources that last changed during a gap and still match, as Type/id. With ids, only those.
func (r *Reconciler) matching(
	ctx context.Context,
	d subscriptions.Declared,
	gap report.Gap,
	ids []string,
	progress func(int),
) ([]string, error) {
	c, err := subscriptions.ParseCriteria(d.Criteria)
	if err != nil {
		return nil, err
	}
	if len(c.Searches()) == 0 {
		return nil, fmt.Errorf("the criteria %s name no type to search", d.Criteria)
	}
	var refs []string
	for _, search := range c.Searches() {
		search.Params.Add("_lastUpdated", "ge"+fhir.Instant(gap.Since))
		if !gap.Until.IsZero() {
			search.Params.Add("_lastUpdated", "le"+fhir.Instant(gap.Until))
		}
		if len(ids) > 0 {
			search.Params.Add("_id", strings.Join(ids, ","))
		}
		search.Params.Set("_elements", "id")
		search.Params.Set("_sort", "_lastUpdated")
		listing, err := fhir.List(ctx, r.FHIR, fhir.Query{Type: search.Type, Params: search.Params},
			func(e fhir.Entry) (string, error) { return search.Type + "/" + e.ID, nil }, progress)
		if err := cmp.Or(err, listing.Doubt()); err != nil {
			return nil, err
		}
		refs = append(refs, listing.Items...)
	}
	return refs, nil
}

// working returns a declaration's Subscription, if it has just one copy, which is active and as declared.
func (r *Reconciler) working(
	ctx context.Context,
	d subscriptions.Declared,
) (live subscriptions.Live, ok bool, err error) {
	all, err := r.observe(ctx, []subscriptions.Declared{d}, nil)
	if err != nil {
		return subscriptions.Live{}, false, err
	}
	observed := all[0]
	isOnly := observed.Doubt == nil && len(observed.Copies) == 1
	if !isOnly || !subscriptions.Repair(d, observed, subscriptions.Options{}).State.Delivering {
		return subscriptions.Live{}, false, nil
	}
	return observed.Copies[0], true, nil
}
