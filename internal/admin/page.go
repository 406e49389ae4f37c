package admin

import (
	_ "embed"
	"html/template"
	"slices"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/status"
)

//go:embed page.html
var pageHTML string

// pagePolicy lets the page load nothing, and run no script.
const pagePolicy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"

func parsePage() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"ago": status.Ago, "time": report.Time, "count": report.Count,
		"view": status.DescribeView, "coverage": status.DescribeCoverage, "queue": status.DescribeQueue,
		"heartbeat": status.DescribeHeartbeat, "otherQueues": otherQueues, "charts": charts,
		"first":    func(n int, problems []report.Problem) []report.Problem { return problems[:min(n, len(problems))] },
		"queueBox": newQueueBox,
	}).Parse(pageHTML))
}

// queueBox shows a main queue with its poison twin. Either is nil if it has not been inspected.
type queueBox struct {
	Name         string
	Main, Poison *report.Queue
	Bad          bool
}

func newQueueBox(s status.Status, name string) queueBox {
	troubled := func(q *report.Queue) bool { return q != nil && s.Troubled(q.Subject()) }
	main := findQueue(s, name)
	poison := findQueue(s, name+input.PoisonSuffix)
	return queueBox{Name: name, Main: main, Poison: poison, Bad: troubled(main) || troubled(poison)}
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
