package admin

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
)

// The gauges that derive from the status. A job's label is "name", since Prometheus has one named job of its own.
var (
	healthy  = gauge("healthy", "1 when status finds no problem, on fresh evidence.")
	lacking  = gauge("lacking_evidence", "Checks whose result is too old, or not there yet.")
	problems = gauge("problems", "Problems that need a person.", "kind")

	jobSuccess = gauge("job_last_success_timestamp_seconds", "When the job's last successful run began, or 0.", "name")
	jobIdle    = gauge("job_without_success_seconds", "Time since that, or else since this replica started.", "name")
	jobLimit   = gauge("job_overdue_after_seconds", "How long the job may go without a success.", "name")

	delivering = gauge("subscription_delivering",
		"1 when it is active and as declared, and absent if that is only the last known state.", "subscription")
	copies = gauge("subscription_copies", "Subscriptions that carry its tag.", "subscription")

	heartbeat = gauge("heartbeat", "1 for the state of the path from the server to the queues.", "state")
	unhandled = gauge("unhandled_resources", "Resources that have been pending for too long.", "subscription")

	plans         = gauge("plans", "Active CarePlans, by the state of their due events.", "state")
	nearestExpiry = gauge("nearest_expiry_timestamp_seconds", "When the first plan's due events end.")

	queueDepth = gauge("queue_messages", "Messages in the queue, hidden ones included.", "queue")
	queueAge   = gauge("queue_oldest_seconds",
		"How long its oldest visible message had waited when it was last inspected.", "queue")

	viewLag    = gauge("view_lag_seconds", "Time since the view's checkpoint.", "view")
	viewFailed = gauge("view_failed_resources", "Resources that the view cannot evaluate.", "view")
)

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(prefix+name, help, labels, nil)
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

// statusCollector derives gauges from the status, so every replica reports the same, whichever has the job.
type statusCollector func() status.Status

// Describe sends nothing, since the series follow the manifests.
func (statusCollector) Describe(chan<- *prometheus.Desc) {}

func (read statusCollector) Collect(out chan<- prometheus.Metric) {
	set := func(gauge *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, value, labels...)
	}
	s := read()
	set(healthy, oneIf(s.Healthy))
	set(lacking, float64(len(s.Lacking)))
	for _, group := range s.Groups {
		set(problems, float64(group.Count), string(group.Kind))
	}
	for _, job := range s.Jobs {
		set(jobSuccess, float64(max(0, job.LastSuccess.Unix())), job.Name)
		set(jobIdle, job.Idle.Seconds(), job.Name)
		set(jobLimit, job.Limit.Seconds(), job.Name)
	}
	for _, sub := range s.Subscriptions {
		if sub.Status != report.StatusAbsent && (!sub.IsOld || !sub.Delivering) {
			set(delivering, oneIf(sub.Delivering), sub.Name)
			set(copies, float64(sub.Copies), sub.Name)
		}
	}
	set(heartbeat, 1, string(s.Heartbeat.State))
	for _, outcome := range s.Outcomes {
		if outcome.Unchecked == "" {
			set(unhandled, float64(outcome.Overdue), outcome.Name)
		}
	}
	if c := s.Coverage; c != nil {
		set(plans, float64(c.Covered), "covered")
		set(plans, float64(c.Expiring), "expiring")
		set(plans, float64(c.Uncovered), "uncovered")
		set(plans, float64(c.Doubled), "doubled")
		if !c.NearestExpiry.IsZero() {
			set(nearestExpiry, float64(c.NearestExpiry.Unix()))
		}
	}
	for _, q := range s.Queues {
		set(queueDepth, float64(q.Depth), q.Name)
		set(queueAge, q.OldestSeconds, q.Name)
	}
	for _, v := range s.Views {
		if v.Live && v.Loaded && !v.Trial {
			set(viewLag, v.LagSeconds, v.Name)
			set(viewFailed, float64(v.Failed), v.Name)
		}
	}
}
