//go:build !race

package slab

import (
	"fmt"
	"testing"
	"unsafe"

	"github.com/quiver-cache/quiver/engine"
)

func TestLayout(t *testing.T) {
	if smallBytes != 20 || pageInfoBytes != 64 || classOf(innerBytes) != classOf(1024) {
		t.Errorf("a header has %d bytes, a page's description %d and an inner node %d", smallBytes, pageInfoBytes, innerBytes)
	}
	if unsafe.Offsetof(blob{}.leaf)+8 > unsafe.Offsetof(large{}.pins) {
		t.Error("a blob's leaf overlaps its count of leaves")
	}
	// Flushes and lock handovers write these; Prefetch must not have to fetch them back.
	if start, end := unsafe.Offsetof(shard{}.mu), unsafe.Offsetof(shard{}.loners)+unsafe.Offsetof(index{}.split); start < end+64 {
		t.Errorf("the lock, at %d, may share a cache line with the index's tables, which end at %d", start, end)
	}
}

func TestClassesFitClosely(t *testing.T) {
	for size := minChunkBytes; size <= pageBytes; size++ {
		c := classOf(size)
		if chunkBytes[c] < size || chunkBytes[c-1] >= size {
			t.Fatalf("%d bytes get a chunk of %d", size, chunkBytes[c])
		}
		if size <= blockBytes && chunkBytes[c] > size+max(size/4, wideAlign) {
			t.Fatalf("%d bytes waste too much of a chunk of %d", size, chunkBytes[c])
		}
	}
}

func TestCloseClassesWasteLittle(t *testing.T) {
	for size := minChunkBytes; size <= pageBytes; size++ {
		pair := classesOf(size)
		chunk := chunkBytes[pair.closest]
		if chunk < size || classOf(chunk) != pair.broad || size%wideAlign == 0 && chunk%wideAlign != 0 {
			t.Fatalf("%d bytes get a chunk of %d", size, chunk)
		}
		if chunk >= size+chunkAlign && chunksPerPage[pair.closest] < pageBytes/alignWide(size) {
			t.Fatalf("a page has room for more items of %d bytes than %d", size, chunksPerPage[pair.closest])
		}
	}
}

func TestOnlyCommonSizesGetCloseClasses(t *testing.T) {
	const memory = 16 << 20
	for _, size := range []int{60, 141, 330, 500, 1250, 4060} {
		f := newFixture(t, memory, 1)
		for id := range 2 * memory / (size + 40) {
			f.set(keyOf(id), size)
			if id%50 == 0 {
				f.set(keyOf(-1-id), id/50%1000)
			}
		}
		s := f.shards[0]
		common := s.closestClass(s.lookUp(keyOf(2*memory/(size+40)-1), f.tagOf(keyOf(2*memory/(size+40)-1))).item)
		if pages := s.classes[common].pages; pages < s.chunkPages*3/4 {
			t.Errorf("values of %d bytes have %d of %d pages in their closest class", size, pages, s.chunkPages)
		}
		for c := class(engine.Classes); c < maxClasses; c++ {
			if c != common && s.classes[c].pages > 0 {
				t.Errorf("among values of %d bytes, rare chunks of %d have pages", size, chunkBytes[c])
			}
		}
	}
}

// The first items are in a broad class, and the later ones in a close one.
func TestAFullCacheReusesAChunkOfEitherClass(t *testing.T) {
	f, count := newFixture(t, 4<<20, 1, withoutEviction), 0
	for f.try(engine.Request{Key: keyOf(count)}, 330) == engine.OK {
		count++
	}
	for _, id := range []int{0, count - 1} {
		f.remove(keyOf(id))
		f.set(keyOf(id), 330)
	}
}

func TestShardsFitTheMemory(t *testing.T) {
	for _, c := range []struct {
		mebibytes     int64
		workers, want int
	}{{2, 64, 1}, {64, 1, 1}, {64, 4, 4}, {1024, 1, 1}, {1024, 2, 32}, {8192, 1, 8}, {65536, 64, 1024}, {1 << 20, 1, 1024}} {
		if got := shardCount(c.mebibytes<<20, c.workers); got != c.want {
			t.Errorf("%d MiB and %d workers get %d shards, want %d", c.mebibytes, c.workers, got, c.want)
		}
	}
}

