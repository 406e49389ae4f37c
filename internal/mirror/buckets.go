package mirror

import (
	"hash/maphash"
	"slices"
	"sync/atomic"
)

const buckets = 1 << 17

// idSums stands for a set of ids, in the same memory at any size. Each id's hash is added to one bucket, so two sets
// of one seed have the same ids wherever their sums are equal. It is safe for concurrent use.
type idSums struct {
	seed maphash.Seed
	sums []atomic.Uint64
}

func newIDSums(seed maphash.Seed) *idSums {
	return &idSums{seed: seed, sums: make([]atomic.Uint64, buckets)}
}

func (s *idSums) add(id string) {
	hash := maphash.String(s.seed, id)
	s.sums[hash%buckets].Add(hash)
}

// differingFrom returns the buckets that hold an id which only one of the two sets has.
func (s *idSums) differingFrom(other *idSums) bucketSet {
	set := newBucketSet(s.seed)
	for i := range s.sums {
		set.chosen[i] = s.sums[i].Load() != other.sums[i].Load()
	}
	return set
}

// bucketSet is some of the buckets of one seed.
type bucketSet struct {
	seed   maphash.Seed
	chosen []bool
}

func newBucketSet(seed maphash.Seed) bucketSet {
	return bucketSet{seed: seed, chosen: make([]bool, buckets)}
}

// add chooses an id's bucket.
func (b bucketSet) add(id string) { b.chosen[maphash.String(b.seed, id)%buckets] = true }

func (b bucketSet) covers(id string) bool { return b.chosen[maphash.String(b.seed, id)%buckets] }

func (b bucketSet) isEmpty() bool { return !slices.Contains(b.chosen, true) }
