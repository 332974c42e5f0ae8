package enginetest

import (
	"slices"

	"github.com/quiver-cache/quiver/engine"
)

func pinsOutliveTheirKey(r *rig) {
	key := keyf("p:key")
	remove := func() { r.delete(engine.Request{Key: key, Options: engine.AnyType}) }
	for _, c := range []struct {
		name    string
		disturb func()
	}{
		{"overwrite", func() { r.store(engine.Request{Key: key}, []byte("other")) }},
		{"append", func() { r.store(engine.Request{Key: key, Mode: engine.ModeAppend}, []byte("more")) }},
		{"dropped value", func() { r.delete(engine.Request{Key: key, Options: engine.DropValue}) }},
		{"delete", remove},
		{"flush", r.engine.Flush},
		{"prefix flush", func() { r.engine.FlushPrefix(keyf("p")) }},
		{"expiry", func() {
			r.get(engine.Request{Key: key, Options: engine.AnyType | engine.Touch, Expiry: engine.Expired})
		}},
		{"eviction", func() {}},
	} {
		var intact []func() bool
		for _, size := range []int{10, 300, 5000, 200_000} {
			remove()
			value := noise(uint64(size), size)
			r.mustStore(engine.Request{Key: key}, value)
			for range 2 {
				var item engine.Item
				want(r, "Get", r.Get(&engine.Request{Key: key}, &item), engine.OK)
				read := r.borrow(item)
				intact = append(intact, func() bool { return read() == digest(value) })
			}
			c.disturb()
		}
		for _, kind := range collectionTypes {
			remove()
			elements := sorted(r.addElements(key, kind, 60))
			result, _ := r.collect(exporting(key))
			read := r.borrowElements(result.Elements, 20)
			intact = append(intact, func() bool { return slices.Equal(sorted(read()), elements) })
			c.disturb()
		}
		want(r, "pins are counted", r.engine.Stats().Pins > 0, true)
		r.maintain()
		for _, size := range []int{300, 5000, 200_000} {
			r.flood(size, smallMemory*min(size, 1500)/1000)
		}
		r.check()
		for _, isIntact := range intact {
			want(r, "pinned bytes are intact after "+c.name, isIntact(), true)
		}
	}
}

func (r *rig) withinLimit() {
	r.t.Helper()
	stats := r.engine.Stats()
	if limit := r.engine.Limits().MemoryBytes; stats.UsedBytes > limit || max(stats.Bytes, stats.IndexBytes) > stats.UsedBytes {
		r.t.Fatalf("%d bytes of items and %d of index, with %d of %d in use", stats.Bytes, stats.IndexBytes, stats.UsedBytes, limit)
	}
}

func eviction(r *rig) {
	for _, size := range []int{200, 700_000, 3000, 50_000} {
		r.flood(size, 2*smallMemory)
		r.withinLimit()
		want(r, "a full engine holds a fair amount", r.engine.Stats().Bytes > smallMemory/4, true)
	}
	stats, evictions := r.engine.Stats(), r.evictions.Load()
	want(r, "items held and evicted", stats.Items+evictions, stats.TotalItems)
	want(r, "Evicted", r.classTotal(func(c engine.ClassStats) int64 { return c.Evicted }), evictions)
	want(r, "EvictedUnfetched", r.classTotal(func(c engine.ClassStats) int64 { return c.EvictedUnfetched }), evictions)
	want(r, "EvictedWithExpiry", r.classTotal(func(c engine.ClassStats) int64 { return c.EvictedWithExpiry }), 0)
	want(r, "items by class", r.classTotal(func(c engine.ClassStats) int64 { return c.Items }), stats.Items)
}

// fill stores values until one is refused for want of memory, and returns how many were not.
func (r *rig) fill(expiry engine.Time, value string) int {
	for i := range 2 * smallMemory / len(value) {
		if status := r.storeStatus(engine.Request{Key: keyf("%d", i), Expiry: expiry}, value); status != engine.OK {
			want(r, "the refusal", status, engine.NoMemory)
			want(r, "something was stored first", i > 0, true)
			return i
		}
	}
	r.t.Fatal("no store was refused")
	return 0
}

func noEviction(r *rig) {
	for _, size := range []int{1000, 300_000} {
		value := string(noise(0, size))
		count := r.fill(engine.Never, value)
		want(r, "a fair amount was stored", count*size > smallMemory/4, true)
		r.withinLimit()
		r.check()
		for i := range count {
			r.holds(keyf("%d", i), value)
			want(r, "Delete", r.delete(engine.Request{Key: keyf("%d", i)}), engine.OK)
		}
	}
	key, status, count := keyf("tree"), engine.OK, 0
	for ; status == engine.OK; count++ {
		c, _ := adding(key, engine.BTree, uint64(count), make([]byte, 10_000))
		status = r.collectStatus(c)
	}
	want(r, "a collection that fills the engine", status, engine.NoMemory)
	want(r, "its elements", r.attributes(key).Count, count-1)
	want(r, "evictions", r.evictions.Load(), 0)
	want(r, "OutOfMemory is counted", r.classTotal(func(c engine.ClassStats) int64 { return c.OutOfMemory }) >= 2, true)
	r.engine.Flush()
	r.maintain()
	r.flood(1000, smallMemory/4)
}

