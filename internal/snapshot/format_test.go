package snapshot

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/record"
	"github.com/quiver-cache/quiver/internal/record/recordtest"
	"github.com/quiver-cache/quiver/internal/tests/must"
)

var update = flag.Bool("update", false, "write the golden file and its listing, if the file is missing")

const (
	goldenFile    = "testdata/format-1.snapshot"
	goldenListing = "testdata/format-1.txt"
)

// sample has every type, attribute and mark, and with large a value of two records.
func sample(t testing.TB, large bool) Cache {
	store := recordtest.New(t, "simple")
	h := store.NewHandle()
	recordtest.Set(h, "plain", "value", engine.Never)
	recordtest.Set(h, "p:empty", "", epoch+60)
	recordtest.Set(h, "sticky \x00\r\n", "\r\n", engine.Sticky)
	h.Increment(&engine.Request{Key: []byte("stale"), Options: engine.Vivify, Flags: 0xdeadbeef, Initial: 7}, new(engine.Item))
	h.Delete(&engine.Request{Key: []byte("stale"), Options: engine.Invalidate | engine.SetCAS, NewCAS: 1<<64 - 2}, new(engine.Item))
	if large {
		recordtest.Set(h, "large", strings.Repeat("0123456789", 3300), engine.Never)
	}
	for kind, name := range map[engine.Type]string{engine.List: "list", engine.Set: "set", engine.Map: "map", engine.BTree: "tree"} {
		recordtest.Fill(h, name, kind, 3, 4)
	}
	h.SetAttributes([]byte("list"), &engine.Attributes{MaxCount: 5, Overflow: engine.HeadTrim, Unreadable: true, Expiry: epoch + 600}, 0x3f)
	h.SetAttributes([]byte("tree"), &engine.Attributes{MaxCount: 3, Overflow: engine.LargestTrim, Trimmed: true, MaxBkeyRange: engine.NumberBkey(9)}, 0x3f)
	for _, op := range []engine.Op{engine.OpCreate, engine.OpIncrement} {
		h.Collection(&engine.CollectionRequest{
			Key: []byte("hex"), Type: engine.BTree, Op: op, Attrs: engine.Attributes{Flags: 9},
			From: engine.BkeyOf([]byte{1, 0xfe}, true), Eflag: []byte{0xab}, HasInitial: true, Initial: 42,
		}, new(engine.CollectionResult))
	}
	h.Collection(&engine.CollectionRequest{Key: []byte("empty set"), Type: engine.Set}, new(engine.CollectionResult))
	return cacheAt(store, epoch,
		record.Control{Kind: record.DelayedFlush, Time: epoch + 3600},
		record.Control{Kind: record.DelayedPrefixFlush, Time: epoch + 30, Data: []byte("p")})
}

func listing(cache Cache) string {
	contents, text := recordtest.Read(cache.Engine), ""
	for _, key := range slices.Sorted(maps.Keys(contents)) {
		text += fmt.Sprintf("%q: %s\n", key, contents[key])
	}
	for _, flush := range flushesOf(cache) {
		text += fmt.Sprintf("flush of kind %d, prefix %q, at %d\n", flush.Kind, flush.Data, flush.Time)
	}
	return text
}

func TestFormat1StillLoads(t *testing.T) {
	if _, err := os.Stat(goldenFile); err != nil && *update {
		cache := sample(t, true)
		must.Succeed(t, errors.Join(os.WriteFile(goldenFile, streamOf(cache), 0o644), os.WriteFile(goldenListing, []byte(listing(cache)), 0o644)))
	}
	for _, name := range engines.Names() {
		cache := cacheAt(recordtest.New(t, name), epoch)
		must.Get(read(t.Context(), bytes.NewReader(must.Get(os.ReadFile(goldenFile))), &cache, quiet()))
		if diff := cmp.Diff(string(must.Get(os.ReadFile(goldenListing))), listing(cache)); diff != "" {
			t.Errorf("%s (-golden +loaded):\n%s", name, diff)
		}
	}
}

// After a power failure, a file system that ignores a sync may keep any part of a file.
func TestNoPartOfAFileLoads(t *testing.T) {
	stream, cache := streamOf(sample(t, false)), cacheAt(recordtest.New(t, "default"), epoch)
	for at := range stream {
		flipped := slices.Clone(stream)
		flipped[at] ^= 1
		for _, damaged := range [][]byte{stream[:at], flipped} {
			if _, err := read(t.Context(), bytes.NewReader(damaged), &cache, quiet()); err == nil || cache.Engine.Stats().Items > 0 {
				t.Fatalf("damage at byte %d gave %v and %d items", at, err, cache.Engine.Stats().Items)
			}
			if Verify(bytes.NewReader(damaged), func(uint64, uint64) {}) == nil {
				t.Fatalf("damage at byte %d passes for sound", at)
			}
		}
	}
}

// FuzzLoad takes its input as a file, and as the records of a frame whose checksum is right.
func FuzzLoad(f *testing.F) {
	stream := streamOf(sample(f, false))
	f.Add(stream)
	f.Add(must.Get(record.NewReader(bytes.NewReader(stream)).Next()))
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, file := range [][]byte{input, new(record.Encoder).Append(nil, input[:min(len(input), record.MaxFrameBytes)])} {
			cache := cacheAt(recordtest.New(t, "default", func(c *engine.Config) { c.MemoryBytes, c.StickyBytes = 4<<20, 1<<20 }), epoch)
			counts, err := read(t.Context(), bytes.NewReader(file), &cache, quiet())
			if items := uint64(cache.Engine.Stats().Items); items > counts.Items {
				t.Fatalf("%d items after %+v and %v", items, counts, err)
			}
			if items, relayErr := Relay(io.Discard, bytes.NewReader(file), func(uint64, uint64) {}); err == nil && (relayErr != nil || items != counts.Items) {
				t.Fatalf("loaded %d items, but relayed %d with %v", counts.Items, items, relayErr)
			}
		}
	})
}
