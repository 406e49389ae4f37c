package report

import (
	"strconv"
	"testing"
	"time"
)

func TestAFailedRunKeepsWhatItHasNotSeenAsOld(t *testing.T) {
	first, later := time.Unix(100, 0), time.Unix(200, 0)
	a, b := Subscription{Name: "a"}, Subscription{Name: "b"}
	good := Run{Started: first, Subscriptions: []Subscription{a, b}}
	good.Flag(Off.About(a.Subject(), ""), Off.About(b.Subject(), ""))
	failed := Run{Started: later, Error: "503"}

	twice := failed.After(failed.After(good))
	old := Evidence{Checked: first, IsOld: true}
	equal(t, []Evidence{twice.Subscriptions[1].Evidence, twice.Problems[1].Evidence}, []Evidence{old, old})
	equal(t, []int{len(twice.Subscriptions), len(twice.Problems)}, []int{2, 2})
	equal(t, good.Problems[0].Evidence, Evidence{})

	failed.Subscriptions = []Subscription{a}
	partly := failed.After(twice)
	equal(t, partly.Subscriptions[0].Evidence, Evidence{Checked: later})
	equal(t, partly.Problems, twice.Problems[1:])
	equal(t, len(Run{Started: later}.After(twice).Problems), 0)
}

func TestARecordKeepsEveryKindAndItsTrueCount(t *testing.T) {
	var run Run
	for n := range 300 {
		run.Flag(Uncovered.About(OfResource("CarePlan/"+strconv.Itoa(n)), ""))
	}
	run.Flag(Off.About(OfSubscription("a"), ""), Off.About(OfSubscription("b"), ""))
	run.Flag(BadCriteria.About(OfResource("Subscription/1"), ""))
	record := Run{Error: "503"}.After(run.Abridged()).Abridged()
	groups := Grouped(record.Problems, record.Omitted)
	equal(t, []int{len(groups[2].Problems), groups[2].Beyond(3)}, []int{200, 297})
	for i := range groups {
		groups[i].Problems = nil
	}
	equal(t, groups, []Group{
		{Kind: BadCriteria, Count: 1},
		{Kind: Off, Count: 2},
		{Kind: Uncovered, Count: 300, Bulk: []string{"operator renew --subscribe"}},
	})
}

func TestAFailedLookAtDeliveriesKeepsOnlyWhatItCouldNotFinish(t *testing.T) {
	var before Run
	before.Flag(Missed.About(OfSubscription("a"), ""), Missed.About(OfSubscription("b"), ""))
	before.Flag(Missed.About(OfResource("CarePlan/1"), ""))
	now := Run{Job: JobDeliveries, Error: "503", Outcomes: []Outcome{
		{Name: "a"}, {Name: "b", Unchecked: "it has none", IsWhole: true}, {Name: DueEvents().Name, IsWhole: true},
	}}
	equal(t, now.After(before).Problems, before.Aged().Problems[:1])
}
