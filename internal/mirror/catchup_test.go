package mirror

import (
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/internal/projection"
)

func TestHistoryGoesBackOverItsRefusalForTwoDaysAtMost(t *testing.T) {
	since := time.Date(2027, 1, 10, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct{ refused, want time.Time }{
		"never refused":  {time.Time{}, since},
		"refused later":  {since.Add(time.Hour), since},
		"an hour before": {since.Add(-time.Hour), since.Add(-61 * time.Minute)},
		"a week before":  {since.AddDate(0, 0, -7), since.AddDate(0, 0, -2)},
	} {
		t.Run(name, func(t *testing.T) {
			s := sweep{mirror: &Mirror{Overlap: time.Minute}, progress: map[int]Progress{2: {HistoryFrom: c.refused}}}
			expect.Equal(t, s.historyStart([]projection.Target{{ID: 1}, {ID: 2}}, since), c.want)
		})
	}
}
