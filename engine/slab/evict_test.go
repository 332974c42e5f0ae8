//go:build !race

package slab

import (
	"math/rand/v2"
	"testing"
)

func TestEviction(t *testing.T) {
	const memory, size = 8 << 20, 1000
	const capacity = memory / 1150
	random := rand.New(rand.NewPCG(1, 1))
	for name, c := range map[string]struct {
		// step makes some requests, and reports whether the one that counts hit.
		step    func(f *fixture, n int) bool
		minHits float64
	}{
		"a scan leaves the working set alone": {func(f *fixture, n int) bool {
			f.fetch(1_000_000+2*n, size)
			f.fetch(1_000_001+2*n, size)
			return f.fetch(random.IntN(capacity/2), size)
		}, 0.97},
		"a key that is used twice, a while apart, is kept for it": {func(f *fixture, n int) bool {
			f.fetch(capacity+n, size)
			return f.fetch(capacity+n-random.IntN(capacity/3), size)
		}, 0.85},
	} {
		t.Run(name, func(t *testing.T) {
			f, hits := newFixture(t, memory, 1), 0
			const warmUp, steps = 10 * capacity, 5 * capacity
			for n := range warmUp + steps {
				if c.step(f, n) && n >= warmUp {
					hits++
				}
			}
			if ratio := float64(hits) / steps; ratio < c.minHits {
				t.Errorf("the hit ratio is %.3f, want %.2f", ratio, c.minHits)
			}
		})
	}
}

// Each round leaves the key's tag in the queue, where a later round meets it.
func TestAKeyThatComesAndGoes(t *testing.T) {
	f, key := newFixture(t, 8<<20, 1), []byte("lock")
	for range 3 * tagsPerPage {
		f.set(key, 10)
		f.remove(key)
	}
}

func TestALargeCollectionInUseOutlivesUnusedItems(t *testing.T) {
	const memory = 8 << 20
	for name, c := range map[string]struct{ oldItems, treeBytes, storesPerUse int }{
		"at the head of probation":   {4000, 2 << 20, 1},
		"as most of its shard":       {0, 7<<20 - 400_000, 1},
		"when it is used less often": {0, 7<<20 - 400_000, 100},
	} {
		t.Run(name, func(t *testing.T) {
			f, key := newFixture(t, memory, 1), []byte("tree")
			for id := range c.oldItems {
				f.set(keyOf(id), 1000)
			}
			for s := f.shards[0]; s.eviction.fifo.length > 0; {
				s.promote(s.popProbation().item)
			}
			f.build(key, c.treeBytes)
			for id := range 4000 {
				if c.oldItems > 0 { // Then the tree is all there is on probation.
					f.set(keyOf(id), 2000)
				} else {
					f.set(keyOf(id), 1000)
				}
				if id%c.storesPerUse == 0 && !f.has(key) {
					t.Fatalf("evicted by store %d", id)
				}
			}
		})
	}
}

func TestALargeCollectionGoesOnceItIsUnused(t *testing.T) {
	for _, size := range []int{1000, 500_000} {
		f, key := newFixture(t, 8<<20, 1), []byte("tree")
		f.build(key, 7<<20-400_000)
		for n, wanted := 0, 4<<20/size; n < 8*wanted; n++ {
			f.fetch(n%wanted, size)
		}
		if f.has(key) {
			t.Errorf("it keeps out a working set of %d-byte values", size)
		}
	}
}
