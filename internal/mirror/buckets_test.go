package mirror

import (
	"hash/maphash"
	"slices"
	"strconv"
	"testing"
)

func TestSumsDifferOnlyWhereTheSetsDo(t *testing.T) {
	seed := maphash.MakeSeed()
	stored := newIDSums(seed)
	listed := newIDSums(seed)
	for n := range 1000 {
		stored.add(strconv.Itoa(n))
		listed.add(strconv.Itoa(999 - n))
	}
	equal(t, stored.differingFrom(listed).isEmpty(), true)

	stored.add("gone")
	differing := stored.differingFrom(listed)
	want := newBucketSet(seed)
	want.add("gone")
	equal(t, differing.covers("gone"), true)
	equal(t, slices.Equal(differing.chosen, want.chosen), true)
}
