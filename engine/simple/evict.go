package simple

import (
	"container/heap"
	"container/list"
	"hash/maphash"

	"github.com/quiver-cache/quiver/engine"
)

// eviction is LRU among the items that have aged.
type eviction struct {
	// written is the clock by which items age, and uses the one that orders their uses.
	written, uses int64
	// recent has the items in the order of their last change, the latest first.
	recent list.List
	// aged has those that were used before they left it.
	aged useHeap
	// ghosts are the hashes of evicted keys, in two generations. The first is the newer.
	ghosts [2]map[uint64]bool
}

// wrote counts a write of size bytes that takes so much memory. One that is mostly
// overhead counts for more, or recent items alone would fill the memory.
func (c *cache) wrote(size int, memory int64) { c.written += max(int64(size), memory/2) }

// renew makes a linked item the most recently changed.
func (c *cache) renew(it *item) {
	if it.sticky() {
		return
	}
	c.dequeue(it)
	c.uses++
	it.changedAt, it.usedAt, it.used = c.written, c.uses, false
	it.place = c.recent.PushFront(it)
}

func (c *cache) dequeue(it *item) {
	if it.place != nil {
		c.recent.Remove(it.place)
		it.place = nil
	} else if c.aged.has(it) {
		heap.Remove(&c.aged, it.heapIndex)
	}
}

func (c *cache) use(it *item) {
	c.uses++
	it.accessed, it.usedAt, it.used = c.now, c.uses, true
	it.marks |= engine.Fetched
	if c.aged.has(it) {
		heap.Fix(&c.aged, it.heapIndex)
	}
}

func (c *cache) hasAged(it *item) bool {
	return c.written-it.changedAt >= c.config.KeptBytes(c.stats.StickyBytes)
}

// last returns the last item of a list other than keep, or nil.
func last(l *list.List, keep *item) *item {
	for e := l.Back(); e != nil; e = e.Prev() {
		if it := e.Value.(*item); it != keep {
			return it
		}
	}
	return nil
}

// victim returns the next item to evict other than keep, or nil. Of the pinned
// memory, heldBytes are the caller's own, so waiting would not bring them back.
func (c *cache) victim(keep *item, heldBytes int64) *item {
	oldest := last(&c.recent, keep)
	for ; oldest != nil && oldest.used && c.hasAged(oldest); oldest = last(&c.recent, keep) {
		c.dequeue(oldest)
		heap.Push(&c.aged, oldest)
	}
	idlest := c.aged.idlest(keep)
	switch {
	case oldest != nil && c.hasAged(oldest) && (idlest == nil || oldest.usedAt < idlest.usedAt):
		return oldest
	case idlest != nil:
		return idlest
	case c.pinnedBytes()-heldBytes > c.config.MemoryBytes/4:
		return nil
	}
	return oldest
}

// evict removes an item other than keep, if it may.
func (c *cache) evict(keep *item, heldBytes int64) bool {
	it := c.victim(keep, heldBytes)
	if it == nil {
		return false
	}
	if c.reclaim(it) {
		return true
	}
	if c.config.NoEviction {
		return false
	}
	class := &c.stats.Classes[it.class()]
	class.Evicted++
	class.EvictedIdle = int64(c.now - it.accessed)
	c.stats.AddEviction(class.EvictedIdle)
	if !c.hasAged(it) {
		c.stats.EvictedRecent++
	}
	if it.expiry != engine.Never {
		class.EvictedWithExpiry++
	}
	if it.marks&engine.Fetched == 0 {
		class.EvictedUnfetched++
	}
	if c.config.Evicted != nil {
		view := it.view()
		view.Key, view.Value.Chunk = it.key, it.value
		c.config.Evicted(&view)
	}
	if c.ghosts[0] == nil || int64(len(c.ghosts[0])) > c.stats.Items {
		c.ghosts = [2]map[uint64]bool{{}, c.ghosts[0]}
	}
	c.ghosts[0][maphash.Bytes(seed, it.key)] = true
	c.expel(it)
	return true
}

// noteMiss counts a read that found no item, if an eviction was the cause.
func (c *cache) noteMiss(key []byte) {
	if hash := maphash.Bytes(seed, key); c.ghosts[0][hash] || c.ghosts[1][hash] {
		c.stats.GetEvicted++
	}
}

func (c *cache) forgetGhost(key []byte) {
	for _, ghosts := range c.ghosts {
		delete(ghosts, maphash.Bytes(seed, key))
	}
}

func (h *handle) Renew(key []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if it := h.find(key); it != nil {
		size := len(key) + len(it.value)
		h.wrote(size, int64(itemBytes+size))
		h.renew(it)
	}
}

func (h *handle) ScanBand(band int, cursor uint64, count int, visit func(*engine.Item)) (next uint64) {
	next, _ = h.Scan(cursor, count, func(view *engine.Item) {
		own := 0
		if it := h.items.get(string(view.Key)); !it.sticky() {
			own = h.config.AgeBand(h.written - it.changedAt)
		}
		if own == band {
			visit(view)
		}
	})
	return next
}
