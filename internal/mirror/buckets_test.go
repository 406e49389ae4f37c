package mirror

import (
	"hash/maphash"
	"slices"
	"strconv"
	"testing"

	"github.com/fhiroperator/fhir-operator/dev/expect"
)

func TestSumsDifferOnlyWhereTheSetsDo(t *testing.T) {
	seed := maphash.MakeSeed()
	stored := newIDSums(seed)
	listed := newIDSums(seed)
	for n := range 1000 {
		stored.add(strconv.Itoa(n))
		listed.add(strconv.Itoa(999 - n))
	}
	expect.Equal(t, stored.differingFrom(listed).isEmpty(), true)

	stored.add("gone")
	differing := stored.differingFrom(listed)
	want := newBucketSet(seed)
	want.add("gone")
	expect.Equal(t, differing.covers("gone"), true)
	expect.Equal(t, slices.Equal(differing.chosen, want.chosen), true)
}
