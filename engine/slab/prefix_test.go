package slab

import (
	"fmt"
	"testing"

	"github.com/quiver-cache/quiver/engine"
)

const spreadPrefixes, spreadKeys = 3000, 40

func spreadKey(prefix, n int) []byte { return fmt.Appendf(nil, "p%d:%d", prefix, n) }

// newSpreadFixture has prefixes with items in most of its 32 shards, and returns their names.
func newSpreadFixture(t *testing.T) (*fixture, [][]byte) {
	f := newFixture(t, 512<<20, 2)
	var names [][]byte
	for prefix := range spreadPrefixes {
		names = append(names, engine.PrefixOf(spreadKey(prefix, 0)))
		for n := range spreadKeys {
			f.set(spreadKey(prefix, n), 1)
		}
	}
	return f, names
}

func (f *fixture) inOnePass(what string, call func()) {
	f.Helper()
	before := f.passes.Load()
	call()
	if passes := f.passes.Load() - before; passes != 1 {
		f.Fatalf("%s locked all shards %d times", what, passes)
	}
}

func (f *fixture) liveRecords() (records int) {
	for _, s := range f.liveShards() {
		records += s.prefixEntries()
	}
	return records
}

// scanPrefixItems returns the number of items under each prefix, and the calls that it took.
func (f *fixture) scanPrefixItems(count int) (items map[string]int64, calls int) {
	items = map[string]int64{}
	for cursor := uint64(0); calls == 0 || cursor != 0; calls++ {
		f.inOnePass("ScanPrefixes", func() {
			cursor = f.ScanPrefixes(cursor, count, func(name []byte, stats engine.PrefixStats) { items[string(name)] += stats.Items[engine.KV] })
		})
	}
	return items, calls
}

type removalCounter struct{ removed int }

func (c *removalCounter) Changed(change *engine.Change) {
	if change.Kind == engine.Removed {
		c.removed++
	}
}

func TestALargeFlushIsAppliedLazily(t *testing.T) {
	if testing.Short() {
		t.Skip("a long test of one goroutine")
	}
	for name, finish := range map[string]func(*fixture){
		"by Maintain": func(*fixture) {},
		"by a merge": func(f *fixture) {
			if err := f.SetLimits(engine.DefaultLimits(128 << 20)); err != nil {
				f.Fatal(err)
			}
		},
		"by later batches": func(f *fixture) {
			absent := make([][]byte, spreadPrefixes)
			for i := range absent {
				absent[i] = keyOf(i)
			}
			for range maxPendingFlushes + 1 {
				f.FlushPrefixes(absent)
			}
			if pending := len(f.shards[31].pendingFlushes); pending > maxPendingFlushes {
				f.Errorf("%d batches are pending", pending)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f, names := newSpreadFixture(t)
			var feed removalCounter
			f.SetFeed(&feed)
			before := f.liveRecords()
			f.inOnePass("FlushPrefixes", func() { f.FlushPrefixes(names[1:]) })
			if flushed := before - f.liveRecords(); flushed > flushStepsAtOnce || len(f.shards[31].pendingFlushes) != 1 {
				t.Fatalf("%d of %d records were flushed at once", flushed, before)
			}
			if items, _ := f.scanPrefixItems(100); len(items) != 1 {
				t.Errorf("a scan finds %d prefixes", len(items))
			}
			if _, found := f.Prefix(names[5]); found {
				t.Error("a flushed prefix has items")
			}
			for n := range spreadKeys {
				f.set(spreadKey(1, n), 1)            // Over a flushed item.
				f.set(spreadKey(2, spreadKeys+n), 1) // Beside them.
				if f.has(spreadKey(3, n)) {
					t.Fatal("a flushed item is served")
				}
			}
			finish(f)
			f.settle()
			items, _ := f.scanPrefixItems(100)
			if got := fmt.Sprint(items, f.Stats().Items, feed.removed); got != "map[p0:40 p1:40 p2:40] 120 0" {
				t.Errorf("prefixes, items and removals: %.200s", got)
			}
		})
	}
}

func TestPrefixPagesAreFull(t *testing.T) {
	f, names := newSpreadFixture(t)
	items, calls := f.scanPrefixItems(50)
	for _, name := range names {
		if items[string(name)] != spreadKeys {
			t.Fatalf("%s has %d items", name, items[string(name)])
		}
	}
	if calls > 2*spreadPrefixes/50 {
		t.Errorf("the scan took %d calls", calls)
	}
}

func TestCensus(t *testing.T) {
	f, _ := newSpreadFixture(t)
	count := func(now engine.Time) (prefixes int64) {
		f.Tick(now)
		f.settle()
		f.inOnePass("Stats", func() { prefixes = f.Stats().Prefixes })
		return prefixes
	}
	if got := count(epoch); got != spreadPrefixes {
		t.Errorf("counted %d prefixes", got)
	}
	const many = 100_000
	for prefix := spreadPrefixes; prefix < many; prefix++ {
		f.set(spreadKey(prefix, 0), 1)
	}
	if got := count(epoch + 5); got < 0.94*many || got > 1.06*many {
		t.Errorf("estimated %d prefixes", got)
	}
	f.Flush()
	if got := f.Stats().Prefixes; got != 0 {
		t.Errorf("%d prefixes after Flush", got)
	}
}

func TestScanBoundsItsLocks(t *testing.T) {
	f := newFixture(t, 2<<30, 5)
	cursor, _ := f.Scan(0, engine.MaxScanCount, func(*engine.Item) {})
	if shards := uint16(cursor >> sliceShift); shards != engine.MaxScanLocks {
		t.Errorf("one call passed %d of %d empty shards", shards, f.Parts())
	}
}
