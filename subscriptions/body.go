package subscriptions

import (
	"encoding/json"
	"slices"
	"time"

	models "github.com/samply/golang-fhir-models/fhir-models/fhir"
	"github.com/tidwall/sjson"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// The fields that the operator owns, as changes name them.
const (
	FieldCriteria = "criteria"
	FieldEnd      = "end"
	fieldEndpoint = "channel.endpoint"
	fieldHeader   = "channel.header"
	fieldDeletes  = "channel.deletes"
)

// defaultLifetime is used for a Subscription that has an end but no declared lifetime.
const defaultLifetime = 30 * 24 * time.Hour

// label ends the reason of each Subscription that the operator creates.
const label = " and kept by fhir-operator"

// edit is a Subscription's JSON being changed, with the record of what changed.
type edit struct {
	json   string
	fields []report.Field
	notes  []string
}

func (e *edit) set(path string, value any) {
	// The paths are fixed and the JSON was parsed before, so this cannot fail.
	if value == nil || value == "" {
		e.json, _ = sjson.Delete(e.json, path)
	} else {
		e.json, _ = sjson.Set(e.json, path, value)
	}
}

func (e *edit) change(field report.Field, path string, value any) {
	e.fields = append(e.fields, field)
	e.set(path, value)
}

func (e *edit) tag(t Tag) { e.change(report.Field{Name: "tag", After: t.String()}, "meta.tag.-1", t) }

func (e *edit) status(before, after string) {
	e.change(report.Field{Name: "status", Before: before, After: after}, "status", after)
}

// blank is the start of a new Subscription, which correct then fills in.
func blank(d Declared, trial bool) Live {
	reason := "Declared as " + d.Name + label
	if trial {
		reason = "Declared as " + d.Name + " in a trial of fhir-operator"
	}
	body, _ := json.Marshal(models.Subscription{
		Status: models.SubscriptionStatusRequested,
		Reason: reason,
	})
	return Live{JSON: string(body)}
}

// isHeld says whether to leave a field as it is.
type isHeld func(field string) bool

// correct edits the owned fields of a live copy that differ from the declaration, unless they are held.
func correct(d Declared, live Live, now time.Time, held isHeld) edit {
	e := edit{json: live.JSON}
	e.correctCriteria(d, live, held)
	e.correctChannel(d.Channel, live, held)
	e.correctExtensions(ownExtensions, d.Extensions, live.Extensions, held)
	e.correctExtensions(channelExtensions, d.Channel.Extensions, live.Channel.Extensions, held)
	if d.EndIsNear(live, now) && !held(FieldEnd) {
		field := report.Field{Name: FieldEnd, After: report.Time(now.Add(d.lifetime()))}
		if !live.End.IsZero() {
			field.Before = report.Time(live.End)
		}
		e.change(field, FieldEnd, field.After)
	}
	return e
}

func (e *edit) correctCriteria(d Declared, live Live, held isHeld) {
	changed, effect := compareCriteria(live.Criteria, d.Criteria)
	if len(changed) == 0 || held(FieldCriteria) {
		return
	}
	field := report.Field{Name: FieldCriteria, Before: live.Criteria, After: d.Criteria}
	if live.exists() {
		field.Parameters = changed
		e.notes = append(e.notes, effect)
	}
	e.change(field, FieldCriteria, d.Criteria)
}

func (e *edit) correctChannel(want Channel, live Live, held isHeld) {
	have := live.Channel
	for _, f := range []report.Field{
		{Name: "channel.type", Before: have.Type, After: want.Type},
		{Name: "channel.payload", Before: have.Payload, After: want.Payload},
	} {
		if f.Before != f.After && !held(f.Name) {
			e.change(f, f.Name, f.After)
		}
	}
	if have.Endpoint != want.Endpoint && !held(fieldEndpoint) {
		field := report.Field{Name: fieldEndpoint, Before: want.Mask(have.Endpoint), After: want.Mask(want.Endpoint)}
		e.change(field, fieldEndpoint, want.Endpoint)
		if live.exists() {
			const note = "the endpoint moves: HAPI before 8.8.0 may go on delivering to the old one until it restarts"
			e.notes = append(e.notes, note)
		}
	}
	if want.Headers != nil && !sameInAnyOrder(have.Headers, want.Headers) && !held(fieldHeader) {
		var headers any
		if len(want.Headers) > 0 {
			headers = want.Headers
		}
		field := report.Field{Name: fieldHeader, Before: maskHeaders(have.Headers), After: maskHeaders(want.Headers)}
		e.change(field, fieldHeader, headers)
	}
	if want.Deletes && !have.Deletes && !held(fieldDeletes) {
		e.setExtensions(channelExtensions, deletesExtension, `{"url":"`+deletesExtension+`","valueBoolean":true}`)
		e.fields = append(e.fields, report.Field{Name: fieldDeletes, After: "true"})
	}
}

func sameInAnyOrder(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

// isMetBy reports whether a copy has the declared criteria, channel and extensions.
func (d Declared) isMetBy(live Live) bool {
	d, _ = d.resolve(live)
	return len(correct(d, live, time.Time{}, func(field string) bool { return field == FieldEnd }).fields) == 0
}

// IsDeliveredBy reports whether a copy is active, and as declared.
func (d Declared) IsDeliveredBy(live Live) bool {
	return !d.Absent && live.Status == Active && d.isMetBy(live)
}

// SharesChannel reports whether a copy has the declared channel and extensions, whatever its criteria.
func (d Declared) SharesChannel(live Live) bool {
	d.Criteria = live.Criteria
	return d.isMetBy(live)
}

// AsDeclared returns the declaration that the Subscription meets.
func (l Live) AsDeclared() Declared {
	return Declared{Criteria: l.Criteria, Channel: l.Channel, Extensions: l.Extensions}
}

// deliverAlike reports whether two copies have the same criteria, channel and extensions.
func deliverAlike(a, b Live) bool { return a.AsDeclared().isMetBy(b) && b.AsDeclared().isMetBy(a) }

func (d Declared) lifetime() time.Duration {
	if d.Lifetime == 0 {
		return defaultLifetime
	}
	return d.Lifetime
}

// EndIsNear reports whether less than half of the lifetime is left, or a declared end is missing.
func (d Declared) EndIsNear(live Live, now time.Time) bool {
	if live.End.IsZero() {
		return d.Lifetime > 0
	}
	return live.End.Sub(now) < d.lifetime()/2
}
