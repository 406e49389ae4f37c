package admin

import (
	"embed"
	"html/template"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
)

var (
	//go:embed *.html
	templateFiles embed.FS
	//go:embed static
	staticFiles embed.FS
)

// pagePolicy lets a page use nothing but the listener's own files.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " +
	"frame-ancestors 'none'"

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"ago": status.Ago, "time": report.Time, "count": report.Count, "timed": timed,
		"view": status.DescribeView, "coverage": status.DescribeCoverage, "queue": status.DescribeQueue,
		"heartbeat": status.DescribeHeartbeat, "otherQueues": otherQueues, "queueBox": newQueueBox,
		"charts": charts, "timeline": newTimeline, "mark": mark, "oldest": oldestEvidence,
		"runbook": func(kind report.Kind) template.HTML { return runbookEntries()[kind] },
	}).ParseFS(templateFiles, "*.html"))
})

func writeHTML(w http.ResponseWriter, name string, data any) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", pagePolicy)
	_ = templates().ExecuteTemplate(w, name, data) // It fails only when the viewer has gone.
}

// mark tells verdicts apart for a reader who cannot see their colours.
func mark(verdict status.Verdict) string {
	switch verdict {
	case status.OK:
		return "✓"
	case status.Troubled:
		return "✗"
	case status.Unchecked:
	}
	return "?"
}

var instant = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z`)

// timed escapes a text, and marks the times in it, which the script then gives in the reader's zone.
func timed(text string) template.HTML {
	return template.HTML(instant.ReplaceAllStringFunc(template.HTMLEscapeString(text), func(at string) string {
		if _, err := time.Parse(time.RFC3339, at); err != nil { // The script would stop at it.
			return at
		}
		return `<time datetime="` + at + `">` + at + `</time>`
	}))
}

// oldestEvidence is the earliest on which the verdict rests, or zero if some is missing.
func oldestEvidence(s status.Status) time.Time {
	oldest := s.Time
	for _, job := range s.Jobs {
		if job.Fresh > 0 && job.Checked.Before(oldest) {
			oldest = job.Checked
		}
	}
	return oldest
}

// queueBox shows a main queue with its poison twin. Either is nil if it has not been inspected.
type queueBox struct {
	Name         string
	Main, Poison *report.Queue
	Verdict      status.Verdict
}

func newQueueBox(s status.Status, name string) queueBox {
	box := queueBox{Name: name, Main: findQueue(s, name), Poison: findQueue(s, name+input.PoisonSuffix)}
	box.Verdict = status.Unchecked
	if box.Main != nil {
		box.Verdict = s.Of(box.Main.Subject(), box.Main.Evidence)
	}
	if box.Poison != nil && report.Troubled(s.Problems, box.Poison.Subject()) {
		box.Verdict = status.Troubled
	}
	return box
}

func findQueue(s status.Status, name string) *report.Queue {
	if i := slices.IndexFunc(s.Queues, func(q report.Queue) bool { return q.Name == name }); i >= 0 {
		return &s.Queues[i]
	}
	return nil
}

// otherQueues names the main queues that no Subscription delivers to.
func otherQueues(s status.Status) (names []string) {
	for _, q := range s.Queues {
		deliversHere := func(sub report.Subscription) bool { return sub.Queue == q.Name }
		if !q.Poison && !slices.ContainsFunc(s.Subscriptions, deliversHere) {
			names = append(names, q.Name)
		}
	}
	return names
}
