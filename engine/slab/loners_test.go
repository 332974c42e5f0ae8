//go:build !race

package slab

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/enginetest"
	"github.com/quiver-cache/quiver/engine/simple"
)

// newWithLoners makes loners from the first key on.
func newWithLoners(config engine.Config) (engine.Engine, error) {
	e, err := New(config)
	if err == nil {
		e.(*cache).memoryPerRecord = 2 * maxMemoryBytes
	}
	return e, err
}

func TestConformanceWithLoners(t *testing.T) { enginetest.Run(t, newWithLoners) }

func ownPrefixKey(id int) []byte { return append(keyOf(id)[4:], ":key"...) }

func TestPrefixesOfTheirOwnCostLittle(t *testing.T) {
	const memory = 16 << 20
	var held []int64
	for _, name := range []func(int) []byte{keyOf, ownPrefixKey} {
		f := newFixture(t, memory, 1)
		for id := range memory / 70 {
			f.set(name(id), 32)
		}
		held = append(held, f.Stats().Items)
	}
	if held[1] < held[0]*97/100 {
		t.Errorf("%d items fit with one prefix, and %d with their own", held[0], held[1])
	}
}

// The hand, the queue and the ghosts must all reach the second index.
func TestLonersAreEvictedLikeOthers(t *testing.T) {
	const memory, size, hot = 8 << 20, 1000, 2000
	f, next := newFixture(t, memory, 1), 2*hot
	held := func(first int) (count int) {
		for id := first; id < first+hot; id++ {
			if f.has(ownPrefixKey(id)) {
				count++
			}
		}
		return count
	}
	for id := range 2 * hot {
		f.set(ownPrefixKey(id), size)
	}
	held(0)
	for range 60 {
		if count := held(hot); count != hot {
			t.Fatalf("%d of %d items in use are left", count, hot)
		}
		for range hot {
			f.set(ownPrefixKey(next), size)
			next++
		}
	}
	if count := held(0); count > hot/50 {
		t.Errorf("%d idle items are left", count)
	}
	before := f.Stats().GetEvicted
	held(next - 4*hot)
	if known := f.Stats().GetEvicted - before; known < hot/2 {
		t.Errorf("only %d misses were put down to evictions", known)
	}
}

// Prefixes of every size are stored, flushed in every way, and merged into one shard.
func TestManyPrefixesAgainstModel(t *testing.T) {
	const prefixes, steps = 30_000, 120_000
	for seed := range uint64(2) {
		random := rand.New(rand.NewPCG(seed, 0))
		f := newFixture(t, 64<<20, 2)
		model, err := simple.New(engine.Config{Limits: f.Limits(), Now: epoch, Workers: 1})
		if err != nil {
			t.Fatal(err)
		}
		engines, handles := []engine.Engine{f.cache, model}, []engine.Handle{f.handle, model.NewHandle()}
		same := func(what string, do func(engine.Engine, engine.Handle) any) {
			if got, want := do(engines[0], handles[0]), do(engines[1], handles[1]); got != want {
				t.Fatalf("seed %d, %s: got %v, want %v", seed, what, got, want)
			}
		}
		name := func() []byte { return fmt.Appendf(nil, "p%d", random.IntN(prefixes>>random.IntN(6))) }
		loners, pending := 0, 0
		for step := 1; step <= steps; step++ {
			prefix := name()
			req := engine.Request{Key: fmt.Appendf(nil, "%s:%d", prefix, random.IntN(30))}
			switch n := random.IntN(100); {
			case step == steps/8:
				f.Flush()
				model.Flush()
			case step%(steps/3) == 0:
				batch := make([][]byte, 2*prefixes)
				for i := range batch {
					batch[i] = fmt.Appendf(nil, "p%d", 3*i+step%2)
				}
				f.FlushPrefixes(batch)
				model.FlushPrefixes(batch)
				pending += len(f.liveShards()[f.Parts()-1].pendingFlushes)
			case step == steps*3/4:
				f.limitTo(16 << 20)
			case n < 80:
				same("a store", func(_ engine.Engine, h engine.Handle) any {
					h.Allocate(&req, 0, &f.draft)
					return h.Store(&req, &f.draft, &f.item)
				})
			case n < 90:
				same("a get", func(_ engine.Engine, h engine.Handle) any { return h.Get(&req, &f.item) })
			case n < 95:
				same("a delete", func(_ engine.Engine, h engine.Handle) any { return h.Delete(&req, &f.item) })
			case n < 96:
				same("a flush", func(e engine.Engine, _ engine.Handle) any { return e.FlushPrefix(prefix) })
			default:
				same("a prefix", func(e engine.Engine, _ engine.Handle) any {
					stats, _ := e.Prefix(prefix)
					return stats.Items
				})
			}
			if step%1000 == 0 {
				f.Maintain(0, 1)
			}
			loners = max(loners, f.shards[0].loners.count)
		}
		want := map[string]int64{}
		for cursor, more := uint64(0), true; more; more = cursor != 0 {
			cursor = model.ScanPrefixes(cursor, 1000, func(name []byte, stats engine.PrefixStats) { want[string(name)] = stats.Items[engine.KV] })
		}
		if got, _ := f.scanPrefixItems(1000); !maps.Equal(got, want) {
			t.Errorf("seed %d: a scan finds %d prefixes, want %d, or their counts differ", seed, len(got), len(want))
		}
		if loners == 0 || pending == 0 || f.Parts() != 1 {
			t.Errorf("seed %d covered %d loners and %d pending flushes, and left %d shards", seed, loners, pending, f.Parts())
		}
	}
}

// After a merge, one prefix has the loners of every shard. Here they are the last in the index.
func TestALongRunOfLonersSurvivesResizing(t *testing.T) {
	f := newFixture(t, 4<<30, 9)
	f.memoryPerRecord = 2 * maxMemoryBytes
	name := []byte("p")
	for n := 0; f.tagOf(name)>>52 != 1<<12-1; n++ {
		name = fmt.Appendf(nil, "p%d", n)
	}
	const keys = 5000
	for id := range keys {
		f.set(fmt.Appendf(nil, "%s:%d", name, id), 1)
	}
	f.limitTo(16 << 20)
	f.settle()
	if loners := f.shards[0].loners.count; loners < 2*overflowSlots {
		t.Fatalf("there are only %d loners", loners)
	}
	for id := range 20_000 {
		f.set(ownPrefixKey(id), 1)
	}
	if stats, _ := f.Prefix(name); stats.Items[engine.KV] != keys || !f.FlushPrefix(name) || f.Stats().Items != 20_000 {
		t.Errorf("the prefix had %d items, and a flush leaves %d", stats.Items[engine.KV], f.Stats().Items)
	}
}
