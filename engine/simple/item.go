package simple

import (
	"container/list"
	"math/bits"

	"github.com/quiver-cache/quiver/engine"
)

// Rough costs on the Go heap, beside the bytes of keys and values.
const (
	indexBytes   = 80
	itemBytes    = 112 + indexBytes
	elementBytes = 88
)

type item struct {
	key, value []byte
	kind       engine.Type
	flags      uint32
	expiry     engine.Time
	accessed   engine.Time
	cas        uint64
	marks      engine.Marks
	// changedAt and usedAt are readings of the clocks of eviction. used says
	// that the item has been read since it was changed.
	changedAt, usedAt int64
	used              bool
	place             *list.Element // In the list of recent items; nil if the item is aged or sticky.
	heapIndex         int           // In the heap of aged items, if it is there.
	*collection                     // Nil if kind is KV.
}

func (it *item) prefix() string { return string(engine.PrefixOf(it.key)) }

func (it *item) sticky() bool { return it.expiry == engine.Sticky }

// mayExpireAt reports whether the item would stay as sticky as it is.
func (it *item) mayExpireAt(expiry engine.Time) bool { return it.sticky() == (expiry == engine.Sticky) }

func (it *item) class() uint8 { return uint8(1 + bits.Len(uint(len(it.key)+len(it.value))/64)) }

func (it *item) bytes() int64 {
	size := int64(itemBytes + len(it.key) + len(it.value))
	if it.collection != nil {
		size += it.elementsBytes
	}
	return size
}

// view describes the item without its key and the bytes of its value.
func (it *item) view() engine.Item {
	return engine.Item{
		Hash:  hashOf(it.key),
		Value: engine.Value{Len: len(it.value)}, CAS: it.cas, Flags: it.flags,
		Expiry: it.expiry, PriorExpiry: it.expiry, Accessed: it.accessed,
		Bytes: int(it.bytes()), Type: it.kind, Class: it.class(), Marks: it.marks,
	}
}

// The methods below need the cache's lock.

// find returns the live item at key, or nil.
func (c *cache) find(key []byte) *item {
	if it := c.items.get(string(key)); it != nil && !c.reclaim(it) {
		return it
	}
	return nil
}

// reclaim removes the item if it has expired, and reports whether it had.
func (c *cache) reclaim(it *item) bool {
	if !it.expiry.Passed(c.now) {
		return false
	}
	class := &c.stats.Classes[it.class()]
	class.Reclaimed++
	if it.marks&engine.Fetched == 0 {
		class.ExpiredUnfetched++
	}
	c.expel(it)
	return true
}

// link puts a new item in the place of old, which may be nil.
func (c *cache) link(it, old *item, cas uint64) engine.Status {
	if c.config.StrictPrefixes && !engine.ValidPrefix(engine.PrefixOf(it.key)) {
		return engine.BadPrefix
	}
	growth := it.bytes()
	if old != nil {
		growth -= old.bytes()
	}
	if status := c.admit(it, growth, old); status != engine.OK {
		return status
	}
	c.account(it, 1, it.bytes()) // First, so that the prefix outlives a replacement.
	if old != nil {
		c.unlink(old)
	}
	c.items.put(string(it.key), it)
	c.renew(it)
	c.forgetGhost(it.key)
	it.cas, it.accessed = cas, c.now
	c.setExpiry(it, it.expiry)
	c.stats.TotalItems++
	return engine.OK
}

func (c *cache) unlink(it *item) {
	c.items.remove(string(it.key))
	c.dequeue(it)
	c.account(it, -1, -it.bytes())
}

// account adds to every gauge that the item counts in.
func (c *cache) account(it *item, items, bytes int64) {
	c.stats.Items += items
	c.stats.Bytes += bytes
	c.stats.Classes[it.class()].Items += items
	c.stats.Classes[it.class()].Bytes += bytes
	if it.sticky() {
		c.stats.StickyItems += items
		c.stats.StickyBytes += bytes
	}
	name := it.prefix()
	prefix := c.prefixes.get(name)
	if prefix == nil {
		prefix = &engine.PrefixStats{Created: c.now}
		c.prefixes.put(name, prefix)
		if name != "" {
			c.stats.Prefixes++
		}
	}
	prefix.Items[it.kind] += items
	prefix.Bytes[it.kind] += bytes
	if prefix.Items == [engine.Types]int64{} {
		c.prefixes.remove(name)
		if name != "" {
			c.stats.Prefixes--
		}
	}
}

func (c *cache) setExpiry(it *item, expiry engine.Time) {
	it.expiry = expiry
	if expiry != engine.Never {
		c.earliest = min(c.earliest, expiry)
	}
}

func (c *cache) newCAS(req *engine.Request) uint64 {
	if req.Has(engine.SetCAS) {
		return req.NewCAS
	}
	c.lastCAS++
	return c.lastCAS
}
