package mirror

import (
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/internal/feed"
)

func explainedBook() *book {
	return &book{explained: []Difference{
		{Window: window(10, 20), Surplus: 1, Held: 10},
		{Window: window(20, 30), Surplus: 2, Held: 20},
		{Window: window(50, 60), Surplus: -4, Held: 40},
	}}
}

func TestABookAddsUpTheExplanationsWithinASpan(t *testing.T) {
	b := explainedBook()
	expect.Equal(t, b.surplus(window(0, 99)), -1)
	expect.Equal(t, b.surplus(window(10, 30)), 3)
	expect.Equal(t, b.surplus(window(20, 50)), 2)
	expect.Equal(t, b.surplus(window(30, 50)), 0)
	expect.Equal(t, b.heldOutside(nil), 70)
	expect.Equal(t, b.heldOutside([]feed.Window{window(0, 20), window(50, 60)}), 20)
}

func TestACountAgreesWithWhatWasStoredAtAnyTimeDuringIt(t *testing.T) {
	bs := books{explainedBook()}
	for server, want := range map[int]bool{10: true, 11: false, 12: false, 13: false, 14: true} {
		r := reading{span: window(10, 30), server: server, storedBefore: []int{10}, storedAfter: []int{8}}
		if got := bs.differs(r); got != want {
			t.Errorf("a count of %d differs: %v", server, got)
		}
	}
}

func TestWhatAListingLacksIsExplained(t *testing.T) {
	for name, c := range map[string]struct {
		listing    *listing
		unreadable []string
		want       Difference
	}{
		"nothing":  {&listing{count: 1}, nil, Difference{}},
		"withheld": {&listing{count: 4}, nil, Difference{Surplus: 3, Withheld: 3}},
		"named": {
			&listing{count: 4}, []string{"x", "x"}, Difference{Surplus: 3, Withheld: 2, Unreadable: []string{"x"}},
		},
		"unnamed":            {&listing{count: 4}, []string{""}, Difference{Surplus: 3, Unnamed: 3}},
		"the count is stale": {&listing{count: 4, neverHeldStill: true}, nil, Difference{}},
	} {
		t.Run(name, func(t *testing.T) {
			c.listing.updated = map[string]time.Time{"listed": at(1)}
			for _, id := range c.unreadable {
				c.listing.unreadable.add(id)
			}
			expect.Equal(t, c.listing.shortfall(), c.want)
		})
	}
}

func TestMoreThanATenthOfALargeViewIsAMassRemoval(t *testing.T) {
	expect.Equal(t, isMassRemoval(99, 99), false)
	expect.Equal(t, isMassRemoval(10, 100), false)
	expect.Equal(t, isMassRemoval(11, 100), true)
}
