package slab

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/quiver-cache/quiver/engine"
)

func (f *fixture) limitTo(bytes int64) {
	f.Helper()
	limits := f.Limits()
	limits.MemoryBytes = bytes
	if err := f.SetLimits(limits); err != nil {
		f.Fatal(err)
	}
}

func TestALoweredLimitHoldsAsMuchAsANewCache(t *testing.T) {
	const lowered = 16 << 20
	var held []int64
	for _, start := range []int64{lowered, 256 << 20} {
		f := newFixture(t, start, 32)
		fill := func(first int) {
			for id := first; id < first+20_000; id++ {
				f.set(keyOf(id), id*id%3000)
			}
		}
		fill(0)
		f.limitTo(lowered)
		f.settle()
		for id := 18_000; id < 20_000; id++ {
			if !f.has(keyOf(id)) {
				t.Fatalf("the recent item %d is lost", id)
			}
		}
		fill(20_000)
		if stats := f.Stats(); stats.UsedBytes > lowered || len(f.liveShards()) != 1 {
			t.Errorf("%d shards use %d bytes", len(f.liveShards()), stats.UsedBytes)
		}
		held = append(held, f.Stats().Bytes)
	}
	if held[1] < held[0]*95/100 {
		t.Errorf("items take %d bytes after lowering, and %d in a new cache", held[1], held[0])
	}
}

func TestAMergeKeepsEverything(t *testing.T) {
	const count = 6000
	f := newFixture(t, 128<<20, 8, func(c *engine.Config) { c.StickyBytes = 1 << 20 })
	name := func(id int) []byte { return fmt.Appendf(nil, "p%d:%d", id%(1+id/100), id) }
	for id := range count {
		switch id % 50 {
		case 0:
			f.push(name(id), 1, 1000)
		case 1:
			f.try(engine.Request{Key: name(id), Expiry: engine.Sticky}, 10)
		case 2:
			f.try(engine.Request{Key: name(id), Expiry: epoch + 5}, 10)
		default:
			f.set(name(id), id%2000)
		}
	}
	f.FlushPrefix([]byte("p3"))
	f.set([]byte("p3:again"), 1)
	f.build([]byte("garbage"), 1<<20)
	f.Delete(&engine.Request{Key: []byte("garbage"), Options: engine.AnyType}, &f.item)

	var pinned engine.Item
	var draft engine.Draft
	f.set(f.keyIn(7, 0), 100_000)
	f.Get(&engine.Request{Key: f.keyIn(7, 0)}, &pinned)
	f.Allocate(&engine.Request{Key: f.keyIn(6, 0)}, 100_000, &draft)
	seen := map[string]int{}
	visit := func(item *engine.Item) { seen[string(item.Key)]++ }
	cursor, _ := f.Scan(0, 1000, visit)
	before := f.Stats()
	prefix, _ := f.Prefix([]byte("p1"))

	for _, limit := range []int64{64 << 20, 16 << 20} {
		f.limitTo(limit)
		for f.pool.overLimit() || f.mergeShards(0) {
			f.Maintain(0, 1)
		}
		if shards := len(f.liveShards()); shards != int(limit/minShardBytes) {
			t.Fatalf("%d bytes have %d shards", limit, shards)
		}
		if err := f.Check(); err != nil {
			t.Fatal(err)
		}
		cursor, _ = f.Scan(cursor, 1000, visit)
	}
	for cursor != 0 {
		cursor, _ = f.Scan(cursor, 1000, visit)
	}
	after := f.Stats()
	if after.Items != before.Items || after.Bytes != before.Bytes || after.StickyItems != before.StickyItems || int64(len(seen)) != after.Items {
		t.Errorf("%d items before, %d after, and %d scanned", before.Items, after.Items, len(seen))
	}
	for key, times := range seen {
		if times != 1 || !f.has([]byte(key)) {
			t.Fatalf("%s was scanned %d times, or is lost", key, times)
		}
	}
	if merged, _ := f.Prefix([]byte("p1")); merged != prefix {
		t.Errorf("the prefix was %+v, and is %+v", prefix, merged)
	}
	f.Release(pinned.Pin)
	if draft.Fill(f.handle, make([]byte, 100_000)) != engine.OK || f.Store(&engine.Request{}, &draft, &f.item) != engine.OK {
		t.Error("a draft from before the merge cannot be stored")
	}
	f.Tick(epoch + 5)
	f.settle()
	if expired := after.Items + 1 - f.Stats().Items; expired < count/50*9/10 {
		t.Errorf("the sweep reclaimed %d items", expired)
	}
}

func TestShardsMergeUnderLoad(t *testing.T) {
	const workers = 3
	f := newFixture(t, 64<<20, 8)
	var stop atomic.Bool
	var filled, running sync.WaitGroup
	filled.Add(workers)
	for w := range workers {
		running.Go(func() {
			own := &fixture{TB: t, handle: f.NewHandle().(*handle)}
			for n := 0; n <= 3000 || !stop.Load(); n++ {
				key := keyOf(n*workers + w)
				if status := own.try(engine.Request{Key: key}, n*n%20_000); status != engine.OK {
					t.Errorf("a store gave %v", status)
				}
				own.push(keyOf(-1-n/10), w<<32|n, 700)
				own.Maintain(w, workers)
				if n == 3000 {
					filled.Done()
				}
			}
		})
	}
	filled.Wait()
	f.limitTo(16 << 20)
	for len(f.liveShards()) > 1 {
		f.Maintain(0, 1)
	}
	stop.Store(true)
	running.Wait()
}
