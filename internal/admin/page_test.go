package admin

import (
	"slices"
	"strings"
	"testing"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
)

func page(s status.Status) string { return get(serve(s, newMetrics()), "/").Body.String() }

func TestAHealthyPage(t *testing.T) {
	w := get(serve(status.Status{Healthy: true}, newMetrics()), "/")
	contains(t, w.Header().Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
	contains(t, w.Body.String(), "✓ No problems found", "No Subscription has been observed.", "</html>")
	equal(t, strings.Contains(w.Body.String(), "<svg"), false)
}

func TestThePageMarksWhatIsTroubledAndEscapesItsWords(t *testing.T) {
	text := page(troubled())
	contains(t, text, "✗ 2 problems for a person", "&lt;script&gt;", "✓ texts", "<code>http://hook</code>")
	contains(t, text, "✗ sms</b>", "poison: 1 message", "not inspected", "✓ spare</b>")
	contains(t, text, "✗ due events", "✓ reconcile", "(failed)", "on-call: by hand", "</html>")
	equal(t, strings.Contains(text, "<script"), false)
}

func TestOtherQueuesAreTheMainOnesWithoutASubscription(t *testing.T) {
	equal(t, otherQueues(troubled()), []string{"spare"})
}

func TestOnlyTheFirstProblemsAreShown(t *testing.T) {
	problem := report.Failing.About(report.OfArea("database"), "it is down")
	text := page(status.Status{Problems: slices.Repeat([]report.Problem{problem}, 20)})
	contains(t, text, "✗ 20 problems", "Problems: the first 12")
	equal(t, strings.Count(text, "it is down"), 12)
}

func TestAChartScalesItsOwnJobsRunsToTheirPeak(t *testing.T) {
	text := page(troubled())
	equal(t, []int{strings.Count(text, "<svg"), strings.Count(text, "<rect")}, []int{1, 3})
	contains(t, text,
		`aria-label="Subscription passes, peak 2s"`,
		`<rect x="0" y="0" width="4" height="40" >`,
		`<text x="0" y="-2">•</text>`,
		`<rect x="5" y="20" width="4" height="20" class="failed">`,
		`<text x="5" y="-2">✗</text>`,
		`<rect x="10" y="39" width="4" height="1" >`,
	)
}

func TestSweepsHaveAChartOfTheirLagToo(t *testing.T) {
	s := troubled()
	s.History = []report.Point{{Job: "sweep", Seconds: 0.25, LagSeconds: 300}}
	contains(t, page(s), `"Sweeps, peak 250ms"`, `"Lag at each sweep, peak 5m0s"`)
}
