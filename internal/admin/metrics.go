package admin

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
)

const prefix = "fhir_operator_"

// Metrics counts what this replica does. Labels come from fixed lists and from the manifests, never from data.
type Metrics struct {
	registry *prometheus.Registry
	requests *prometheus.CounterVec
	latency  prometheus.Histogram
	hints    *prometheus.CounterVec
	changes  *prometheus.CounterVec
}

// NewMetrics takes a function that returns the present limit on concurrent FHIR requests.
func NewMetrics(limit func() int) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	add := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return add.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
	}
	add.NewGaugeFunc(
		prometheus.GaugeOpts{Name: prefix + "fhir_concurrency", Help: "FHIR requests allowed at once just now."},
		func() float64 { return float64(limit()) },
	)
	return &Metrics{
		registry: registry,
		requests: counter(
			"fhir_requests_total",
			"FHIR requests, by the class of their status. 0xx is no reply.",
			"method",
			"status",
		),
		latency: add.NewHistogram(
			prometheus.HistogramOpts{Name: prefix + "fhir_request_seconds", Help: "How long FHIR requests took."},
		),
		hints:   counter("hints_total", "Notifications, by what became of them.", "route", "outcome"),
		changes: counter("changes_total", "Changes that jobs have made.", "action"),
	}
}

// Request counts one FHIR request.
func (m *Metrics) Request(method string, status int, took time.Duration) {
	m.requests.WithLabelValues(method, strconv.Itoa(status/100)+"xx").Inc()
	m.latency.Observe(took.Seconds())
}

// Hint counts one notification.
func (m *Metrics) Hint(route, outcome string) { m.hints.WithLabelValues(route, outcome).Inc() }

// Run counts the changes of one run.
func (m *Metrics) Run(run report.Run) {
	for _, change := range run.Changes {
		if !run.DryRun {
			m.changes.WithLabelValues(string(change.Action)).Inc()
		}
	}
}

// statusCollector derives gauges from the status, so every replica reports the same, whichever has the job.
type statusCollector func() status.Status

// Describe sends nothing, since the series follow the manifests.
func (statusCollector) Describe(chan<- *prometheus.Desc) {}

func (read statusCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help, label, labelValue string, value float64) {
		labels := prometheus.Labels{}
		if label != "" {
			labels[label] = labelValue
		}
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(prefix+name, help, nil, labels), prometheus.GaugeValue, value)
	}
	number := map[bool]float64{true: 1}
	s := read()
	gauge("healthy", "1 when status finds no problem.", "", "", number[s.Healthy])
	problems := map[report.Kind]float64{}
	for _, p := range s.Problems {
		problems[p.Kind]++
	}
	for kind, count := range problems {
		gauge("problems", "Problems that need a person.", "kind", string(kind), count)
	}
	// Prometheus has a label named job of its own.
	for _, job := range s.Jobs {
		gauge(
			"job_last_success_timestamp_seconds",
			"When the job's last successful run began, or 0.",
			"name",
			job.Name,
			float64(max(0, job.LastSuccess.Unix())),
		)
		gauge(
			"job_overdue_after_seconds",
			"How long the job may go without a success.",
			"name",
			job.Name,
			job.Limit.Seconds(),
		)
	}
	for _, sub := range s.Subscriptions {
		if sub.Status != report.StatusAbsent {
			gauge(
				"subscription_delivering",
				"1 when it is active and as declared.",
				"subscription",
				sub.Name,
				number[sub.Delivering],
			)
			gauge(
				"subscription_copies",
				"Subscriptions that carry its tag.",
				"subscription",
				sub.Name,
				float64(sub.Copies),
			)
		}
	}
	if c := s.Coverage; c != nil {
		for state, count := range map[string]int{"covered": c.Covered, "expiring": c.Expiring, "uncovered": c.Uncovered, "doubled": c.Doubled} {
			gauge("plans", "Active CarePlans, by the state of their due events.", "state", state, float64(count))
		}
		if !c.NearestExpiry.IsZero() {
			gauge(
				"nearest_expiry_timestamp_seconds",
				"When the first plan's due events end.",
				"",
				"",
				float64(c.NearestExpiry.Unix()),
			)
		}
	}
	for _, q := range s.Queues {
		gauge("queue_messages", "Messages in the queue, hidden ones included.", "queue", q.Name, float64(q.Depth))
		gauge(
			"queue_oldest_seconds",
			"How long its oldest visible message had waited when it was last inspected.",
			"queue",
			q.Name,
			q.OldestSeconds,
		)
	}
	for _, v := range s.Views {
		if v.Live && v.Loaded && !v.Trial {
			gauge("view_lag_seconds", "Time since the view's checkpoint.", "view", v.Name, v.LagSeconds)
			gauge(
				"view_failed_resources",
				"Resources that the view cannot evaluate.",
				"view",
				v.Name,
				float64(v.Failed),
			)
		}
	}
}
