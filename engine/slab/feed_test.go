package slab

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/quiver-cache/quiver/engine"
)

type feedFunc func(*engine.Change)

func (f feedFunc) Changed(change *engine.Change) { f(change) }

// Otherwise a replica could hear of the new time first, and let an item expire that was touched in time.
func TestTickWaitsForTheChangesOfTheOldTime(t *testing.T) {
	f := newFixture(t, 8<<20, 1)
	var ticking sync.WaitGroup
	var ticked atomic.Bool
	f.SetFeed(feedFunc(func(*engine.Change) {
		ticking.Go(func() { f.Tick(epoch + 1); ticked.Store(true) })
		for f.now.Load() == uint32(epoch) {
			runtime.Gosched()
		}
		for range 1000 {
			runtime.Gosched()
		}
		if ticked.Load() {
			t.Error("Tick has overtaken a change")
		}
	}))
	f.set([]byte("k"), 1)
	ticking.Wait()
}
