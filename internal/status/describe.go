package status

import (
	"fmt"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// DescribeView says in a few words where a view stands.
func DescribeView(v report.View) string {
	if v.Rows == nil {
		return describeProgress(v)
	}
	return v.Rows.String() + ", " + describeProgress(v)
}

func describeProgress(v report.View) string {
	switch {
	case v.Trial:
		return "not deployed: only a command updates it"
	case v.Damage != "":
		return "damaged"
	case !v.Live && v.Loaded:
		return "rebuilt, and waiting to be swapped in"
	case !v.Live:
		return "rebuilding beside the live one"
	case !v.Loaded:
		return "loading"
	}
	text := "lag " + report.Span(report.Seconds(v.LagSeconds))
	if v.Failed > 0 {
		text += fmt.Sprintf(", %d failed", v.Failed)
	}
	if v.Withheld > 0 {
		text += fmt.Sprintf(", %d withheld from this role", v.Withheld)
	}
	if v.NoHistory {
		text += ", no _history"
	}
	switch {
	case v.NoCounts:
		text += ", the server refuses counts: only verify proves it whole"
	case v.Counted.IsZero():
		text += ", not counted yet"
	default:
		text += ", counted " + Ago(v.Counted)
	}
	if v.Verified.IsZero() {
		return text + ", not all verified yet"
	}
	return text + ", oldest part verified " + Ago(v.Verified)
}

// DescribeCoverage says in a line where due events stand.
func DescribeCoverage(c report.Coverage) string {
	if c.Unsupported {
		return "the server has no due-event operations"
	}
	text := fmt.Sprintf("%s: %d covered, %d expiring, %d uncovered, %d doubled",
		report.Count(c.Active, "active plan"), c.Covered, c.Expiring, c.Uncovered, c.Doubled)
	if !c.NearestExpiry.IsZero() {
		text += "; nearest expiry " + report.Time(c.NearestExpiry)
	}
	return text
}

// DescribeQueue says in a few words what a queue holds.
func DescribeQueue(q report.Queue) string {
	if !q.Exists {
		return "missing"
	}
	text := report.Count(q.Depth, "message")
	if q.OldestSeconds > 0 {
		text += ", oldest " + report.Span(report.Seconds(q.OldestSeconds))
	}
	if q.Poison && !q.Expires.IsZero() {
		text += ", first expires in " + report.Span(time.Until(q.Expires))
	}
	return text
}

// Ago says how long ago something was.
func Ago(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return report.Span(time.Since(t)) + " ago"
}

// IfOld is what to add to a finding that is only the last known.
func IfOld(e report.Evidence) string {
	if !e.IsOld {
		return ""
	}
	return " (last known, " + Ago(e.Checked) + ")"
}

// DescribeHeartbeat says in a few words what is known of the path from the server to the queues.
func DescribeHeartbeat(h report.Heartbeat) string {
	last := "none has arrived in time"
	if !h.Proven.IsZero() {
		last = "the last to arrive in time was sent " + Ago(h.Proven)
	}
	switch h.State {
	case report.PathDelivers:
		return "delivering: a beat sent " + Ago(h.Proven) + " took " + report.Span(report.Seconds(h.Seconds))
	case report.PathInDoubt:
		return "doubtful: a beat was lost or late, and " + last
	case report.PathSilent:
		return "silent: " + report.Count(h.Lost, "beat") + " lost, and " + last
	case report.PathUnchecked:
	}
	return "unchecked: " + h.Why
}
