package status

import (
	"context"
	"net/url"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

func (d *Doctor) outcomes(ctx context.Context) {
	for _, outcome := range d.Overdue(ctx) {
		name := "outcome " + outcome.Name
		switch {
		case outcome.Unchecked != "":
			d.add(name, Fail, "correct pending, or let this role make that search", "%s", outcome.Unchecked)
		case outcome.Overdue > 0:
			const fix = "run operator missed; if the application does not change what it has handled, " +
				"correct pending or take handled_within away"
			d.add(name, Warn, fix, "%s", outcome)
		default:
			d.add(name, Pass, "", "%s", outcome)
		}
	}
	recent := url.Values{"_count": {"1"}, "_since": {fhir.Instant(d.FHIR.ServerNow())}}
	if _, err := d.FHIR.First(ctx, fhir.Query{Type: "Subscription", History: true, Params: recent}); err != nil {
		const fix = "let this role read Subscription/_history: without it, the edges of most gaps are in doubt"
		d.add("history Subscription", Warn, fix, "%v", err)
	} else {
		d.add("history Subscription", Pass, "", "it is allowed")
	}
}

// heartbeat sends none, since doctor only reads.
func (d *Doctor) heartbeat(ctx context.Context) {
	why := d.NoHeartbeat(ctx)
	switch {
	case why == "":
		d.add("heartbeat", Skip, "", "operator run can try one, and operator status shows whether it arrives")
	case d.Queues == nil:
		d.add("heartbeat", Skip, "", "%s", why)
	default:
		d.add("heartbeat", Warn, "without it, nothing checks that messages reach the queues", "%s", why)
	}
}
