//go:build !race

package record

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/record/recordtest"
)

func TestACopyOfAFullCacheKeepsItsRecentItems(t *testing.T) {
	const memory, size = 8 << 20, 2000
	const perMemory, newest = memory / size, 100
	small := func(c *engine.Config) { c.MemoryBytes, c.StickyBytes = memory, 0 }
	fill := func(h engine.Handle, first, count int) {
		for id := first; id < first+count; id++ {
			recordtest.Set(h, fmt.Sprint(id), strings.Repeat("v", size), engine.Never)
		}
	}
	has := func(h engine.Handle, id int) bool {
		return h.Get(&engine.Request{Key: fmt.Append(nil, id), Options: engine.NoValue}, new(engine.Item)) == engine.OK
	}
	for _, name := range engines.Names() {
		for _, order := range []Order{AnyOrder, OldestFirst, ThenRenewals} {
			source := recordtest.New(t, name, small)
			// Like a replica, the copy has a little more room.
			target := recordtest.New(t, name, small, func(c *engine.Config) { c.MemoryBytes += memory / 16 })
			fill(source.NewHandle(), 0, 2*perMemory)
			a := applierOf(target)
			for x := NewExporter(source.NewHandle(), order.For(source)); !x.Done(); {
				apply(t, a, x.Step(nil))
			}
			recordtest.Read(source).RequireEqual(t, recordtest.Read(target))

			// The older items are read, so only their age protects the newest.
			h, kept := target.NewHandle(), 0
			for id := range 2*perMemory - newest {
				has(h, id)
			}
			fill(h, 2*perMemory, perMemory*34/100)
			for id := 2*perMemory - newest; id < 2*perMemory; id++ {
				if has(h, id) {
					kept++
				}
			}
			if (kept == newest) != (order != AnyOrder) {
				t.Errorf("%s, order %d: %d of the %d newest items are kept", name, order, kept, newest)
			}
		}
	}
}
