package duevents

import (
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// plan is a CarePlan and the Subscriptions that name it.
type plan struct {
	id      string
	version string
	updated time.Time
	// status is empty for one that is gone.
	status string
	active bool
	tagged bool
	subs   []subscription
}

// parsePlan keeps nothing that shares memory with a page. A plan that is gone is not active.
func parsePlan(e fhir.Entry) *plan {
	isSchedulingTag := func(tag gjson.Result) bool {
		return tag.Get("system").Str == subscriptions.SchedulingSystem &&
			tag.Get("code").Str == subscriptions.SchedulingCode
	}
	status := strings.Clone(gjson.Get(e.JSON, "status").Str)
	return &plan{
		id:      e.ID,
		version: strings.Clone(e.Version),
		updated: e.Updated,
		status:  status,
		active:  status == "active",
		tagged:  slices.ContainsFunc(gjson.Get(e.JSON, "meta.tag").Array(), isSchedulingTag),
	}
}

func (p *plan) ref() string { return "CarePlan/" + p.id }

func (p *plan) subject() report.Subject { return report.OfResource(p.ref()) }

// subscription is the little that is kept of a Task Subscription, of which there may be 100,000.
type subscription struct {
	id, version, status string
	updated             time.Time
	// end is zero if it never ends.
	end time.Time
	// elsewhere says that it does not send Tasks to the due events' queue.
	elsewhere bool
	form      unique.Handle[string]
}

func (s subscription) ref() string { return "Subscription/" + s.id }

func (s subscription) live() subscriptions.Live {
	return subscriptions.Live{ID: s.id, Status: s.status, Updated: s.updated}
}

func (s subscription) isOn() bool { return !s.elsewhere && s.live().IsOn() }

func (s subscription) isActive() bool { return s.status == subscriptions.Active }

func (s subscription) hasExpired(now time.Time) bool { return !s.end.IsZero() && !s.end.After(now) }

// hasLapsed is true of one that ran out by itself. One that was switched off before its end was stopped on purpose,
// and stays so when that end has passed.
func (s subscription) hasLapsed(now time.Time) bool {
	wasStopped := s.status == subscriptions.Off && s.updated.Before(s.end.Add(-time.Minute))
	return s.hasExpired(now) && !wasStopped
}
