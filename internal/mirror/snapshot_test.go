package mirror

import (
	"testing"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

func TestWhatAReplicaWritesAndReports(t *testing.T) {
	older, newer := twoDefinitions(t)
	live := definition(1, older, Live)
	building := definition(2, newer, Building)
	olders := Declared{Views: []*view.View{older}}
	newers := Declared{Views: []*view.View{newer}}
	defaults := Declared{Views: newers.Views, Origin: Defaults}
	trial := Declared{Views: newers.Views, Origin: Trial, BesideService: true}
	for name, c := range map[string]struct {
		declared Declared
		stored   []Definition
		writes   []int
		problem  report.Kind
	}{
		"both during its rebuild":   {newers, []Definition{live, building}, []int{1, 2}, ""},
		"not another's rebuild":     {olders, []Definition{live, building}, []int{1}, ""},
		"not a broken one":          {newers, []Definition{live.with(Broken), building}, []int{2}, report.Damaged},
		"an incomplete one":         {olders, []Definition{live.with(Incomplete)}, []int{1}, report.Damaged},
		"replaced":                  {olders, []Definition{definition(2, newer, Live)}, nil, report.Superseded},
		"not the defaults' own":     {defaults, []Definition{live}, nil, report.Unadopted},
		"the Deployment's":          {trial, []Definition{live}, nil, report.Unadopted},
		"undeclared":                {Declared{}, []Definition{live}, nil, report.Undeclared},
		"undeclared, and dropped":   {Declared{}, []Definition{live.with(Lost)}, nil, ""},
		"undeclared, and a trial's": {Declared{}, []Definition{live.from(Trial)}, nil, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := match(c.stored, c.declared)
			expect.Equal(t, idsOf(s.targets), c.writes)
			var kinds report.Kind
			for _, p := range s.problems {
				kinds += p.Kind
			}
			expect.Equal(t, kinds, c.problem)
		})
	}
}
