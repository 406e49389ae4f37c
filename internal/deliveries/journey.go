package deliveries

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// Journey is the recent versions of one resource, and which Subscriptions were to deliver each.
type Journey struct {
	Resource string `json:"resource"`
	Legs     []Leg  `json:"versions"`
	// Items are those of its present version, without their patient.
	Items []Item `json:"items"`
}

// Leg is one version.
type Leg struct {
	Version string `json:"version"`
	// Written is zero for a delete at a time that the server does not tell.
	Written time.Time `json:"time,omitzero"`
	Status  string    `json:"status"`
	Routes  []Route   `json:"subscriptions"`
}

// Route is a declared Subscription whose criteria select a version, or may.
type Route struct {
	Name string `json:"name"`
	// Certain is false of an earlier version that differs in more than its status, since only the present one can be
	// searched.
	Certain bool `json:"certain"`
	// Watched says that its gaps at that time are known. Gap is nil if it had none then.
	Watched bool `json:"watched"`
	Gap     *Gap `json:"gap,omitempty"`
}

// IsTroubled reports whether the present version is missed or unhandled.
func (j Journey) IsTroubled() bool { return slices.ContainsFunc(j.Items, Item.IsOpen) }

// Follow only reads. It goes by today's criteria.
func (t *Tracker) Follow(ctx context.Context, scope Scope, resourceType, id string) (Journey, error) {
	j := Journey{Resource: resourceType + "/" + id, Legs: []Leg{}, Items: []Item{}}
	versions, err := t.FHIR.Versions(ctx, resourceType, id, lookedAt(t.now()).Since)
	if err != nil {
		return j, err
	}
	present := versions[len(versions)-1]
	if present.State == fhir.Absent {
		return j, fmt.Errorf("the server has no %s", j.Resource)
	}
	scope.Declared = slices.DeleteFunc(wanting(scope.Declared), func(d subscriptions.Declared) bool {
		criteria, _ := subscriptions.ParseCriteria(d.Criteria)
		return !criteria.Selects(resourceType)
	})
	past, errPast := t.pastSince(ctx, scope, versions[0].Updated)
	for _, v := range versions {
		leg := Leg{Version: v.Version, Written: v.Updated, Status: gjson.Get(v.JSON, "status").Str, Routes: []Route{}}
		if v.Gone() {
			leg.Status = "deleted"
		}
		j.Legs = append(j.Legs, leg)
	}
	for _, d := range scope.Declared {
		if err := t.addRoutes(ctx, j.Legs, d, resourceType, versions, past); err != nil {
			return j, err
		}
	}
	if errPast != nil {
		return j, errPast
	}
	scope.Plans = resourceType == "Task"
	a, err := t.Ask(ctx, Question{Scope: scope})
	for _, item := range a.Items {
		if item.Resource == j.Resource {
			item.Patient = ""
			j.Items = append(j.Items, item)
		}
	}
	if errors.Is(err, ErrNoLedger) { // No route is said to be watched.
		return j, nil
	}
	return j, err
}

// past is the tracks and the gaps, open or closed.
type past struct {
	tracks []Track
	gaps   []Gap
}

func (t *Tracker) pastSince(ctx context.Context, scope Scope, since time.Time) (past, error) {
	if t.Ledger == nil {
		return past{}, nil
	}
	tracings, errTrace := t.trace(ctx, scope)
	tracks, errTracks := t.Ledger.Tracks(ctx)
	gaps, errGaps := t.Ledger.GapsSince(ctx, since.Add(-edge))
	if err := errors.Join(errTrace, errTracks, errGaps); err != nil {
		return past{}, err
	}
	for _, tracing := range tracings {
		gaps = tracing.overlay(gaps)
	}
	return past{tracks, gaps}, nil
}

func (p past) route(d subscriptions.Declared, written time.Time) Route {
	route, receiver := Route{Name: d.Name}, ofDeclared(d)
	route.Watched = slices.ContainsFunc(p.tracks, func(track Track) bool {
		return track.Receiver.is(receiver) && !written.Before(track.Since)
	})
	reaches := func(gap Gap) bool { return gap.Receiver.is(receiver) && gap.reach().holds(written) }
	if i := slices.IndexFunc(p.gaps, reaches); i >= 0 {
		route.Gap = &p.gaps[i]
	}
	return route
}

// addRoutes judges each version's status itself, and has the server judge all else by the present one.
func (t *Tracker) addRoutes(
	ctx context.Context,
	legs []Leg,
	d subscriptions.Declared,
	resourceType string,
	versions []fhir.Entry,
	past past,
) error {
	present := versions[len(versions)-1]
	criteria, _ := subscriptions.ParseCriteria(d.Criteria)
	rest := selection{criteria: criteria.WithoutStatus()}.and(subscriptions.Criteria{Types: []string{resourceType}})
	count, err := t.count(ctx, rest.with("_id", []string{present.ID}))
	if err != nil {
		return fmt.Errorf("%s: %w", d.Name, err)
	}
	for i, v := range versions {
		isLikePresent := butForStatus(v) == butForStatus(present)
		if v.Gone() || !criteria.AllowsStatus(legs[i].Status) || isLikePresent && count == 0 {
			continue
		}
		route := past.route(d, v.Updated)
		route.Certain = isLikePresent
		legs[i].Routes = append(legs[i].Routes, route)
	}
	return nil
}

func butForStatus(v fhir.Entry) string {
	resource := v.JSON
	for _, path := range []string{"status", "meta.versionId", "meta.lastUpdated", "meta.source"} {
		resource, _ = sjson.Delete(resource, path) // The path is fixed.
	}
	return resource
}
