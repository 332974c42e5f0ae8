package simple

import "github.com/quiver-cache/quiver/engine"

// maintenanceItems is about how many items one call of Maintain looks at.
const maintenanceItems = 512

func (c *cache) used() int64 { return c.stats.Bytes + c.drafted }

// admit makes room for an item to grow by size bytes, without evicting keep.
func (c *cache) admit(it *item, size int64, keep *item) engine.Status {
	return c.admitDraft(it, size, keep, 0)
}

// admitDraft is admit for a draft that holds heldBytes already.
func (c *cache) admitDraft(it *item, size int64, keep *item, heldBytes int64) engine.Status {
	if size <= 0 {
		return engine.OK
	}
	fits := size <= c.config.MemoryBytes && (!it.sticky() || c.stats.StickyBytes < c.config.StickyBytes)
	if it.collection != nil && !it.sticky() && !c.config.NoEviction && it.bytes() >= c.config.MaxCollectionBytes() {
		fits = false
	}
	// Memory above a lowered limit is for Maintain to give back.
	for limit := max(c.config.MemoryBytes, c.used()); fits && c.used()+size > limit; {
		fits = c.evict(keep, heldBytes)
	}
	if !fits {
		c.stats.Classes[it.class()].OutOfMemory++
		return engine.NoMemory
	}
	return engine.OK
}

// Maintain treats the whole engine as part 0.
func (h *handle) Maintain(part, _ int) bool {
	if part != 0 {
		return false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.sweepNext != 0 || h.earliest.Passed(h.now) {
		h.sweep()
		return true
	}
	for range maintenanceItems {
		if h.used() <= h.config.MemoryBytes || !h.evict(nil, 0) {
			return false
		}
	}
	return true
}

// sweep reclaims some expired items, and learns when the others expire.
func (c *cache) sweep() {
	if c.sweepNext == 0 {
		c.earliest = engine.Sticky
	}
	c.sweepNext = c.items.scan(c.sweepNext, maintenanceItems, func(_ string, it *item) {
		if !c.reclaim(it) {
			c.setExpiry(it, it.expiry)
		}
	})
}
