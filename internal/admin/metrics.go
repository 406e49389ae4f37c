package admin

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/fhiroperator/fhir-operator/internal/report"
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
	const requestsHelp = "FHIR requests, by the class of their status. 0xx is no reply."
	latency := prometheus.HistogramOpts{Name: prefix + "fhir_request_seconds", Help: "How long FHIR requests took."}
	return &Metrics{
		registry: registry,
		requests: counter("fhir_requests_total", requestsHelp, "method", "status"),
		latency:  add.NewHistogram(latency),
		hints:    counter("hints_total", "Notifications, by what became of them.", "route", "outcome"),
		changes:  counter("changes_total", "Changes that jobs have made.", "action"),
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
	if run.DryRun {
		return
	}
	for _, change := range run.Changes {
		m.changes.WithLabelValues(string(change.Action)).Inc()
	}
}