func stickyItems(r *rig) {
	key, plain, list := keyf("s:key"), keyf("plain"), keyf("s:list")
	sticky := engine.Request{Key: key, Expiry: engine.Sticky}
	insert, _ := adding(list, engine.List, 0, []byte("v"))
	insert.Attrs.Expiry = engine.Sticky
	want(r, "a sticky item by default", r.storeStatus(sticky, "1"), engine.NoMemory)
	want(r, "a sticky collection by default", r.collectStatus(insert), engine.NoMemory)
	vivify := engine.Request{Key: key, Options: engine.Vivify, VivifyExpiry: engine.Sticky}
	want(r, "a sticky counter by default", r.countStatus(vivify), engine.NoMemory)
	want(r, "items", r.engine.Stats().Items, 0)

	r.setLimits(func(l *engine.Limits) { l.StickyBytes = mib })
	r.mustStore(sticky, []byte("1"))
	r.set(plain, "1")
	want(r, "a sticky collection", r.collectStatus(insert), engine.OK)
	for _, change := range []engine.Request{{Key: key}, {Key: key, Expiry: epoch + 9}, {Key: plain, Expiry: engine.Sticky}} {
		change.Options = engine.Touch
		want(r, "a touch that changes stickiness", r.getStatus(change), engine.BadValue)
		want(r, "the same by Increment", r.countStatus(change), engine.BadValue)
		want(r, "by attribute", r.SetAttributes(change.Key, &engine.Attributes{Expiry: change.Expiry}, engine.AttrExpiry), engine.BadValue)
	}

	value := string(noise(0, 2000))
	count := r.fill(engine.Sticky, value)
	stats := r.engine.Stats()
	want(r, "StickyItems", stats.StickyItems, int64(count+2))
	want(r, "StickyBytes is about the limit", stats.StickyBytes > mib*9/10 && stats.StickyBytes < mib*11/10, true)
	want(r, "an element beyond the limit", r.collectStatus(insert), engine.NoMemory)
	r.advance(1 << 30)
	r.flood(2000, 2*smallMemory)
	r.flood(100_000, 2*smallMemory)
	for i := range count {
		r.holds(keyf("%d", i), value)
	}
	r.holds(key, "1")
	want(r, "elements of the sticky list", r.attributes(list).Count, 1)

	want(r, "an overwritten sticky item", r.set(keyf("0"), "v").Expiry, engine.Never)
	want(r, "Delete", r.delete(engine.Request{Key: keyf("1")}), engine.OK)
	r.engine.FlushPrefix(keyf("s"))
	want(r, "StickyItems after removals", r.engine.Stats().StickyItems, int64(count-2))
	r.engine.Flush()
	stats = r.engine.Stats()
	want(r, "sticky items and bytes after Flush", [2]int64{stats.StickyItems, stats.StickyBytes}, [2]int64{})
	r.mustStore(sticky, []byte("1"))
}

func changingLimits(r *rig) {
	const large = 4 * smallMemory
	r.flood(4000, large)
	r.setLimits(func(l *engine.Limits) { l.MemoryBytes = smallMemory })
	r.set(keyf("key"), "stored above the limit")
	r.maintainUntil("the lowered limit", func(s *engine.Stats) bool { return s.UsedBytes <= smallMemory })
	r.check()
	r.flood(5000, 2*smallMemory)
	r.withinLimit()
	r.setLimits(func(l *engine.Limits) { l.MemoryBytes = large })
	r.flood(6000, large)
	r.withinLimit()
	want(r, "the raised limit is used", r.engine.Stats().Bytes > large/2, true)
}

func maintenance(r *rig) {
	const count = 5000
	for i := range count {
		value := noise(0, i%700)
		r.mustStore(engine.Request{Key: keyf("brief:%d", i), Expiry: epoch + 100 + engine.Time(i%3)}, value)
		r.mustStore(engine.Request{Key: keyf("later:%d", i), Expiry: epoch + 1000}, value)
		r.mustStore(engine.Request{Key: keyf("touched:%d", i)}, value)
		r.mustGet(engine.Request{Key: keyf("touched:%d", i), Options: engine.Touch, Expiry: epoch + 100})
	}
	r.addElements(keyf("tree"), engine.BTree, 3000)
	want(r, "SetAttributes", r.SetAttributes(keyf("tree"), &engine.Attributes{Expiry: epoch + 100}, engine.AttrExpiry), engine.OK)
	r.advance(99)
	r.maintain()
	want(r, "items before any expires", r.engine.Stats().Items, 3*count+1)
	r.advance(3)
	r.maintainUntil("only the later items", func(s *engine.Stats) bool { return s.Items == count })
	want(r, "Reclaimed", r.classTotal(func(c engine.ClassStats) int64 { return c.Reclaimed }), 2*count+1)
	unfetched := r.classTotal(func(c engine.ClassStats) int64 { return c.ExpiredUnfetched })
	want(r, "ExpiredUnfetched, with or without the tree", unfetched == count || unfetched == count+1, true)
	want(r, "prefixes", len(r.prefixItems()), 1)
	r.advance(1000)
	r.maintainUntil("nothing", func(s *engine.Stats) bool { return s.Items == 0 && s.Bytes == 0 })
	want(r, "evictions", r.evictions.Load(), 0)
}
