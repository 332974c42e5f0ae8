//go:build !race

package snapshot

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/record"
	"github.com/quiver-cache/quiver/internal/record/recordtest"
	"github.com/quiver-cache/quiver/internal/tests/must"
)

// withoutOrigin rewrites a stream as the first release wrote it.
func withoutOrigin(stream []byte) (early []byte) {
	var encoder record.Encoder
	for reader := record.NewReader(bytes.NewReader(stream)); ; {
		records, err := reader.Next()
		if err != nil {
			return early
		}
		if record.Kind(records[0]) == record.Header {
			records = append(record.AppendControl(nil, &record.Control{Kind: record.Header, Time: epoch}), records[record.Size(records):]...)
		}
		early = encoder.Append(early, records)
	}
}

// loadInto also checks that the limits are put back.
func loadInto(t *testing.T, store engine.Engine, stream []byte) engine.Engine {
	t.Helper()
	limits := store.Limits()
	must.Get(read(t.Context(), bytes.NewReader(stream), new(cacheAt(store, epoch)), quiet()))
	if store.Limits() != limits {
		t.Errorf("the load left the limits %+v, want %+v", store.Limits(), limits)
	}
	return store
}

func TestAFullCacheLoadsWholeUnderTheSameFlags(t *testing.T) {
	for _, c := range []struct {
		name           string
		memory, sticky int64
		seeds          uint64
	}{
		{"-M", 4 << 20, 0, 10},
		{"-M with shards", 32 << 20, 0, 1},
		{"-g", 8 << 20, 1 << 20, 10},
		{"-g as large as -m", 4 << 20, 4 << 20, 10},
	} {
		for seed := range c.seeds {
			t.Run(fmt.Sprint(c.name, "/", seed), func(t *testing.T) {
				start := func() engine.Engine {
					return recordtest.New(t, engines.Names()[seed/5], func(config *engine.Config) {
						config.MemoryBytes, config.StickyBytes, config.NoEviction = c.memory, c.sticky, c.sticky == 0
					})
				}
				source, expiry := start(), engine.Never
				if c.sticky > 0 {
					expiry = engine.Sticky
				}
				recordtest.FillUp(source, seed, expiry)
				want, stream := recordtest.Read(source), streamOf(cacheAt(source, epoch))
				// The second restart begins with a cache that may be above its limits.
				first := loadInto(t, start(), withoutOrigin(stream))
				second := loadInto(t, start(), streamOf(cacheAt(first, epoch)))
				for second.NewHandle().Maintain(0, 1) {
				}
				want.RequireEqual(t, recordtest.Read(second))
			})
		}
	}
}

func TestWhatRaisedLimitsLetInLoadsAgain(t *testing.T) {
	for _, name := range engines.Names() {
		start := func() engine.Engine {
			return recordtest.New(t, name, func(c *engine.Config) {
				c.MemoryBytes, c.StickyBytes, c.NoEviction, c.MaxElementBytes = 4<<20, 0, true, 1000
				c.MaxElements = [engine.Types]int{0, 100, 100, 100, 100}
			})
		}
		source := start()
		flags, raised := source.Limits(), engine.DefaultLimits(24<<20)
		raised.StickyBytes = 1 << 20
		must.Succeed(t, source.SetLimits(raised))
		h := source.NewHandle()
		for kind := engine.List; kind <= engine.BTree; kind++ {
			recordtest.Fill(h, fmt.Sprint("c", kind), kind, 600, 2000)
		}
		recordtest.Set(h, "sticky", "v", engine.Sticky)
		cache := cacheAt(source, epoch)
		cache.Flags = flags
		loaded := loadInto(t, start(), streamOf(cache))
		must.Succeed(t, loaded.SetLimits(raised)) // A capacity that follows the limit is part of the contents.
		want := recordtest.Read(source)
		want.RequireEqual(t, recordtest.Read(loaded))
		if len(want) != 5 || source.Stats().Bytes < flags.MemoryBytes {
			t.Errorf("%s: the source held only %d keys in %d bytes", name, len(want), source.Stats().Bytes)
		}
	}
}

func TestACollectionThatFillsTheCacheLoadsWhole(t *testing.T) {
	for _, name := range engines.Names() {
		source := recordtest.New(t, name, func(c *engine.Config) { c.MemoryBytes = 32 << 20 })
		recordtest.Fill(source.NewHandle(), "large", engine.List, 3000, 1000)
		target := recordtest.New(t, name, func(c *engine.Config) { c.MemoryBytes = 4 << 20 })
		loadInto(t, target, withoutOrigin(streamOf(cacheAt(source, epoch))))
		recordtest.Read(source).RequireEqual(t, recordtest.Read(target))
	}
}

func TestLoweredFlagsAreObeyed(t *testing.T) {
	source := recordtest.New(t, "default", func(c *engine.Config) { c.MemoryBytes, c.StickyBytes = 8<<20, 6<<20 })
	recordtest.FillUp(source, 0, engine.Sticky)
	stream := streamOf(cacheAt(source, epoch))
	for _, c := range []struct {
		stream         []byte
		memory, sticky int64
	}{{stream, 8 << 20, 1 << 20}, {stream, 3 << 20, 3 << 20}, {withoutOrigin(stream), 3 << 20, 1 << 20}} {
		target := recordtest.New(t, "default", func(config *engine.Config) { config.MemoryBytes, config.StickyBytes = c.memory, c.sticky })
		const oneItemPerLane = 4 << 10
		stats := loadInto(t, target, c.stream).Stats()
		if stats.UsedBytes > c.memory || stats.StickyBytes > c.sticky+oneItemPerLane || stats.StickyBytes < c.sticky/2 {
			t.Errorf("-m %d -g %d: %d bytes in use, %d of them sticky", c.memory>>20, c.sticky>>20, stats.UsedBytes, stats.StickyBytes)
		}
	}
}

// A load raises the memory limit. Tables that were sized for that would keep the room of items afterwards.
func TestALoadedCacheTakesAboutTheMemoryThatItTookBefore(t *testing.T) {
	t.Parallel()
	start := func() engine.Engine {
		return recordtest.New(t, engines.Names()[0], func(config *engine.Config) { config.MemoryBytes = 16 << 20 })
	}
	used := func(store engine.Engine) int64 {
		for handle := store.NewHandle(); handle.Maintain(0, 1); {
		}
		memory := store.Memory()
		return memory.Limit - memory.Free
	}
	source := start()
	handle := source.NewHandle()
	for n := range 170_000 {
		req, draft := engine.Request{Key: fmt.Appendf(nil, "%d:cart", n)}, engine.Draft{}
		if handle.Allocate(&req, 0, &draft) != engine.OK || handle.Store(&req, &draft, new(engine.Item)) != engine.OK {
			t.Fatalf("key %d was not stored", n)
		}
	}
	loaded := loadInto(t, start(), streamOf(cacheAt(source, epoch)))
	if before, after := used(source), used(loaded); after > before+before/30 {
		t.Errorf("the items took %d bytes, and take %d after a load", before, after)
	}
}
