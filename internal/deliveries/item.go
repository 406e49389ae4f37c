package deliveries

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/fhirpath"
)

// Verdict is what is known of one message.
type Verdict string

// The verdicts.
const (
	Lost   Verdict = "lost"
	Maybe  Verdict = "maybe"
	Resent Verdict = "resent"
)

// Item is one version that a receiver may not have got.
type Item struct {
	Receiver Receiver `json:"name"`
	Version
	// Patient is a Type/id, or empty if the resource names none.
	Patient string  `json:"patient"`
	Verdict Verdict `json:"verdict"`
	Why     string  `json:"why"`

	mark Mark
	// isSure says that a gap is known to have kept it from the queue.
	isSure bool
}

// IsOpen is true of an item that is still to be dealt with.
func (i Item) IsOpen() bool { return i.Verdict != Resent }

// match is what is kept of a resource that a search has found.
type match struct {
	Version
	patient, plan string
}

// matchElements are those that a match is read from, so that no clinical content is downloaded.
const matchElements = "subject,patient,for,recipient,beneficiary,basedOn"

// parseMatch keeps nothing that shares memory with a page.
func parseMatch(resourceType string, e fhir.Entry) match {
	m := match{Version: Version{resourceType + "/" + e.ID, strings.Clone(e.Version), e.Updated.UTC()}}
	m.plan = referred(e.JSON, "CarePlan", "basedOn")
	if resourceType == "Patient" {
		m.patient = m.Resource
	} else if id := referred(e.JSON, "Patient", strings.Split(matchElements, ",")...); id != "" {
		m.patient = "Patient/" + id
	}
	return m
}

// referred returns the id of the first resource of a type that the elements refer to, or "".
func referred(resource, resourceType string, elements ...string) string {
	for _, element := range elements {
		for _, value := range gjson.Get(resource, element).Array() {
			reference, _ := fhirpath.ParseReference([]byte(value.Get("reference").Str))
			if string(reference.Type) == resourceType && fhir.ValidID(string(reference.ID)) {
				return string(reference.ID)
			}
		}
	}
	return ""
}

// evidence is all that is known of one version, for one receiver.
type evidence struct {
	receiver Receiver
	match
	// gaps are those that reach it.
	gaps []Gap
	// isSure says that one of them is known to have lost it.
	isSure    bool
	unhandled bool
	// inSpan says that it lies in a span that a person has given.
	inSpan bool
	mark   Mark
	// resentIn is a gap that may have lost its resend.
	resentIn *Gap
}

// openGaps returns those that it keeps open until it is dealt with.
func (e evidence) openGaps() []Gap {
	if e.resentIn != nil {
		return []Gap{*e.resentIn}
	}
	return e.gaps
}

// verdict is not ok for a version that is dismissed, or against which nothing speaks.
func (e evidence) verdict() (verdict Verdict, why string, ok bool) {
	switch {
	case e.mark.Dismissed:
		return "", "", false
	case e.resentIn != nil:
		return Maybe, "it was resent, but then " + e.resentIn.Why(), true
	case !e.mark.Confirmed.IsZero() && e.unhandled:
		return Resent, "it is still unhandled", true
	case !e.mark.Confirmed.IsZero():
		return Resent, "it has not changed since", true
	case e.mark.Resent:
		return Maybe, "its resend was recorded, and not confirmed", true
	case e.isSure:
		return Lost, e.gaps[0].Why(), true
	case len(e.gaps) > 0 && e.unhandled:
		return Lost, e.gaps[0].Why() + ", and it is unhandled", true
	case len(e.gaps) > 0 && e.gaps[0].Certain:
		return Maybe, e.gaps[0].Why() + ", but it is at the edge of that", true
	case len(e.gaps) > 0:
		return Maybe, e.gaps[0].Why() + ", but it may have got through", true
	case e.unhandled:
		return Maybe, "it is unhandled, and in no gap", true
	}
	return Maybe, "it is in the span that was given, and in no gap", e.inSpan
}

// sheet gathers the evidence for one declared Subscription, or for the plans.
type sheet struct {
	now       time.Time
	byVersion map[sheetKey]*evidence
}

type sheetKey struct {
	receiver string
	Version
}

func newSheet(now time.Time) sheet { return sheet{now, map[sheetKey]*evidence{}} }

func (s sheet) about(receiver Receiver, m match) *evidence {
	key := sheetKey{receiver.Name, m.Version}
	if s.byVersion[key] == nil {
		s.byVersion[key] = &evidence{receiver: receiver, match: m}
	}
	return s.byVersion[key]
}

// addInGap puts a gap that is sure of the version first.
func (s sheet) addInGap(receiver Receiver, m match, gap Gap) {
	if !gap.reach().holds(m.Written) {
		return
	}
	e := s.about(receiver, m)
	if gap.isSureOf(m.Written, s.now) {
		e.isSure = true
		e.gaps = slices.Insert(e.gaps, 0, gap)
	} else {
		e.gaps = append(e.gaps, gap)
	}
}

// addMark returns nil, and does nothing, for a version that is not on the sheet.
func (s sheet) addMark(receiver Receiver, mark Mark) *evidence {
	e := s.byVersion[sheetKey{receiver.Name, mark.Version}]
	if e != nil {
		e.mark, e.resentIn = mark, nil
	}
	return e
}

// inOrder is by time.
func (s sheet) inOrder() []*evidence {
	return slices.SortedFunc(maps.Values(s.byVersion), func(a, b *evidence) int {
		return cmp.Or(a.Written.Compare(b.Written), cmp.Compare(a.Resource, b.Resource))
	})
}

func (s sheet) items() (items []Item) {
	for _, e := range s.inOrder() {
		if verdict, why, ok := e.verdict(); ok {
			items = append(items, Item{e.receiver, e.Version, e.patient, verdict, why, e.mark, e.isSure})
		}
	}
	return items
}
