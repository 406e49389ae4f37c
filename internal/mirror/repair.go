package mirror

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// largeView is the size from which removing more than a tenth needs a person's word.
const largeView = 100

func isMassRemoval(gone, stored int) bool { return stored >= largeView && gone > stored/10 }

// repairFunc is the handler's Repair or Rewrite.
type repairFunc func(context.Context, []projection.Target, []string) ([]projection.Write, projection.Unread, error)

// repaired is what came of a repair.
type repaired struct {
	writes []projection.Write
	// refused are the ids that the server will not give, each for a reason of its own. That is no proof that they are
	// gone.
	refused []string
}

// repair makes resources of one target equal to the server's, and tallies the writes. An outage is an error.
func repair(ctx context.Context, by repairFunc, rec *record, t projection.Target, ids []string) (repaired, error) {
	if len(ids) == 0 {
		return repaired{}, nil
	}
	writes, unread, err := by(ctx, []projection.Target{t}, ids)
	rec.wrote(writes)
	return repaired{writes: writes, refused: slices.Collect(maps.Keys(unread))}, cmp.Or(err, unread.Outage())
}

func repairOf(view, note string) report.Change {
	return report.Change{Action: report.Repair, Subject: report.OfView(view), Notes: []string{note}}
}
