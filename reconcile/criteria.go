package reconcile

import (
	"context"
	"net/http"
	"net/url"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/fhirpath"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// CheckCriteria tries the criteria of every Subscription that is switched on, whoever owns it. HAPI accepts some
// that it cannot evaluate, and one of those silences or repeats the deliveries of all the others.
func CheckCriteria(ctx context.Context, client *fhir.Client) report.Run {
	run := report.Start(report.JobCriteria, false)
	lives, _, err := List(ctx, client, url.Values{"status": {subscriptions.Active + "," + subscriptions.Requested}})
	if err != nil {
		return run.Finish(err)
	}
	verdicts := map[string]error{}
	for _, live := range lives {
		c, _ := subscriptions.ParseCriteria(live.Criteria) // What it cannot read, HAPI passes over too.
		if !fhirpath.IsResource(c.Type) {
			continue // HAPI's own forms, such as [*], are not searches.
		}
		key := live.Criteria
		if live.IsForOnePlan() { // They differ only in the plan's id.
			key = c.Shape()
		}
		verdict, known := verdicts[key]
		if !known {
			_, verdict = client.Count(ctx, fhir.Query{Type: c.Type, Params: c.Params})
			verdicts[key] = verdict
		}
		if status := fhir.Status(verdict); status == http.StatusBadRequest || status == http.StatusUnprocessableEntity {
			run.Flag(report.BadCriteria, live.Ref(),
				"the server refuses its criteria ("+c.Shape()+") as a search, and that breaks every Subscription's deliveries: correct it, or set it off",
				"operator doctor")
		} else if verdict != nil && !fhir.Rejected(verdict) {
			return run.Finish(verdict)
		}
	}
	return run.Finish(nil)
}
