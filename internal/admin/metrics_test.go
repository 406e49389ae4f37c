package admin

import (
	"strings"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
)

// series lists the operator's own series without their prefix, and without the histogram's buckets.
func series(s status.Status, metrics *Metrics) (lines []string) {
	for line := range strings.Lines(get(serve(s, metrics), "/metrics").Body.String()) {
		name, ours := strings.CutPrefix(strings.TrimSpace(line), prefix)
		if ours && !strings.Contains(name, "_bucket") {
			lines = append(lines, name)
		}
	}
	return lines
}

func TestCountersTellWhatThisReplicaDid(t *testing.T) {
	m := newMetrics()
	m.Request("GET", 200, time.Second)
	m.Request("GET", 204, time.Second)
	m.Request("PUT", 0, time.Second/2)
	m.Hint("queue", "Applied")
	changes := []report.Change{{Action: report.Create}, {Action: report.Create}}
	m.Run(report.Run{Changes: changes})
	m.Run(report.Run{Changes: changes, DryRun: true})
	healthy := status.Status{Healthy: true, Heartbeat: report.Heartbeat{State: report.PathDelivers}}
	expect.Equal(t, series(healthy, m), []string{
		`changes_total{action="create"} 2`,
		`fhir_concurrency 4`,
		`fhir_request_seconds_sum 2.5`,
		`fhir_request_seconds_count 3`,
		`fhir_requests_total{method="GET",status="2xx"} 2`,
		`fhir_requests_total{method="PUT",status="0xx"} 1`,
		`healthy 1`,
		`heartbeat{state="delivering"} 1`,
		`hints_total{outcome="Applied",route="queue"} 1`,
		`lacking_evidence 0`,
	})
}

func TestGaugesFollowTheStatus(t *testing.T) {
	expect.Equal(t, series(troubled(), newMetrics()), []string{
		`fhir_concurrency 4`,
		`fhir_request_seconds_sum 0`,
		`fhir_request_seconds_count 0`,
		`healthy 0`,
		`heartbeat{state="silent"} 1`,
		`job_last_success_timestamp_seconds{name="reconcile"} 1000`,
		`job_last_success_timestamp_seconds{name="sweep"} 0`,
		`job_overdue_after_seconds{name="reconcile"} 60`,
		`job_overdue_after_seconds{name="sweep"} 3600`,
		`job_without_success_seconds{name="reconcile"} 0`,
		`job_without_success_seconds{name="sweep"} 60`,
		`lacking_evidence 0`,
		`nearest_expiry_timestamp_seconds 1000`,
		`plans{state="covered"} 4`,
		`plans{state="doubled"} 1`,
		`plans{state="expiring"} 3`,
		`plans{state="uncovered"} 2`,
		`problems{kind="poison"} 5`,
		`queue_messages{queue="sms"} 5`,
		`queue_messages{queue="sms-poison"} 1`,
		`queue_messages{queue="spare"} 0`,
		`queue_oldest_seconds{queue="sms"} 7`,
		`queue_oldest_seconds{queue="sms-poison"} 0`,
		`queue_oldest_seconds{queue="spare"} 0`,
		`subscription_copies{subscription="lost"} 0`,
		`subscription_copies{subscription="texts"} 2`,
		`subscription_delivering{subscription="lost"} 0`,
		`subscription_delivering{subscription="texts"} 1`,
		`unhandled_resources{subscription="texts"} 4`,
		`view_failed_resources{view="bp"} 3`,
		`view_lag_seconds{view="bp"} 9`,
	})
}
