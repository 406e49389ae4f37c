package mirror

import (
	"testing"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

func TestWhoseViewsEachOriginMustLeave(t *testing.T) {
	older, newer := twoDefinitions(t)
	changed := []*view.View{newer}
	for name, c := range map[string]struct {
		declared Declared
		want     []Origin
	}{
		"chosen":                         {Declared{Views: changed, BesideService: true}, nil},
		"defaults":                       {Declared{Views: changed, Origin: Defaults}, []Origin{Chosen, Trial}},
		"defaults, adopting":             {Declared{Views: changed, Origin: Defaults, Adopt: true}, nil},
		"defaults, adopting other views": {Declared{Origin: Defaults, Adopt: true}, []Origin{Chosen, Trial}},
		"defaults, the same":             {Declared{Views: []*view.View{older}, Origin: Defaults}, nil},
		"a trial":                        {Declared{Views: changed, Origin: Trial}, nil},
		"a trial beside a service": {
			Declared{Views: changed, Origin: Trial, BesideService: true}, []Origin{Chosen, Defaults},
		},
	} {
		t.Run(name, func(t *testing.T) {
			mustLeave := func(d Definition) bool { return c.declared.mustLeave("v", []Definition{d}) }
			expect.Equal(t, originsFor(definition(1, older, Live), mustLeave), c.want)
			expect.Equal(t, originsFor(definition(1, older, Retired), mustLeave), []Origin{})
		})
	}
}

func TestWhoseDefinitionsEachOriginTakesOverAndMisses(t *testing.T) {
	for name, c := range map[string]struct {
		declared          Declared
		takesOver, misses []Origin
	}{
		"chosen":             {Declared{}, []Origin{Defaults, Trial}, []Origin{Chosen, Defaults}},
		"defaults":           {Declared{Origin: Defaults}, []Origin{Trial}, []Origin{Defaults}},
		"defaults, adopting": {Declared{Origin: Defaults, Adopt: true}, []Origin{Chosen, Trial}, []Origin{Defaults}},
		"a trial":            {Declared{Origin: Trial, Adopt: true}, nil, nil},
	} {
		t.Run(name, func(t *testing.T) {
			expect.Equal(t, originsFor(Definition{}, c.declared.takesOver), c.takesOver)
			expect.Equal(t, originsFor(Definition{}, c.declared.misses), c.misses)
		})
	}
}

// originsFor returns the origins with which a definition passes a test.
func originsFor(d Definition, test func(Definition) bool) []Origin {
	return where([]Origin{Chosen, Defaults, Trial}, func(o Origin) bool { return test(d.from(o)) })
}

func TestOriginsAreStoredByName(t *testing.T) {
	for name, origin := range map[string]Origin{"chosen": Chosen, "defaults": Defaults, "trial": Trial} {
		expect.Equal(t, origin.String(), name)
		expect.Equal(t, ParseOrigin(name), origin)
	}
	expect.Equal(t, ParseOrigin("unheard of"), Chosen)
}
