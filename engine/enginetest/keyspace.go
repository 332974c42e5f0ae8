package enginetest

import (
	"math"

	"github.com/quiver-cache/quiver/engine"
)

func flush(r *rig) {
	r.flood(100, 200_000)
	r.addElements(keyf("a:tree"), engine.BTree, 500)
	// Enough flushes within one second to wrap a small generation number.
	for i := range 300 {
		r.set(keyf("a:%d", i), "v")
		r.holds(keyf("a:%d", i), "v")
		r.engine.Flush()
		stats := r.engine.Stats()
		want(r, "items and bytes after Flush", [2]int64{stats.Items, stats.Bytes}, [2]int64{})
		r.lacks(keyf("flood:100.%d", i))
	}
	r.lacks(keyf("a:tree"))
	want(r, "prefixes after Flush", len(r.prefixItems()), 0)
	want(r, "FlushPrefix after Flush", r.engine.FlushPrefix(keyf("a")), false)
	want(r, "add after Flush", r.storeStatus(engine.Request{Key: keyf("a:1"), Mode: engine.ModeAdd}, "new"), engine.OK)
	r.check()
	r.maintainUntil("one item in the classes", func(*engine.Stats) bool {
		return r.classTotal(func(c engine.ClassStats) int64 { return c.Items }) == 1
	})
	r.holds(keyf("a:1"), "new")
}

func prefixes(r *rig) {
	for _, key := range []string{"plain", ":leading", "a", "a:", "a:1", "a:b:c", "ab:1"} {
		r.set([]byte(key), "value")
	}
	for _, kind := range collectionTypes {
		r.addElements(keyf("a:type%d", kind), kind, 50)
	}
	r.set(keyf("a:1"), "overwritten")
	items := r.prefixItems()
	want(r, "prefixes", len(items), 3)
	want(r, "items without a prefix", items[""], [engine.Types]int64{3})
	want(r, "items of a", items["a"], [engine.Types]int64{3, 1, 1, 1, 1})
	stats, _ := r.engine.Prefix(keyf("a"))
	want(r, "Created", stats.Created, epoch)
	tree, _ := r.peek(keyf("a:type%d", engine.BTree))
	want(r, "a prefix's bytes include elements", stats.Bytes[engine.BTree] == int64(tree.Bytes) && tree.Bytes > 20_000, true)

	remaining := r.engine.Stats().Bytes
	for _, bytes := range stats.Bytes {
		remaining -= bytes
	}
	want(r, "FlushPrefix", r.engine.FlushPrefix(keyf("a")), true)
	want(r, "FlushPrefix again", r.engine.FlushPrefix(keyf("a")), false)
	want(r, "items left", r.engine.Stats().Items, 4)
	want(r, "bytes left", r.engine.Stats().Bytes, remaining)
	r.advance(5)
	r.set(keyf("a:2"), "after")
	r.lacks(keyf("a:1"))
	r.maintain()
	r.holds(keyf("a:2"), "after")
	stats, _ = r.engine.Prefix(keyf("a"))
	want(r, "a prefix starts afresh", stats.Items == [engine.Types]int64{1} && stats.Created == r.now, true)

	want(r, "flushing the empty prefix", r.engine.FlushPrefix(nil), true)
	r.lacks(keyf(":leading"))
	r.lacks(keyf("a"))
	want(r, "Delete", r.delete(engine.Request{Key: keyf("ab:1")}), engine.OK)
	_, found := r.engine.Prefix(keyf("ab"))
	want(r, "a prefix outlives its last item", found, false)

	for i := range 3000 {
		r.set(keyf("p%d:key", i), "v")
	}
	long := keyf("%0*d", engine.MaxKeyBytes-1, 0)
	r.set(keyf("%s:", long), "v")
	want(r, "many prefixes", len(r.prefixItems()), 3002)
	want(r, "flushing the longest prefix", r.engine.FlushPrefix(long), true)
}

