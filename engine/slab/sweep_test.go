package slab

import (
	"testing"

	"github.com/quiver-cache/quiver/engine"
)

// A dead item somewhere is no reason to read a whole shard while a store waits.
func TestAStoreSweepsOnlySoFar(t *testing.T) {
	for _, noEviction := range []bool{false, true} {
		f := newFixture(t, 8<<20, 1, func(c *engine.Config) { c.NoEviction = noEviction })
		// Every page expects an expiry that a touch has called off.
		for id := range 2500 {
			f.try(engine.Request{Key: keyOf(id), Expiry: epoch + 1}, 4000)
			f.Get(&engine.Request{Key: keyOf(id), Options: engine.Touch | engine.NoValue | engine.Peek}, &f.item)
		}
		f.Tick(epoch + 1)
		s := f.shards[0]
		for id := 0; id < 20 && s.sweep.creditTime != epoch+1; id++ {
			f.try(engine.Request{Key: keyOf(-1 - id)}, 4000)
		}
		if s.sweep.left < s.chunkPages/2 {
			t.Errorf("without eviction %v: %d of %d pages are left to read", noEviction, s.sweep.left, s.chunkPages)
		}
	}
}
