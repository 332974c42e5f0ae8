//go:build !race

package slab

import (
	"testing"

	"github.com/quiver-cache/quiver/engine"
)

func TestATebibyte(t *testing.T) {
	f := newFixture(t, maxMemoryBytes, 4)
	// Pretend that all but the top of the arena is lent, so that refs use every bit.
	f.pool.highest.Store(uint32(f.pool.limit.Load()) - 20_000)
	for id := range 2000 {
		f.set(keyOf(id), 100)
	}
	for id := range 2000 {
		if !f.has(keyOf(id)) {
			t.Fatalf("key %d is lost", id)
		}
	}
}

// The tables of the items that were are larger than the new limit.
func TestTablesShrinkWithTheLimit(t *testing.T) {
	for _, flushed := range []bool{false, true} {
		f := newFixture(t, 6<<20, 1, func(c *engine.Config) { c.NoEviction = flushed })
		for id := range 90_000 {
			f.try(engine.Request{Key: keyOf(id)}, 0)
		}
		if flushed {
			f.Flush()
		}
		limits := engine.DefaultLimits(minMemoryBytes)
		limits.KeepRecentPercent = 0 // Recent items would be worth an overdraft.
		if err := f.SetLimits(limits); err != nil {
			t.Fatal(err)
		}
		f.settle()
		if stats := f.Stats(); stats.UsedBytes > minMemoryBytes || stats.IndexBytes > minMemoryBytes/2 || !flushed && stats.Items < 2000 {
			t.Errorf("%d bytes are used, %d of them by tables, for %d items", stats.UsedBytes, stats.IndexBytes, stats.Items)
		}
	}
}
