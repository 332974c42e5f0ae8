//go:build !race

// This package and its tests use one goroutine, so the race detector would only
// make them several times slower. Replication tests its use by several.

package record

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/record/recordtest"
)

// tape is a feed that keeps its records, as a replica's backlog does.
type tape struct {
	t        testing.TB
	records  []byte
	exporter *Exporter
	// exportedAt is where the exporter's latest collection belongs, or -1.
	exportedAt int
}

func (f *tape) Changed(change *engine.Change) {
	before := len(f.records)
	if f.records = AppendChange(f.records, change); len(f.records)-before != ChangeSize(change) {
		f.t.Errorf("a change of kind %d took %d bytes, not %d", change.Kind, len(f.records)-before, ChangeSize(change))
	}
	if f.exporter != nil && f.exporter.Owns(change) {
		f.exportedAt = before
	}
}

func (f *tape) take(n int) []byte {
	taken := f.records[:n]
	f.records = f.records[n:]
	return taken
}

func (f *tape) takeAll() []byte { return f.take(len(f.records)) }

func listen(t testing.TB, store engine.Engine) *tape {
	f := &tape{t: t}
	store.SetFeed(f)
	return f
}

func export(store engine.Engine) (records []byte) {
	for x := NewExporter(store.NewHandle(), AnyOrder); !x.Done(); {
		records = x.Step(records)
	}
	return records
}

func applierOf(store engine.Engine) *Applier { return NewApplier(store, store.NewHandle()) }

func apply(t testing.TB, a *Applier, records []byte) {
	t.Helper()
	if err := a.Apply(records); err != nil {
		t.Fatal(err)
	}
}

// forPairs runs a test from each engine to each, each with its own seed.
func forPairs(t *testing.T, test func(t *testing.T, source engine.Engine, target string, w *recordtest.Workload)) {
	seed := uint64(0)
	for _, from := range engines.Names() {
		for _, to := range engines.Names() {
			seed++
			t.Run(fmt.Sprintf("%s to %s, seed %d", from, to, seed), func(t *testing.T) {
				source := recordtest.New(t, from)
				test(t, source, to, recordtest.NewWorkload(source, seed))
			})
		}
	}
}

func TestExportThenApplyChangesNothing(t *testing.T) {
	forPairs(t, func(t *testing.T, source engine.Engine, name string, w *recordtest.Workload) {
		for kind := engine.List; kind <= engine.BTree; kind++ {
			recordtest.Fill(source.NewHandle(), fmt.Sprint("large", kind), kind, 2000, 40)
		}
		// The target keeps what earlier rounds left, so that keys change type under the applier.
		target := recordtest.New(t, name)
		for range 6 {
			want, a := recordtest.Read(source), applierOf(target)
			target.Tick(w.Now)
			apply(t, a, export(source))
			got := recordtest.Read(target)
			for key := range got {
				if want[key] == "" {
					delete(got, key)
				}
			}
			want.RequireEqual(t, got)
			want.RequireEqual(t, recordtest.Read(source))
			if a.Counts != (Counts{Items: uint64(len(want))}) {
				t.Fatalf("%+v after %d items", a.Counts, len(want))
			}
			w.Run(1500)
		}
	})
}

func TestTheFeedKeepsACopyEqual(t *testing.T) {
	forPairs(t, func(t *testing.T, source engine.Engine, name string, w *recordtest.Workload) {
		target, feed := recordtest.New(t, name), listen(t, source)
		a := applierOf(target)
		for range 25 {
			w.Run(400)
			apply(t, a, feed.takeAll())
			target.Tick(w.Now)
			recordtest.Read(source).RequireEqual(t, recordtest.Read(target))
		}
	})
}

func TestACopyMadeUnderLoadEndsEqual(t *testing.T) {
	forPairs(t, func(t *testing.T, source engine.Engine, name string, w *recordtest.Workload) {
		w.Keys, w.Still = 150, true
		w.Run(6000)
		target, feed := recordtest.New(t, name), listen(t, source)
		a, x := applierOf(target), NewExporter(source.NewHandle(), AnyOrder)
		for feed.exporter = x; !x.Done(); w.Run(w.IntN(20)) {
			due := 0
			if !x.InItem() {
				due = w.IntN(2) * len(feed.records)
			}
			feed.exportedAt = -1
			step := x.Step(nil)
			apply(t, a, feed.take(max(due, feed.exportedAt)))
			apply(t, a, step)
		}
		apply(t, a, feed.takeAll())
		recordtest.Read(source).RequireEqual(t, recordtest.Read(target))
	})
}