func strictPrefixes(r *rig) {
	key := keyf("a/b:key")
	insert, _ := adding(key, engine.Set, 0, []byte("v"))
	want(r, "set", r.storeStatus(engine.Request{Key: key}, "v"), engine.BadPrefix)
	want(r, "Get with Vivify", r.getStatus(engine.Request{Key: key, Options: engine.Vivify}), engine.BadPrefix)
	want(r, "Count with Vivify", r.countStatus(engine.Request{Key: key, Options: engine.Vivify}), engine.BadPrefix)
	want(r, "an insert with Create", r.collectStatus(insert), engine.BadPrefix)
	want(r, "replace", r.storeStatus(engine.Request{Key: key, Mode: engine.ModeReplace}, "v"), engine.NotStored)
	want(r, "Get", r.getStatus(engine.Request{Key: key}), engine.NotFound)
	r.set(keyf("a/b"), "v")
	r.set(keyf("a-b:c/d"), "v")
	want(r, "prefixes", len(r.prefixItems()), 2)
}

func scan(r *rig) {
	r.scanAll(1, func(*engine.Item) { r.t.Error("an empty engine has an item") })
	values := map[string]string{"tree": ""}
	r.addElements(keyf("tree"), engine.BTree, 5)
	for i := range 1000 {
		value := noise(uint64(i), i*i%50_000)
		r.mustStore(engine.Request{Key: keyf("live:%d", i)}, value)
		values[string(keyf("live:%d", i))] = digest(value)
		r.mustStore(engine.Request{Key: keyf("expired:%d", i), Expiry: epoch + 1}, nil)
		r.set(keyf("flushed:%d", i), "v")
	}
	r.advance(1)
	r.engine.FlushPrefix(keyf("flushed"))
	for _, count := range []int{1, 20, 1 << 20} {
		seen := map[string]bool{}
		r.scanAll(count, func(item *engine.Item) {
			key := string(item.Key)
			value, live := values[key]
			if !live || seen[key] || value != digestOf(r.pieces(item.Value), item.Value.Len) || item.Marks != 0 && key != "tree" {
				r.t.Errorf("%q is dead, repeated, damaged or marked", key)
			}
			seen[key] = true
		})
		want(r, "items visited", len(seen), len(values))
	}
	for shift := range 64 {
		for _, cursor := range []uint64{1 << shift, math.MaxUint64 >> shift, math.MaxUint64 << shift} {
			r.Scan(cursor, 5, func(*engine.Item) {})
			r.engine.ScanPrefixes(cursor, 5, func([]byte, engine.PrefixStats) {})
		}
	}
}

// scanDuringWrites grows, shrinks and rewrites the key space between pages.
func scanDuringWrites(r *rig) {
	const lasting, burst = 2000, 400
	for i := range lasting {
		r.set(keyf("lasting%d:key", i), "v")
	}
	written := 0
	churn := func() {
		for i := written; i < min(written+burst, 40_000); i++ {
			r.set(keyf("passing%d:%d", i%5000, i), "v")
			r.mustStore(engine.Request{Key: keyf("lasting%d:key", i%lasting)}, noise(0, i%300))
			if i%3 == 0 {
				r.delete(engine.Request{Key: keyf("passing%d:%d", i/2%5000, i/2)})
			}
		}
		written += burst
		r.Maintain(0, 1)
	}
	items, prefixes := map[string]int{}, map[string]int{}
	var itemCursor, prefixCursor uint64
	for first := true; first || itemCursor != 0 || prefixCursor != 0; first = false {
		if first || itemCursor != 0 {
			itemCursor, _ = r.Scan(itemCursor, 50, func(item *engine.Item) { items[string(item.Key)]++ })
		}
		if first || prefixCursor != 0 {
			prefixCursor = r.engine.ScanPrefixes(prefixCursor, 50, func(p []byte, _ engine.PrefixStats) { prefixes[string(p)]++ })
		}
		churn()
	}
	for i := range lasting {
		want(r, "visits of a lasting item", items[string(keyf("lasting%d:key", i))], 1)
		want(r, "visits of a lasting prefix", prefixes[string(keyf("lasting%d", i))], 1)
	}
}
