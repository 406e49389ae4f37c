package rig

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// BP is a blood pressure as a device app would record it.
func BP(id, patient, status string, systolic, diastolic int) string {
	const component = `{"code":{"coding":[{"system":"http://loinc.org","code":%q,"display":%q}]},` +
		`"valueQuantity":{"value":%d,"unit":"mmHg","system":"http://unitsofmeasure.org","code":"mm[Hg]"}}`
	const observation = `{"resourceType":"Observation","id":%q,"status":%q,"category":[{"coding":[` +
		`{"system":"http://terminology.hl7.org/CodeSystem/observation-category","code":"vital-signs"}]}],` +
		`"code":{"coding":[{"system":"http://loinc.org","code":"85354-9","display":"Blood pressure panel"}]},` +
		`"subject":{"reference":"Patient/%s"},"effectiveDateTime":"2026-11-12T08:30:00Z","component":[%s,%s]}`
	upper := fmt.Sprintf(component, "8480-6", "Systolic blood pressure", systolic)
	lower := fmt.Sprintf(component, "8462-4", "Diastolic blood pressure", diastolic)
	return fmt.Sprintf(observation, id, status, patient, upper, lower)
}

// BPQuery lists the table bp in the form of BPRows.
const BPQuery = `SELECT resource_id, version, patient_id, systolic, diastolic FROM bp_projection ` +
	`WHERE NOT deleted AND NOT retracted ORDER BY resource_id`

// BPRows works out what the table bp should hold, from the server and without the operator's code.
func (f FHIR) BPRows() (rows []string) {
	f.T.Helper()
	observations := f.Search("Observation?")
	slices.SortFunc(observations, func(a, b gjson.Result) int {
		return strings.Compare(a.Get("id").Str, b.Get("id").Str)
	})
	for _, o := range observations {
		if o.Get("status").Str == "entered-in-error" {
			continue
		}
		cells := []string{
			o.Get("id").String(),
			o.Get("meta.versionId").String(),
			strings.TrimPrefix(o.Get("subject.reference").Str, "Patient/"),
			o.Get("component.0.valueQuantity.value").String(),
			o.Get("component.1.valueQuantity.value").String(),
		}
		rows = append(rows, strings.Join(cells, "|"))
	}
	return rows
}

// WhatsApp is a request that the Subscription cr-events matches while it is active.
func WhatsApp(id, status string) string {
	const request = `{"resourceType":"CommunicationRequest","id":%q,"status":%q,` +
		`"medium":[{"coding":[{"code":"whatsapp"}]}],"subject":{"reference":"Patient/p1"},` +
		`"payload":[{"contentString":"Time to measure your blood pressure."}]}`
	return fmt.Sprintf(request, id, status)
}

// CarePlan is a plan with no scheduling tag.
func CarePlan(id, status string) string {
	const plan = `{"resourceType":"CarePlan","id":%q,"status":%q,"intent":"plan","subject":{"reference":"Patient/p1"}}`
	return fmt.Sprintf(plan, id, status)
}

// DueTask is one of a plan's that has come due.
func DueTask(id, plan, patient string) string {
	const task = `{"resourceType":"Task","id":%q,"status":"ready","intent":"order",` +
		`"basedOn":[{"reference":"CarePlan/%s"}],"for":{"reference":"Patient/%s"}}`
	return fmt.Sprintf(task, id, plan, patient)
}

// Subscription is one that delivers to a queue. An empty tag is none.
func Subscription(tag, criteria, queue string) string {
	meta := ""
	if system, code, ok := strings.Cut(tag, "|"); ok {
		meta = fmt.Sprintf(`"meta":{"tag":[{"system":%q,"code":%q}]},`, system, code)
	} else if tag != "" {
		meta = fmt.Sprintf(`"meta":{"tag":[{"code":%q}]},`, tag)
	}
	const subscription = `{"resourceType":"Subscription",%s"status":"requested","reason":"by hand","criteria":%q,` +
		`"channel":{"type":"message","endpoint":"channel:fire-arrow-azure-queue:%s","payload":"application/fhir+json"}}`
	return fmt.Sprintf(subscription, meta, criteria, queue)
}

// DueEvents is a plan's Subscription as Fire Arrow is assumed to make it, under the id due-<plan>.
func DueEvents(plan string, end time.Time) string {
	subscription := Subscription("", "Task?status=ready&based-on=CarePlan/"+plan, "fhir-events")
	return Edit(subscription, "id", "due-"+plan, "end", end.UTC().Format(time.RFC3339))
}

// Edit sets values in JSON, given as path and value in turn.
func Edit(resource string, pathsAndValues ...any) string {
	for pair := range slices.Chunk(pathsAndValues, 2) {
		resource, _ = sjson.Set(resource, pair[0].(string), pair[1])
	}
	return resource
}

// Event is an Event Grid event about an Observation. Its kind is Created, Updated or Deleted.
func Event(kind, id string, version int) string {
	const event = `{"id":"%s-%s-%d","eventType":"Microsoft.HealthcareApis.FhirResource%[1]s",` +
		`"subject":"fhir.invalid/Observation/%[2]s",` +
		`"data":{"resourceType":"Observation","resourceFhirId":%[2]q,"resourceVersionId":%[3]d},` +
		`"dataVersion":"1","eventTime":"2026-11-12T08:30:00Z"}`
	return fmt.Sprintf(event, kind, id, version)
}

// Defaults are the shipped Subscriptions, as tag, criteria and queue.
func Defaults() [][3]string {
	return [][3]string{
		{
			"sidecar-cr-events",
			"CommunicationRequest?status=active,revoked&medium=whatsapp&category:not=identity-resolution",
			"cr-events",
		},
		{
			"projo-cr-status-events",
			"CommunicationRequest?status=completed,revoked&category:not=identity-resolution",
			"cr-status-events",
		},
		{
			"projo-identity-resolution-events",
			"CommunicationRequest?status=active&category=identity-resolution-required",
			"identity-resolution-events",
		},
		{
			"projo-careplan-bootstrap",
			"CarePlan?status=active&_tag:not=https://firearrow.io/fhir/careplan-scheduling|scheduled",
			"fhir-events",
		},
	}
}

// AsDeclared reports whether each shipped Subscription exists once, is active, and has its criteria and queue.
func (f FHIR) AsDeclared() bool {
	f.T.Helper()
	for _, d := range Defaults() {
		copies := f.Search("Subscription?_tag=" + d[0])
		if len(copies) != 1 || copies[0].Get("status").Str != "active" || copies[0].Get("criteria").Str != d[1] ||
			copies[0].Get("channel.endpoint").Str != "channel:fire-arrow-azure-queue:"+d[2] {
			return false
		}
	}
	return true
}

// DueEventCounts counts each plan's Subscriptions that are switched on.
func (f FHIR) DueEventCounts() map[string]int {
	f.T.Helper()
	counts := map[string]int{}
	for _, s := range f.Search("Subscription?criteria=Task&status=active,requested") {
		criteria, _ := url.QueryUnescape(s.Get("criteria").Str)
		_, after, _ := strings.Cut(criteria, "CarePlan/")
		plan, _, _ := strings.Cut(after, "&")
		counts[plan]++
	}
	return counts
}