func TestDensity(t *testing.T) {
	const memory = 32 << 20
	f := newFixture(t, memory, 1)
	for id := range memory / 70 {
		f.set(keyOf(id), 32)
	}
	if perItem := memory / f.Stats().Items; perItem > 85 {
		t.Errorf("a 20-byte key with a 32-byte value takes %d bytes", perItem)
	}
}

func TestATouchGivesALifetimeInAFullCache(t *testing.T) {
	for _, noEviction := range []bool{false, true} {
		f, count := newFixture(t, 8<<20, 1, func(c *engine.Config) { c.NoEviction = noEviction }), 0
		for count < 150_000 && f.try(engine.Request{Key: keyOf(count), Flags: uint32(count % 2)}, 32) == engine.OK {
			count++
		}
		stored := f.Stats().TotalItems
		for id := count - 30_000; id < count; id++ {
			f.has(keyOf(id))
			want := f.item
			status := f.Get(&engine.Request{Key: keyOf(id), Options: engine.Touch, Expiry: epoch + 5}, &f.item)
			if got := f.item; status != engine.OK || got.CAS != want.CAS || got.Flags != want.Flags || got.PriorExpiry != engine.Never || got.Marks != engine.Fetched {
				t.Fatalf("a touch gave %v and %+v, after %+v", status, got, want)
			}
		}
		before := f.Stats()
		f.Tick(epoch + 5)
		if before.TotalItems != stored || before.EvictedRecent > 0 || f.has(keyOf(count-1)) {
			t.Errorf("touches counted as %d stores, evicted %d recent items, or set no lifetime", before.TotalItems-stored, before.EvictedRecent)
		}
	}
}

// Uploads hold all the memory that recent items leave, so some touches find no room for a copy.
func TestATouchWithoutRoomChangesNothing(t *testing.T) {
	const items = 70_000
	f := newFixture(t, 8<<20, 1)
	for id := range items {
		f.set(keyOf(id), 0)
	}
	uploads := make([]engine.Draft, 10_000)
	for i := range uploads {
		if f.Allocate(&engine.Request{Key: keyOf(-1)}, 900, &uploads[i]) != engine.OK {
			break
		}
		defer f.Discard(&uploads[i])
	}
	refused := 0
	for id := range items {
		want := epoch + 5
		status := f.Get(&engine.Request{Key: keyOf(id), Options: engine.Touch, Expiry: want}, &f.item)
		if status == engine.NoMemory {
			refused, want = refused+1, engine.Never
		}
		if !f.has(keyOf(id)) || f.item.Expiry != want {
			t.Fatalf("after a touch that gave %v, item %d is gone or expires at %d", status, id, f.item.Expiry)
		}
	}
	if refused == 0 {
		t.Error("every touch found room")
	}
}

func TestDistinctPrefixesStayWithinTheLimit(t *testing.T) {
	const memory = 4 << 20
	f := newFixture(t, memory, 1)
	for id := range 200_000 {
		f.set(fmt.Appendf(nil, "user%d:name", id), 8)
	}
	if stats := f.Stats(); stats.UsedBytes > memory || stats.Items < memory/80 {
		t.Errorf("%d items take %d bytes", stats.Items, stats.UsedBytes)
	}
	f.Flush()
	f.settle()
	if used := f.Stats().UsedBytes; used > memory/8 {
		t.Errorf("%d bytes are still used after a flush", used)
	}
}

func TestMemoryFollowsTheWorkload(t *testing.T) {
	const memory = 8 << 20
	f := newFixture(t, memory, 1)
	next := 0
	for _, size := range []int{50, 10_000, 300, 100_000, 2000} {
		wanted := memory / 2 / (size + 100)
		hits := 0
		for range 6 {
			hits = 0
			for id := next; id < next+wanted; id++ {
				if f.fetch(id, size) {
					hits++
				}
			}
		}
		next += wanted
		if hits < wanted*9/10 {
			t.Errorf("%d of %d values of %d bytes are held", hits, wanted, size)
		}
	}
}

func TestChurnBelowTheLimitHoldsNoMemory(t *testing.T) {
	f := newFixture(t, 64<<20, 1)
	for id := range 300_000 {
		f.set(keyOf(id), 10)
		f.req = engine.Request{Key: keyOf(id - 10)}
		f.Delete(&f.req, &f.item)
	}
	if used := f.Stats().UsedBytes; used > 1<<20 {
		t.Errorf("ten items take %d bytes", used)
	}
}