func TestACrampedCopyIsRightOrAbsent(t *testing.T) {
	limits := map[string]func(*engine.Config){
		"small items":    func(c *engine.Config) { c.MaxItemBytes, c.MaxElementBytes = 16100, 20 },
		"no sticky room": func(c *engine.Config) { c.StickyBytes = 0 },
		"evicting":       func(c *engine.Config) { c.MemoryBytes = 1 << 20 },
		"full":           func(c *engine.Config) { c.MemoryBytes, c.NoEviction = 1<<20, true },
	}
	for what, limit := range limits {
		for _, name := range engines.Names() {
			t.Run(what+" "+name, func(t *testing.T) {
				source := recordtest.New(t, "simple")
				w, feed := recordtest.NewWorkload(source, 1), listen(t, source)
				w.Keys, w.Still = 150, true
				follower, lacked := recordtest.New(t, name, limit), false
				a := applierOf(follower)
				for round := range 2 {
					w.Run(2000)
					for n := range 12 { // More than a MiB, after any flush of the workload's.
						recordtest.Fill(source.NewHandle(), fmt.Sprint("filler", round, n), engine.Map, 12, 9000)
					}
					want, copied := recordtest.Read(source), recordtest.New(t, name, limit)
					apply(t, a, feed.takeAll())
					apply(t, applierOf(copied), export(source))
					for _, got := range []recordtest.Contents{recordtest.Read(follower), recordtest.Read(copied)} {
						want.RequireRightOrAbsent(t, got)
						lacked = lacked || len(got) < len(want)
					}
				}
				if !lacked {
					t.Error("the limit never cost a key")
				}
			})
		}
	}
}

func TestStepsAreBounded(t *testing.T) {
	for _, name := range engines.Names() {
		store := recordtest.New(t, name)
		h := store.NewHandle()
		recordtest.Set(h, "large", strings.Repeat("v", 1e6), engine.Never)
		recordtest.Fill(h, "long", engine.List, 5000, 200)
		for n := range 500 {
			recordtest.Set(h, fmt.Sprint(n), strings.Repeat("v", inlineBytes), engine.Never)
		}
		for x := NewExporter(h, AnyOrder); !x.Done(); {
			if step := x.Step(nil); len(step) > 2*stepBytes || Whole(step) != len(step) {
				t.Fatalf("%s: a step of %d bytes, %d of them in whole records", name, len(step), Whole(step))
			}
		}
		for _, skipped := range []Kind{kindItem, kindCollection} { // The engine checks that Close leaves no pin.
			x := NewExporter(h, AnyOrder)
			for step := []byte(nil); !x.InItem() || Kind(step[0]) != skipped; {
				step = x.Step(nil)
			}
			x.Close()
		}
	}
}

func TestNewCASValuesStayAboveCopiedOnes(t *testing.T) {
	source, target := recordtest.New(t, "simple"), recordtest.New(t, "default")
	nextCAS := func() uint64 {
		var item engine.Item
		recordtest.Set(target.NewHandle(), "new", "", engine.Never)
		target.NewHandle().Get(&engine.Request{Key: []byte("new"), Options: engine.NoValue}, &item)
		return item.CAS
	}
	a := applierOf(target)
	source.ReserveCAS(1 << 30)
	recordtest.Set(source.NewHandle(), "k", "v", engine.Never)
	if apply(t, a, export(source)); nextCAS() <= 1<<30+1 {
		t.Errorf("%d is not above an item's", nextCAS())
	}
	chosen := &engine.Change{Key: []byte("k"), Item: engine.Item{CAS: 1<<64 - 1}}
	if apply(t, a, AppendChange(nil, chosen)); nextCAS() > 1<<31 {
		t.Errorf("%d follows a value that a client chose", nextCAS())
	}
	if apply(t, a, AppendControl(nil, &Control{Kind: CASBound, CAS: 1 << 50})); nextCAS() <= 1<<50 {
		t.Errorf("%d is not above the bound", nextCAS())
	}
}

// encoder is a feed that only encodes, into room that it already has.
type encoder struct{ room []byte }

func (e *encoder) Changed(change *engine.Change) {
	AppendChange(e.room[:0:ChangeSize(change)], change)
}

type feedFunc func(*engine.Change)

func (f feedFunc) Changed(change *engine.Change) { f(change) }

func TestEncodingAllocatesNothing(t *testing.T) {
	store, feed := recordtest.New(t, "simple"), &encoder{make([]byte, 2<<20)}
	kinds := map[engine.ChangeKind]bool{}
	store.SetFeed(feedFunc(func(change *engine.Change) {
		if kinds[change.Kind] = true; testing.AllocsPerRun(5, func() { feed.Changed(change) }) > 0 {
			t.Errorf("a change of kind %d allocates", change.Kind)
		}
	}))
	recordtest.NewWorkload(store, 1).Run(2000)
	store.Flush()
	store.FlushPrefix(nil)
	if store.SetFeed(nil); len(kinds) != int(engine.PrefixFlushed)+1 {
		t.Errorf("met only %v", kinds)
	}
}

func BenchmarkAppendChange(b *testing.B) {
	feed := &encoder{make([]byte, 1<<10)}
	change := &engine.Change{Key: make([]byte, 20), Value: [][]byte{make([]byte, 100)}}
	for b.Loop() {
		feed.Changed(change)
	}
}
