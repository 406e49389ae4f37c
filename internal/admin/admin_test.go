package admin

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
)

func newMetrics() *Metrics { return NewMetrics(func() int { return 4 }) }

func serve(s status.Status, metrics *Metrics) http.Handler {
	return Handler(func(context.Context) status.Status { return s }, func() bool { return true }, metrics)
}

func get(h http.Handler, path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return w
}

// troubled is a status with something of every kind in it.
func troubled() status.Status {
	at := time.Unix(1000, 0)
	fresh := report.Evidence{Checked: at}
	problems := []report.Problem{
		report.Poisoned.About(report.OfQueue("sms-poison"), "<img> since 2027-01-02T03:04:05Z"),
		report.Poisoned.About(report.OfQueue("old-poison"), "more"),
	}
	return status.Status{
		Verdict:  status.Troubled,
		Problems: problems,
		Groups:   report.Grouped(problems, map[report.Kind]int{report.Poisoned: 3}),
		Subscriptions: []report.Subscription{
			{Name: "texts", Queue: "sms", Status: report.StatusActive, Copies: 2, Delivering: true, Evidence: fresh},
			{Name: "old", Status: report.StatusActive, Delivering: true, IsOld: true},
			{Name: "lost", Queue: "unseen", Status: report.StatusMissing},
			{Name: "retired", Endpoint: "http://hook", Status: report.StatusAbsent},
		},
		Heartbeat: report.Heartbeat{State: report.PathSilent, Lost: 2},
		Outcomes:  []report.Outcome{{Name: "texts", WithinSeconds: 60, Overdue: 4}, {Name: "lost", Unchecked: "why"}},
		Coverage:  &report.Coverage{Active: 10, Covered: 4, Expiring: 3, Uncovered: 2, Doubled: 1, NearestExpiry: at},
		Queues: []report.Queue{
			{Name: "sms", Exists: true, Depth: 5, OldestSeconds: 7},
			{Name: "sms-poison", Poison: true, Exists: true, Depth: 1},
			{Name: "spare", Exists: true, Evidence: fresh},
		},
		Views: []report.View{
			{Name: "bp", Live: true, Loaded: true, LagSeconds: 9, Failed: 3},
			{Name: "bp", Loaded: true},
			{Name: "loading", Live: true},
			{Name: "trial", Live: true, Loaded: true, Trial: true},
		},
		Jobs: []status.Job{
			{Name: report.JobReconcile, Key: "reconcile/mine", LastSuccess: at, Limit: time.Minute, Evidence: fresh},
			{Name: report.JobSweep, Key: "sweep", Limit: time.Hour, Idle: time.Minute},
		},
		Changes: []report.Audit{{Actor: "on-call", Reason: "by hand <img>", Error: "409"}},
		History: []report.Point{
			{Job: "reconcile/mine", Seconds: 2, Changes: 1},
			{Job: "reconcile/theirs", Seconds: 100},
			{Job: "reconcile/mine", Seconds: 1, Failed: true},
			{Job: "reconcile/mine"},
		},
	}
}

func TestHealthDependsOnNoOtherService(t *testing.T) {
	read := func(context.Context) status.Status {
		t.Error("the status was read")
		return status.Status{}
	}
	ready := true
	h := Handler(read, func() bool { return ready }, newMetrics())
	expect.Equal(t, []int{get(h, "/healthz").Code, get(h, "/readyz").Code}, []int{200, 200})
	ready = false
	expect.Equal(t, []int{get(h, "/healthz").Code, get(h, "/readyz").Code}, []int{200, 503})
}

func TestViewersShareOneReadASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reads := 0
		read := func(context.Context) status.Status {
			reads++
			return status.Status{}
		}
		h := Handler(read, nil, newMetrics())
		for _, path := range []string{"/", "/status", "/metrics"} {
			expect.Equal(t, get(h, path).Code, 200)
		}
		expect.Equal(t, reads, 1)
		time.Sleep(maxAge + time.Millisecond)
		get(h, "/status")
		expect.Equal(t, reads, 2)
	})
}

func TestOnlyReadsOfKnownPathsAreServed(t *testing.T) {
	h := serve(troubled(), newMetrics())
	posted := httptest.NewRecorder()
	h.ServeHTTP(posted, httptest.NewRequest(http.MethodPost, "/status", nil))
	expect.Equal(t, []int{posted.Code, get(h, "/other").Code}, []int{405, 404})
}

func TestTheStatusIsJSON(t *testing.T) {
	w := get(serve(troubled(), newMetrics()), "/status")
	expect.Equal(t, w.Header().Get("Content-Type"), "application/json")
	got := gjson.Get(w.Body.String(), "[healthy,problems.0.subject,coverage.covered]").Raw
	expect.Equal(t, got, `[false,"queue sms-poison",4]`)
}
