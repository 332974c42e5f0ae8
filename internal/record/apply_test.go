//go:build !race

package record

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/record/recordtest"
)

var key = []byte("k")

func split(records []byte) (each [][]byte) {
	for ; len(records) > 0; records = records[Size(records):] {
		each = append(each, records[:Size(records)])
	}
	return each
}

func requireAbsent(t *testing.T, store engine.Engine) {
	t.Helper()
	recordtest.Contents{}.RequireEqual(t, recordtest.Read(store))
}

func TestAHalfRestoredKeyIsNeverReadable(t *testing.T) {
	makers := map[string]func(engine.Handle){
		"value": func(h engine.Handle) { recordtest.Set(h, "k", strings.Repeat("v", 100_000), engine.Never) },
		"list":  func(h engine.Handle) { recordtest.Fill(h, "k", engine.List, 1000, 100) },
	}
	endings := map[string]func(*Applier) error{
		"abandoned": func(a *Applier) error { a.Abandon(); return nil }, //nolint:unparam // The table sets the signature.
		"ended":     func(a *Applier) error { return a.Apply(AppendControl(nil, &Control{Kind: End})) },
		"superseded": func(a *Applier) error {
			return a.Apply(AppendChange(nil, &engine.Change{Kind: engine.Removed, Key: []byte("x")}))
		},
		"damaged": func(a *Applier) error { return ignore(a.Apply([]byte{1}), ErrDamaged) },
	}
	for what, make := range makers {
		source := recordtest.New(t, "simple")
		make(source.NewHandle())
		records := split(export(source))
		for how, end := range endings {
			t.Run(what+" "+how, func(t *testing.T) {
				target := recordtest.New(t, "default")
				a, h := applierOf(target), target.NewHandle()
				recordtest.Set(h, "k", "old", engine.Never)
				for _, record := range records[:len(records)-1] {
					apply(t, a, slices.Concat(record, AppendControl(nil, &Control{Kind: Position})))
					read := engine.CollectionRequest{Key: key, Type: engine.List, Op: engine.OpRead}
					if status := h.Collection(&read, new(engine.CollectionResult)); status != engine.NotFound && status != engine.Unreadable {
						t.Fatalf("a read gave %v", status)
					}
				}
				if err := end(a); err != nil || a.Dropped != 1 || a.InItem() {
					t.Errorf("%v, %+v", err, a.Counts)
				}
				requireAbsent(t, target)
			})
		}
	}
}

func ignore(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return errors.Join(errors.New("another outcome"), err)
}

func TestACollectionThatIsDisturbedWhileRestoredIsDropped(t *testing.T) {
	source := recordtest.New(t, "simple")
	recordtest.Fill(source.NewHandle(), "k", engine.List, 1000, 100)
	records := split(export(source))
	remove := func(h engine.Handle) { h.Delete(&engine.Request{Key: key, Options: engine.AnyType}, new(engine.Item)) }
	for what, disturb := range map[string]func(engine.Handle){
		"evicted":  remove,
		"extended": func(h engine.Handle) { recordtest.Fill(h, "k", engine.List, 1, 1) },
		"retyped":  func(h engine.Handle) { remove(h); recordtest.Set(h, "k", "v", engine.Never) },
		"replaced by one as long": func(h engine.Handle) {
			var attrs engine.Attributes
			h.Attributes(key, &attrs)
			remove(h)
			recordtest.Fill(h, "k", engine.List, attrs.Count, 1)
		},
	} {
		t.Run(what, func(t *testing.T) {
			target := recordtest.New(t, "default")
			a := applierOf(target)
			apply(t, a, slices.Concat(records[:2]...))
			disturb(target.NewHandle())
			apply(t, a, slices.Concat(records[2:]...))
			requireAbsent(t, target)
		})
	}
}

func TestACapacityThatCannotBeKeptCostsTheKey(t *testing.T) {
	source := recordtest.New(t, "simple")
	source.NewHandle().Collection(&engine.CollectionRequest{Key: key, Type: engine.Set}, new(engine.CollectionResult))
	target := recordtest.New(t, "default", func(c *engine.Config) { c.MaxElements[engine.Set] = engine.DefaultMaxCount - 1 })
	apply(t, applierOf(target), export(source))
	requireAbsent(t, target)
}

