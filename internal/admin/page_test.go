package admin

import (
	"strings"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
)

func page(s status.Status) string { return get(serve(s, newMetrics()), "/").Body.String() }

func TestAHealthyPage(t *testing.T) {
	w := get(serve(status.Status{Healthy: true, Verdict: status.OK}, newMetrics()), "/")
	expect.Contains(t, w.Header().Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
	expect.Equal(t, w.Header().Get("Cache-Control"), "no-store")
	expect.Contains(t, w.Body.String(), "✓ OK: no problems found", "No Subscription has been seen.", "</html>")
	expect.Equal(t, strings.Contains(w.Body.String(), "<svg"), false)
}

func TestThePageMarksWhatIsTroubledAndEscapesItsWords(t *testing.T) {
	text := page(troubled())
	expect.Contains(t, text, "✗ 5 problems", "✗ poison × 5", "✓ texts", "? old", "<code>http://hook</code>")
	expect.Contains(t, text, `&lt;img&gt; since <time datetime="2027-01-02T03:04:05Z">`, "Messages failed five times.")
	expect.Contains(t, text, "✗ queue sms</b>", "poison: 1 message", "? queue unseen", "✓ queue spare</b>")
	expect.Contains(t, text, "✗ due events", "✓ reconcile", "? sweep", "(failed)", "on-call: by hand", "</html>")
	expect.Equal(t, strings.Contains(text, "<img"), false)
}

func TestOtherQueuesAreTheMainOnesWithoutASubscription(t *testing.T) {
	expect.Equal(t, otherQueues(troubled()), []string{"spare"})
}

func TestTheTimelineScalesToItsEarliestSpell(t *testing.T) {
	now := time.Now()
	ago := func(minutes int) time.Time { return now.Add(time.Duration(-minutes) * time.Minute) }
	spells := []report.Spell{{Since: ago(25)}, {Since: ago(100), Until: ago(50)}, {Since: now, Until: now}}
	var got [][2]float64
	for _, row := range newTimeline(status.Status{Time: now, Timeline: spells}).Rows {
		got = append(got, [2]float64{row.X, row.Width})
	}
	expect.Equal(t, got, [][2]float64{{75, 25}, {0, 50}, {99, 1}})
}

func TestAChartScalesItsOwnJobsRunsToTheirPeak(t *testing.T) {
	text := page(troubled())
	expect.Equal(t, []int{strings.Count(text, "<svg"), strings.Count(text, "<rect")}, []int{1, 3})
	expect.Contains(t, text,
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
	expect.Contains(t, page(s), `"Sweeps, peak 250ms"`, `"Lag at each sweep, peak 5m0s"`)
}

func TestWhatOnlyLooksLikeATimeStaysText(t *testing.T) {
	expect.Equal(t, string(timed("until 2027-01-08T24:30:00Z")), "until 2027-01-08T24:30:00Z")
}
