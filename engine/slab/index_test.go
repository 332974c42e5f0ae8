//go:build !race

package slab

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/quiver-cache/quiver/engine"
)

// The index grows and shrinks several times, and is compared with a map in the
// middle of each resize. Some tags are shared, and some lie at the very ends.
func TestIndexAgainstAMap(t *testing.T) {
	f := newFixture(t, 16<<20, 1)
	s, random := f.shards[0], rand.New(rand.NewPCG(7, 7))
	x, model := &s.prefixes.names, map[ref]uint64{}
	var refs []ref
	compare := func() {
		var got []ref
		x.each(0, ^uint64(0), func(tag uint64, r ref) {
			got = append(got, r)
			if model[r] != tag || x.match(x.placeOf(tag, r), tag) != r {
				t.Fatalf("chunk %d is under the wrong tag", r)
			}
		})
		slices.Sort(got)
		if !slices.Equal(got, slices.Sorted(maps.Keys(model))) {
			t.Fatalf("the index has %d chunks, want %d", len(got), len(model))
		}
	}
	next, largest, midResize := ref(0), 0, 0
	for _, size := range []int{40_000, 100, 20_000, 0} {
		for len(refs) != size {
			if grow := len(refs) < size; len(refs) == 0 || grow == (random.IntN(4) > 0) {
				tag := random.Uint64() & x.tagMask
				if random.IntN(2000) == 0 {
					tag = []uint64{0, x.tagMask, 1 << 63}[random.IntN(3)]
				}
				next += chunkAlign
				if !x.insert(tag, next) {
					t.Fatal("the index is full")
				}
				model[next], refs = tag, append(refs, next)
			} else {
				i := random.IntN(len(refs))
				x.remove(x.placeOf(model[refs[i]], refs[i]))
				delete(model, refs[i])
				refs[i], refs = refs[len(refs)-1], refs[:len(refs)-1]
			}
			s.refillFromPool()
			if random.IntN(4) == 0 && s.resize(x, operationPages) && x.split > 0 && random.IntN(16) == 0 {
				midResize++
				compare()
			}
			largest = max(largest, x.pages)
		}
		compare()
	}
	f.settle()
	if midResize == 0 || largest < 10 || x.pages != 1 {
		t.Errorf("compared during %d resizes; the index grew to %d pages and ended with %d", midResize, largest, x.pages)
	}
}

func TestAnIndexThatCannotFinishShrinkingTakesNoMoreThanWillFit(t *testing.T) {
	f := newFixture(t, 8<<20, 1)
	s := f.shards[0]
	x := &s.prefixes.names
	tagOf := func(n ref) uint64 { return uint64(n) * handStep & x.tagMask }
	n := ref(0)
	for ; x.pages < 2 || x.next.Load() != nil; n++ {
		x.insert(tagOf(n), (n+1)*chunkAlign)
		s.refillFromPool()
		s.resize(x, operationPages)
	}
	for ; n > 0; n-- {
		x.remove(x.placeOf(tagOf(n-1), n*chunkAlign))
	}
	for len(s.spare) > operationPages {
		s.pool.put(s.takeSpare())
	}
	for s.resize(x, operationPages); x.insert(tagOf(n), (n+1)*chunkAlign); n++ {
	}
	f.settle()
	if x.count != int(n) || x.next.Load() != nil {
		t.Errorf("the index has %d of %d chunks, or is still resizing", x.count, n)
	}
}

// A scan meets the items in the order of the index. Those that it has yet to delete are as
// close together as ever, however few they have become.
func TestDeletingInScanOrderDoesNotOverflowAShrinkingIndex(t *testing.T) {
	for _, items := range []int{4700, 30_000, 200_000} {
		for _, startAt := range []int{0, items / 2} {
			f := newFixture(t, 64<<20, 1)
			for id := range items {
				f.set(keyOf(id), 1)
			}
			keys := f.scannedKeys()
			for i := range keys {
				f.remove(keys[(startAt+i)%items])
				if i%16 == 0 {
					f.Maintain(0, 1)
				}
			}
			f.settle()
			if x := &f.shards[0].items; x.count != 0 || x.pages != 1 {
				t.Errorf("of %d items, %d are left, in %d pages", items, x.count, x.pages)
			}
		}
	}
}

func (f *fixture) scannedKeys() (keys [][]byte) {
	for cursor, first := uint64(0), true; first || cursor != 0; first = false {
		cursor, _ = f.Scan(cursor, 100, func(item *engine.Item) { keys = append(keys, slices.Clone(item.Key)) })
	}
	return keys
}

// farthest returns how far from its home any item of the first shard lies.
func (f *fixture) farthest() (slots uint64) {
	for _, x := range f.shards[0].indexes() {
		x.each(0, ^uint64(0), func(tag uint64, _ ref) {
			p := x.seek(tag)
			slots = max(slots, p.at-p.table.home(tag))
		})
	}
	return slots
}

// Keys that are listed, flushed and stored again all come to one part of a small table.
func TestStoringInScanOrderDoesNotOverflowTheIndex(t *testing.T) {
	const items = 60_000
	for _, name := range []func(int) []byte{keyOf, ownPrefixKey} {
		for _, backwards := range []bool{false, true} {
			f := newFixture(t, 32<<20, 1)
			for id := range items {
				f.set(name(id), 1)
			}
			keys := f.scannedKeys()
			if backwards {
				slices.Reverse(keys)
			}
			f.Flush()
			f.settle()
			for i, key := range keys {
				f.set(key, 1)
				if i == items/2 && f.farthest() > slotsPerPage {
					t.Errorf("an item lies %d slots from its home", f.farthest())
				}
			}
			if found := len(f.scannedKeys()); found != items {
				t.Errorf("%d of %d items are left", found, items)
			}
		}
	}
}

// New keys fill the room of those that a scan deletes, so the part ahead of it gets ever fuller.
func TestAFullCacheTakesNewKeysWhileAScanDeletes(t *testing.T) {
	const memory, size = 16 << 20, 200
	for _, name := range []func(int) []byte{keyOf, ownPrefixKey} {
		f, next := newFixture(t, memory, 1), 0
		for ; next < memory/size; next++ {
			f.set(name(next), size)
		}
		f.settle()
		for i, key := range f.scannedKeys() {
			f.remove(key)
			f.set(name(next+i), size)
			if i%16 == 0 {
				f.Maintain(0, 1)
			}
			if i%8192 == 0 && f.farthest() > 4*overflowSlots {
				t.Fatalf("after %d deletes an item lies %d slots from its home", i, f.farthest())
			}
		}
	}
}