func TestAnOperationAppliesOnlyToItsOwnCollection(t *testing.T) {
	source := recordtest.New(t, "simple")
	feed := listen(t, source)
	recordtest.Fill(source.NewHandle(), "k", engine.List, 3, 1) // Each insert asks to create the list.
	records := split(feed.takeAll())
	for what, prepare := range map[string]func(*Applier, engine.Handle){
		"absent":       func(*Applier, engine.Handle) {},
		"another type": func(_ *Applier, h engine.Handle) { recordtest.Set(h, "k", "v", engine.Never) },
		"another list": func(a *Applier, h engine.Handle) { a.engine.ReserveCAS(99); recordtest.Fill(h, "k", engine.List, 2, 1) },
		"another size": func(a *Applier, _ engine.Handle) { apply(t, a, records[0]) },
	} {
		t.Run(what, func(t *testing.T) {
			target := recordtest.New(t, "default")
			a := applierOf(target)
			prepare(a, target.NewHandle())
			apply(t, a, records[2])
			requireAbsent(t, target)
		})
	}
}

func TestAnElementTooLargeForAFrameCostsOnlyItsKey(t *testing.T) {
	roomy := func(c *engine.Config) { c.MaxElementBytes = 1 << 20 }
	source := recordtest.New(t, "simple", roomy)
	feed := listen(t, source)
	recordtest.Fill(source.NewHandle(), "k", engine.List, 1, 1)
	recordtest.Fill(source.NewHandle(), "k", engine.List, 1, MaxFrameBytes)
	for _, records := range [][]byte{feed.takeAll(), export(source)} {
		target := recordtest.New(t, "default", roomy)
		apply(t, applierOf(target), records)
		requireAbsent(t, target)
	}
}

func TestWholeOnlyRefusesAFlush(t *testing.T) {
	target := recordtest.New(t, "default")
	recordtest.Set(target.NewHandle(), "k", "v", engine.Never)
	a := applierOf(target)
	a.WholeOnly = true
	for _, kind := range []engine.ChangeKind{engine.Flushed, engine.PrefixFlushed} {
		if err := a.Apply(AppendChange(nil, &engine.Change{Kind: kind})); !errors.Is(err, ErrDamaged) || target.Stats().Items != 1 {
			t.Errorf("kind %d: %v, leaving %d items", kind, err, target.Stats().Items)
		}
	}
}

// FuzzApply passes by the checksums, which would keep a fuzzer from the records.
func FuzzApply(f *testing.F) {
	source := recordtest.New(f, "simple")
	feed, w := listen(f, source), recordtest.NewWorkload(source, 1)
	w.Keys = 1
	for seeds := 0; seeds < 20; {
		source.Flush()
		feed.takeAll()
		w.Run(120)
		if records := slices.Concat(feed.takeAll(), export(source)); len(records) < 8000 {
			f.Add(records)
			seeds++
		}
	}
	f.Add(AppendControl(nil, &Control{Kind: CASBound, CAS: 7}))
	f.Fuzz(func(t *testing.T, records []byte) {
		for _, name := range engines.Names() {
			a := applierOf(recordtest.New(t, name, func(c *engine.Config) { c.MemoryBytes, c.StickyBytes = 4<<20, 1<<20 }))
			if err := a.Apply(records); err != nil && !errors.Is(err, ErrDamaged) {
				t.Fatal(err)
			}
			a.Abandon()
		}
	})
}

// Most changes of one byte leave a record well formed, and so reach the engines.
func TestNoAlteredRecordHarmsAnEngine(t *testing.T) {
	forPairs(t, func(t *testing.T, source engine.Engine, name string, w *recordtest.Workload) {
		feed, a := listen(t, source), applierOf(recordtest.New(t, name))
		defer a.Abandon()
		w.Run(10000)
		for _, record := range split(slices.Concat(feed.takeAll(), export(source))) {
			altered := slices.Clone(record)
			altered[w.IntN(min(len(record), 80))] = []byte{0, 1, 0x7f, 0x80, 0xff, byte(w.Uint32())}[w.IntN(6)]
			for _, records := range [][][]byte{{altered, record}, {record}, {record}}[w.IntN(3)] {
				if err := a.Apply(records); err != nil && !errors.Is(err, ErrDamaged) {
					t.Fatal(err)
				}
			}
		}
	})
}
