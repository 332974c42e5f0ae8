package report

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/wire"
	"github.com/quiver-cache/quiver/internal/wire/keytext"
)

// sizes walks the cache when asked, so that no store pays for the histogram.
func (r *Report) sizes() {
	if !r.source.Config.TrackSizes {
		r.add("sizes_status", "disabled")
		return
	}
	counts := map[int]int{}
	r.walk(func(item *engine.Item) { counts[sizeBucket(item.Bytes)]++ }, func() bool { return false }, func() {
		for _, size := range slices.Sorted(maps.Keys(counts)) {
			r.add(strconv.Itoa(size), counts[size])
		}
	})
}

// sizeBucket rounds up to 32 bytes, and above 64 KiB to a step that doubles with
// the size, which bounds the number of buckets.
func sizeBucket(size int) int {
	step := 32
	for size > step<<11 {
		step *= 2
	}
	return (size + step - 1) / step * step
}

func (r *Report) cacheDump(args [][]byte) error {
	if r.source.Config.ForbidDump {
		return errors.New("stats cachedump not allowed")
	}
	if len(args) < 2 {
		return errors.New("bad command line")
	}
	class, classOK := wire.ParseUint32(args[0])
	limit, limitOK := wire.ParseUint32(args[1])
	r.cache.ChargeWholeCache()
	all := class == 0 && r.session.Dialect.OneClass
	switch {
	case !classOK || !limitOK:
		return ErrMalformed
	case class >= engine.Classes:
		return errors.New("Illegal slab id") //nolint:staticcheck // Clients compare the text.
	case !all && r.source.Cache.Stats().Classes[class].Items == 0:
		return nil // Some clients ask for every class, which must not walk the cache each time.
	}
	r.Label = "ITEM"
	var listed uint64
	enough := func() bool { return limit != 0 && listed == uint64(limit) }
	r.walk(func(item *engine.Item) {
		if (all || uint32(item.Class) == class) && !enough() {
			listed++
			r.add(keytext.Word(item.Key), r.describeDumped(item))
		}
	}, enough, func() {})
	return nil
}

func (r *Report) describeDumped(item *engine.Item) string {
	if !r.session.Dialect.DumpTimes {
		return fmt.Sprintf("[%d b; %d s]", item.Value.Len, choose(item.Expiry == engine.Sticky, engine.Never, item.Expiry))
	}
	// Arcus counts seconds from its start.
	sinceStart := func(t engine.Time) int64 { return max(int64(t)-r.source.Hub.Started.Unix(), 0) }
	return fmt.Sprintf("[acctime=%d, exptime=%d]", sinceStart(item.Accessed), choose(item.Expiry == engine.Sticky, -1, sinceStart(item.Expiry)))
}

func (r *Report) hotKeys(args [][]byte) error {
	const usual, most = 20, 100
	if r.source.Config.ForbidDump || r.source.Config.ForbidWatch {
		return errors.New("stats hotkeys not allowed")
	}
	limit, ok := uint32(usual), true
	if len(args) > 0 {
		limit, ok = wire.ParseUint32(args[0])
	}
	if !ok || len(args) > 1 || limit == 0 || limit > most {
		return fmt.Errorf("usage: stats hotkeys [1..%d]", most)
	}
	var tables []*stats.HotKeys
	for _, w := range r.source.Hub.Recorders {
		tables = append(tables, w.HotKeys)
	}
	keys, total := stats.Hottest(tables, int(limit), r.cache.Now())
	seconds := int64(r.cache.Now()) + 1 - max(int64(stats.HotSince(r.cache.Now())), r.source.Hub.Started.Unix())
	r.add("window_seconds", seconds)
	r.add("requests", total)
	for i, key := range keys {
		rank := strconv.Itoa(i+1) + ":"
		r.add(rank+"key", keytext.Word([]byte(key.Key)))
		r.add(rank+"requests", key.Requests)
	}
	return nil
}
