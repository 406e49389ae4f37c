// Package admin serves health, metrics, the status page and the manual.
//
// Everything it serves is read-only and free of clinical content. Liveness and readiness depend on no other service,
// so an outage elsewhere never restarts the operator or hides its status.
package admin

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/fhiroperator/fhir-operator/internal/status"
)

// maxAge bounds what any number of viewers can ask of the database.
const maxAge = time.Second

// Handler returns the routes. Ready is false once the process has begun to drain.
func Handler(read func(context.Context) status.Status, ready func() bool, metrics *Metrics) http.Handler {
	current := cached(read)
	metrics.registry.MustRegister(statusCollector(current))

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready() {
			http.Error(w, "draining", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(current())
	})
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { writeHTML(w, "page.html", current()) })
	mux.HandleFunc("GET /docs/{page}", serveManual)
	mux.Handle("GET /static/", http.FileServerFS(staticFiles))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// An old verdict must not come back from a proxy or a tab's history.
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// cached reads the status again only when it is older than maxAge. No viewer who leaves can cancel the read.
func cached(read func(context.Context) status.Status) func() status.Status {
	var mu sync.Mutex
	var latest status.Status
	var readAt time.Time
	return func() status.Status {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(readAt) > maxAge {
			latest = read(context.Background())
			readAt = time.Now()
		}
		return latest
	}
}
