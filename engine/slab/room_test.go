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
		if f.set(f.keyIn(1, n), 500_000); !f.has(key) {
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
