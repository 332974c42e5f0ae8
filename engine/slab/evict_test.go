//go:build !race

package slab

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/enginetest"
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

func TestRecentItemsAreKept(t *testing.T) {
	for _, c := range []struct{ mebibytes, workers, itemMebibytes, percent int }{
		{2, 1, 1, 40}, {4, 1, 1, 40}, {32, 2, 1, 40}, {64, 4, 16, 40}, {64, 4, 1, 5}, {256, 32, 4, 40},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			enginetest.KeepsRecent(t, New, func(config *engine.Config) {
				config.MemoryBytes, config.Workers = int64(c.mebibytes)<<20, c.workers
				config.MaxItemBytes, config.KeepRecentPercent = c.itemMebibytes<<20, c.percent
			})
		})
	}
}

// Each round leaves the key's tag in the queue, where a later round meets it.
func TestAKeyThatComesAndGoes(t *testing.T) {
	f, key := newFixture(t, 8<<20, 1), []byte("lock")
	for round := range 3 * tagsPerPage {
		f.set(key, 10)
		f.set(keyOf(round), 1000)
		if !f.has(key) {
			t.Fatalf("evicted in round %d", round)
		}
		f.remove(key)
	}
}

func TestIdleItemsGo(t *testing.T) {
	const memory, size, idle = 8 << 20, 1000, 3000
	f := newFixture(t, memory, 1)
	for range 5 {
		for id := range idle {
			f.fetch(id, size)
		}
	}
	for id := range 12 * memory / size {
		f.set(keyOf(idle+id), size)
	}
	left := 0
	for id := range idle {
		if f.has(keyOf(id)) {
			left++
		}
	}
	if left > idle/50 {
		t.Errorf("%d of %d items have outlived twelve caches of writes", left, idle)
	}
}

// The memory for large values must come from unused items, in whichever shard they are.
func TestLargeValuesLeaveHotItemsAlone(t *testing.T) {
	const memory, hot = 128 << 20, 5000
	for _, size := range []int{1 << 20, 15 << 20} {
		f := newFixture(t, memory, 8, func(c *engine.Config) { c.MaxItemBytes = 16 << 20 })
		for id := range hot {
			f.set(keyOf(id), 1000)
		}
		next := hot
		for round := range 30 {
			for id := range hot {
				if !f.has(keyOf(id)) {
					t.Fatalf("values of %d bytes evicted hot item %d in round %d", size, id, round)
				}
			}
			each := size
			if round < 10 {
				each = 1000
			}
			for range (16 << 20) / each {
				f.set(keyOf(next), each)
				next++
			}
		}
	}
}

func TestALargeCollectionStaysOnlyWhileItIsUsed(t *testing.T) {
	const memory = 16 << 20
	for _, size := range []int{1000, 500_000} {
		f, key := newFixture(t, memory, 1), []byte("tree")
		f.build(key, memory*4/10)
		for id := range 3 * memory / size {
			f.set(keyOf(id), size)
			if id%(1<<20/size) == 0 && !f.has(key) {
				t.Fatalf("evicted by store %d of %d bytes", id, size)
			}
		}
		for n, wanted := 0, memory*3/4/size; n < 8*wanted; n++ {
			f.fetch(n%wanted, size)
		}
		if f.has(key) {
			t.Errorf("it keeps out a working set of %d-byte values", size)
		}
	}
}

// Touches queue items without moving the clock.
func TestTouchesDoNotBloatTheQueue(t *testing.T) {
	const memory, items = 8 << 20, 50_000
	f := newFixture(t, memory, 1)
	f.set([]byte("untouched"), 1)
	for id := range items {
		f.set(keyOf(id), 0)
	}
	for range 40 {
		for id := range items {
			f.Get(&engine.Request{Key: keyOf(id), Options: engine.Touch}, &f.item)
		}
	}
	if stats := f.Stats(); stats.Items != items+1 || stats.IndexBytes > memory/4 {
		t.Errorf("%d items have %d bytes of tables", stats.Items, stats.IndexBytes)
	}
}
