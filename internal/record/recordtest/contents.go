// Package recordtest fills engines at random and lists what they hold, for tests
// of whatever copies one engine to another.
package recordtest

import (
	"fmt"
	"hash/crc64"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/engines"
)

// Epoch is the time at which New starts an engine.
const Epoch engine.Time = 1_800_000_000

// New returns an engine with room for any Workload, after configure, if given,
// has changed its settings. When the test ends it must be sound and hold no pin.
func New(t testing.TB, name string, configure ...func(*engine.Config)) engine.Engine {
	t.Helper()
	config := engine.Config{Limits: engine.DefaultLimits(64 << 20), Now: Epoch, Workers: 2}
	config.StickyBytes = 16 << 20
	for _, change := range configure {
		change(&config)
	}
	store, err := engines.ByName[name].New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := store.Check(); err != nil || store.Stats().Pins != 0 {
			t.Errorf("%s is left with %d pins and the fault %v", name, store.Stats().Pins, err)
		}
		_ = store.Close()
	})
	return store
}

// Contents describes, by key, all that a copy must keep.
type Contents map[string]string

var digests = crc64.MakeTable(crc64.ECMA)

func digest(h engine.Handle, value *engine.Value) string {
	bytes := value.AppendTo(h, nil)
	return fmt.Sprintf("%.12q %d %x", bytes, len(bytes), crc64.Checksum(bytes, digests))
}

// Read lists an engine that nothing is changing.
func Read(store engine.Engine) Contents {
	h, contents := store.NewHandle(), Contents{}
	var collections []string
	for cursor, first := uint64(0), true; first || cursor != 0; first = false {
		cursor, _ = h.Scan(cursor, 100, func(item *engine.Item) {
			contents[string(item.Key)] = fmt.Sprintf("type %d flags %d expiry %d cas %d stale %v %s",
				item.Type, item.Flags, item.Expiry, item.CAS, item.Marks&engine.Stale != 0, digest(h, &item.Value))
			if item.Type != engine.KV {
				collections = append(collections, string(item.Key))
			}
		})
	}
	for _, key := range collections {
		contents[key] += describeCollection(h, key)
	}
	return contents
}

func describeCollection(h engine.Handle, key string) string {
	var result engine.CollectionResult
	status := h.Collection(&engine.CollectionRequest{Key: []byte(key), Op: engine.OpExport}, &result)
	var elements []string
	if result.Elements != nil {
		defer result.Elements.Release()
		for e := new(engine.Element); result.Elements.Next(e); {
			elements = append(elements, fmt.Sprintf("\n%x %v %x %q %s", e.Bkey, e.Hex, e.Eflag, e.Field, digest(h, &e.Value)))
		}
	}
	if kind := result.Attrs.Type; kind == engine.Set || kind == engine.Map {
		slices.Sort(elements)
	}
	return fmt.Sprintf(" %v %+v %s", status, result.Attrs, elements)
}

// RequireEqual fails the test unless got is want.
func (want Contents) RequireEqual(t testing.TB, got Contents) {
	t.Helper()
	if !maps.Equal(want, got) {
		t.Fatalf("the copy differs (-source +copy):\n%.3000s", cmp.Diff(want, got))
	}
}

// RequireRightOrAbsent fails the test if got has a key that is not as in want.
func (want Contents) RequireRightOrAbsent(t testing.TB, got Contents) {
	t.Helper()
	for key, description := range got {
		if want[key] != description {
			t.Fatalf("%.50q is\n%.1000s\nbut at the source it is\n%.1000s", key, description, want[key])
		}
	}
}
