package manifests

import (
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// outcome reads a declaration's pending and handled_within. Either may be nil.
func (l *loader) outcome(d subscriptions.Declared, pending, within *yaml.Node) subscriptions.Outcome {
	if within == nil {
		if pending != nil {
			l.Errorf(pending, "%s: pending needs handled_within, such as 15m", d.Name)
		}
		return subscriptions.Outcome{}
	}
	outcome := subscriptions.Outcome{Pending: unfold(l.String(pending, "pending"))}
	var err error
	outcome.Within, err = input.Duration(l.String(within, "handled_within"))
	if err != nil {
		l.Errorf(within, "%s: handled_within: %v", d.Name, err)
	} else if outcome.Within < time.Second || outcome.Within > subscriptions.LongestWithin {
		l.Errorf(within, "%s: handled_within must be from 1s to 3d, since only seven days are looked at", d.Name)
	}
	criteria, _ := subscriptions.ParseCriteria(d.Criteria) // Their mistakes have been reported.
	switch {
	case slices.Contains(criteria.Types, subscriptions.AnyType):
		l.Errorf(within, "%s: handled_within needs criteria that name their types", d.Name)
	case strings.Contains(outcome.Pending, "?"):
		l.Errorf(pending, "%s: pending holds only further parameters, such as status=active", d.Name)
	case pending != nil:
		for _, mistake := range subscriptions.LintParameters(outcome.Pending) {
			l.Errorf(pending, "%s: pending: %s", d.Name, mistake)
		}
	}
	return outcome
}
