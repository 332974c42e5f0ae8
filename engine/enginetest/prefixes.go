package enginetest

import (
	"fmt"
	"strings"

	"github.com/quiver-cache/quiver/engine"
)

// flushLog is a feed that notes prefix flushes and removals.
type flushLog struct{ strings.Builder }

func (l *flushLog) Changed(change *engine.Change) {
	switch change.Kind {
	case engine.PrefixFlushed:
		fmt.Fprintf(l, "flush(%s)", change.Key)
	case engine.Removed:
		fmt.Fprintf(l, "remove(%s)", change.Key)
	default:
	}
}

func flushPrefixes(r *rig) {
	for _, key := range []string{"plain", "a:1", "a:2", "b:1", "kept:1"} {
		r.set([]byte(key), "v")
	}
	r.addElements(keyf("b:tree"), engine.BTree, 50)
	var log flushLog
	r.engine.SetFeed(&log)
	r.engine.FlushPrefixes(nil)
	r.engine.FlushPrefixes([][]byte{keyf("b"), keyf("absent"), nil, keyf("a"), keyf("b")})
	want(r, "items left", r.engine.Stats().Items, 1)
	r.set(keyf("a:2"), "after")
	r.maintain()
	for _, key := range []string{"plain", "a:1", "b:1", "b:tree"} {
		r.lacks([]byte(key))
	}
	r.holds(keyf("a:2"), "after")
	r.holds(keyf("kept:1"), "v")
	r.engine.SetFeed(nil)
	want(r, "changes", log.String(), "flush(b)flush(absent)flush()flush(a)flush(b)")
}

func countPrefixes(r *rig) {
	count := func(when string, prefixes int64) {
		want(r, "Prefixes "+when, r.engine.Stats().Prefixes, prefixes)
	}
	r.set(keyf("plain"), "v")
	count("with only the empty one", 0)
	for i := range 2000 {
		r.set(keyf("p%d:%d", i%100, i), "v")
	}
	r.set(keyf("single:key"), "v")
	count("after stores", 101)
	r.delete(engine.Request{Key: keyf("single:key")})
	count("after a deletion", 100)
	r.engine.FlushPrefixes([][]byte{keyf("p1"), keyf("p2"), nil})
	count("after FlushPrefixes", 98)
	r.engine.Flush()
	r.set(keyf("p3:new"), "v")
	count("after Flush", 1)
}

func boundedScans(r *rig) {
	const total = 4 * engine.MaxScanCount
	for i := range total {
		r.set(keyf("p%d:key", i), "v")
	}
	items, prefixes := 0, 0
	r.Scan(0, total, func(*engine.Item) { items++ })
	r.engine.ScanPrefixes(0, total, func([]byte, engine.PrefixStats) { prefixes++ })
	want(r, "Scan stops near its bound", items > 0 && items < engine.MaxScanCount*5/4, true)
	want(r, "ScanPrefixes stops near its bound", prefixes > 0 && prefixes < engine.MaxScanCount*5/4, true)
	want(r, "there is a part", r.engine.Parts() > 0, true)
}
