// Package simple is an engine in plain Go: one mutex, maps, sorted slices and
// LRU eviction. It is the model that the default engine is compared with, so it
// is written to be obviously right rather than fast. In particular, flushing a
// prefix looks at every item, and byte counts are estimates.
//
// Stored values and elements are never modified, only replaced, so a pin has
// nothing to protect. Pins are still counted and checked, and large values are
// handed out in pieces, so that a caller's mistakes show here too.
package simple

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/quiver-cache/quiver/engine"
)

type cache struct {
	pins   atomic.Int64
	pinned pinnedValues

	mu       sync.Mutex // Guards the rest, and every item.
	config   engine.Config
	now      engine.Time
	lastCAS  uint64
	feed     engine.Feed
	stats    engine.Stats
	drafted  int64 // Bytes reserved by drafts.
	items    *table[*item]
	prefixes *table[*engine.PrefixStats]
	eviction

	earliest  engine.Time // No item expires before it, but for those still to be swept.
	sweepNext uint64      // The cursor of the sweep; 0 between sweeps.
}

// New returns an empty engine.
func New(config engine.Config) (engine.Engine, error) {
	c := &cache{config: config, now: config.Now}
	if err := c.SetLimits(config.Limits); err != nil {
		return nil, err
	}
	c.Flush()
	return c, nil
}

func (c *cache) NewHandle() engine.Handle {
	return &handle{cache: c, drafts: map[engine.Pin]*draft{}, lent: map[engine.Pin][]byte{}}
}

func (c *cache) Tick(now engine.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now = max(c.now, now)
}

func (c *cache) Flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tell(engine.Change{Kind: engine.Flushed})
	c.items, c.prefixes = newTable[*item](), newTable[*engine.PrefixStats]()
	c.recent.Init()
	c.aged = nil
	c.earliest, c.sweepNext = engine.Sticky, 0
	c.stats.Items, c.stats.Bytes, c.stats.StickyItems, c.stats.StickyBytes = 0, 0, 0, 0
	c.stats.Prefixes = 0
	for i := range c.stats.Classes {
		class := &c.stats.Classes[i]
		class.Reclaimed += class.Items
		class.Items, class.Bytes = 0, 0
	}
}

func (c *cache) FlushPrefix(prefix []byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := c.prefixes.get(string(prefix)) != nil
	c.flushPrefixes([][]byte{prefix})
	return found
}

func (c *cache) FlushPrefixes(prefixes [][]byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flushPrefixes(prefixes)
}

func (c *cache) flushPrefixes(prefixes [][]byte) {
	flushed := map[string]bool{}
	for _, prefix := range prefixes {
		c.tell(engine.Change{Kind: engine.PrefixFlushed, Key: prefix})
		if c.prefixes.get(string(prefix)) != nil {
			flushed[string(prefix)] = true
		}
	}
	if len(flushed) == 0 {
		return
	}
	c.items.each(func(_ string, it *item) {
		if flushed[it.prefix()] {
			c.stats.Classes[it.class()].Reclaimed++
			c.unlink(it)
		}
	})
}

func (c *cache) Parts() int { return 1 }

func (c *cache) Prefix(prefix []byte) (engine.PrefixStats, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if stats := c.prefixes.get(string(prefix)); stats != nil {
		return *stats, true
	}
	return engine.PrefixStats{}, false
}

func (c *cache) ScanPrefixes(cursor uint64, count int, visit func([]byte, engine.PrefixStats)) uint64 {
	page := map[string]engine.PrefixStats{}
	c.mu.Lock()
	next := c.prefixes.scan(cursor, count, func(prefix string, stats *engine.PrefixStats) { page[prefix] = *stats })
	c.mu.Unlock()
	for prefix, stats := range page {
		visit([]byte(prefix), stats)
	}
	return next
}

func (c *cache) Limits() engine.Limits {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.config.Limits
}

func (c *cache) SetLimits(limits engine.Limits) error {
	if limits.MemoryBytes <= 0 {
		return errors.New("the memory limit must be above zero")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.config.Limits = limits
	return nil
}

func (c *cache) Stats() engine.Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := c.stats
	stats.UsedBytes, stats.IndexBytes, stats.Pins = c.used(), stats.Items*indexBytes, c.pins.Load()
	return stats
}

func (c *cache) Check() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	type totals struct{ items, bytes, inPrefixes, evictable int64 }
	var found totals
	var err error
	c.items.each(func(key string, it *item) {
		found.items++
		found.bytes += it.bytes()
		if it.place != nil || c.aged.has(it) {
			found.evictable++
		}
		if it.collection != nil && !it.consistent() {
			err = fmt.Errorf("the elements of %q are out of order or miscounted", key)
		}
	})
	c.prefixes.each(func(_ string, stats *engine.PrefixStats) {
		for _, items := range stats.Items {
			found.inPrefixes += items
		}
	})
	if counted := (totals{c.stats.Items, c.stats.Bytes, c.stats.Items, int64(c.recent.Len() + c.aged.Len())}); found != counted {
		return fmt.Errorf("found %+v, but counted %+v", found, counted)
	}
	return err
}

func (c *cache) Close() error {
	c.SetFeed(nil)
	c.Flush()
	return nil
}
