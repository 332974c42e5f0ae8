//go:build !race

package slab

import (
	"fmt"
	"testing"

	"github.com/quiver-cache/quiver/engine"
)

func TestAnUnusedCollectionInAnotherShardMakesWay(t *testing.T) {
	f := newFixture(t, 32<<20, 2)
	f.build(f.keyIn(0, 0), 12<<20)
	f.build(f.keyIn(1, 0), 15<<20)
	f.build(f.keyIn(1, 1), 15<<20)
}

// One shard needs more than its share, which the others have to give up.
func TestALargeValueTakesPagesFromOtherShards(t *testing.T) {
	const memory, size = 64 << 20, 30 << 20
	f := newFixture(t, memory, 4)
	limits := f.Limits()
	limits.MaxItemBytes = memory / 2
	if err := f.SetLimits(limits); err != nil {
		t.Fatal(err)
	}
	for id := range memory / 4000 {
		f.set(keyOf(id), 4000)
	}
	f.set([]byte("large"), size)
	if !f.has([]byte("large")) || f.item.Value.Len != size {
		t.Error("the value is not held")
	}
}

// Freeing a tree's old leaves is no reason to evict what else its shard has.
func TestAPoorerShardGivesUpOnlyGarbage(t *testing.T) {
	f := newFixture(t, 32<<20, 2)
	key := f.keyIn(0, 0)
	f.build(key, 1<<20)
	for n := range 200 {
		f.push(key, -1-n, 8000)
		f.set(f.keyIn(1, n), 500_000)
		if !f.has(key) {
			t.Fatalf("evicted by store %d", n)
		}
	}
}

func TestCountingGoesOnInAFullCache(t *testing.T) {
	long := func(id int) []byte { return fmt.Appendf(nil, "%0200d", id) }
	for name, add := range map[string]func(f *fixture, id int) engine.Status{
		"of counters": func(f *fixture, id int) engine.Status { return f.incr(long(id)) },
		"of prefixes": func(f *fixture, id int) engine.Status { return f.incr(append(long(id), ':')) },
		"of appended values": func(f *fixture, id int) engine.Status {
			return f.try(engine.Request{Key: keyOf(id / 20), Mode: engine.ModeAppend, Options: engine.Vivify}, 40)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1<<20, 1, withoutEviction)
			f.incr([]byte("counter"))
			for id, refusals := 0, 0; refusals < 100; id++ {
				if add(f, id) == engine.NoMemory {
					refusals++
				}
				if status := f.incr([]byte("counter")); status != engine.OK {
					t.Fatalf("after %d additions an increment gave %v", id, status)
				}
			}
		})
	}
}

// fillUp stores tiny items until the cache is nearly full, and returns their number.
func (f *fixture) fillUp() (count int) {
	for ; f.Memory().Free > 0; count++ {
		f.set(keyOf(count), 0)
	}
	return count
}

// When every item is in use, a store must not wait until the hand has taken all their uses.
func TestAStoreTurnsTheHandOnlySoFar(t *testing.T) {
	for _, workers := range []int{1, 2} {
		f := newFixture(t, int64(workers)*minShardBytes, workers)
		count := f.fillUp()
		for id := range maxUses * count {
			f.has(keyOf(id / maxUses))
		}
		for id := range count / 8 {
			before := f.handTarget.Load()
			f.set(keyOf(count+id), 0)
			if turned := f.handTarget.Load() - before; turned > round {
				t.Fatalf("one store turned the hand by %.1f rounds", float64(turned)/round)
			}
		}
		if stats := f.Stats(); stats.EvictedRecent > 0 || stats.Items >= int64(count+count/8) {
			t.Errorf("%d items are left, and %d recent ones were evicted", stats.Items, stats.EvictedRecent)
		}
	}
}

// A pinned value is the only old item. Searches must not keep turning the hand to find it.
func TestAPinnedItemDoesNotKeepTheHandTurning(t *testing.T) {
	f, key := newFixture(t, 8<<20, 1), []byte("pinned")
	f.set(key, 500_000)
	var pinned engine.Item
	f.Get(&engine.Request{Key: key}, &pinned)
	defer f.Release(pinned.Pin)
	count := f.fillUp()
	for id := range count {
		f.Get(&engine.Request{Key: keyOf(id), Options: engine.Touch | engine.NoValue}, &f.item)
	}
	for id := range 10_000 {
		f.set(keyOf(count+id), 0)
	}
	if rounds := f.handTarget.Load() / round; rounds > 2*maxRounds || f.Stats().EvictedRecent == 0 {
		t.Errorf("the hand made %d rounds, for %d evictions of recent items", rounds, f.Stats().EvictedRecent)
	}
}
