package slab

import (
	"bytes"

	"github.com/quiver-cache/quiver/engine"
)

// The items that should move to flash are found by a clock's hand of their own. It goes
// over the pages, since the index may have a hundred stubs for each value that is left.

// pagesPerPick bounds one call of PickCold.
const pagesPerPick = 64

// tiers is a shard's part in the flash tier.
type tiers struct {
	// The hand is at this offset in this page. It starts with the sweep if the page is 0.
	page   page
	offset ref
	// The sizes of the items that could move and of the stubs, and how much of each the cache has been told of.
	movable, stubs                 int64
	reportedMovable, reportedStubs int64
}

func (t *tiers) absorb(from *tiers) {
	t.movable, t.reportedMovable = t.movable+from.movable, t.reportedMovable+from.reportedMovable
	t.stubs, t.reportedStubs = t.stubs+from.stubs, t.reportedStubs+from.reportedStubs
}

func (c *cache) Tiers() engine.Tiers {
	return engine.Tiers{
		Movable: c.movableTotal.Load(), Stubs: c.stubsTotal.Load(), Written: c.written.Load(), Excess: c.excessPages.Load() * pageCostBytes,
	}
}

func (c *cache) Shrink(bytes int64) {
	c.merging.Lock()
	pages := min(bytes/pageCostBytes, c.excessPages.Load())
	c.excessPages.Add(-pages)
	c.pool.setLimit(c.pool.limit.Load() - pages)
	c.merging.Unlock()
	c.mergeShards(0) // Each merge lowers the limit further.
}

func (c *cache) Aged(written int64) bool { return !c.config.NoEviction && c.aged(written) }

// mayMoveOut is the same for all of an item's life.
func (s *shard) mayMoveOut(item ref) bool {
	length := s.value(item).Len // That of a stub or a collection is too short.
	size := len(s.key(item)) + length
	return length > engine.MaxCounterBytes && size >= s.flash.MinBytes && size <= s.flash.MaxBytes && !s.header(item).sticky()
}

// countTier is account for a cache with a flash tier.
func (s *shard) countTier(item ref, items, bytes int64) {
	t := &s.tiers
	switch {
	case s.header(item).isStub():
		at, length := s.stubOf(item)
		s.flash.Count(at, int(items), len(s.key(item))+length)
		t.stubs += bytes
	case s.mayMoveOut(item):
		s.info[item.page()].mayHaveCold = true
		t.movable += bytes
	default:
		return
	}
	movable, stubs := t.movable-t.reportedMovable, t.stubs-t.reportedStubs
	if max(movable, -movable, stubs, -stubs) > s.reportBytes.Load() {
		s.movableTotal.Add(movable)
		s.stubsTotal.Add(stubs)
		t.reportedMovable, t.reportedStubs = t.movable, t.stubs
	}
}

// leftToFlash reports whether eviction should pass over an item, since the tier decides its fate.
// Even a hurried search passes over stubs. They free so little that it would take them all.
func (s *shard) leftToFlash(item ref, hurried bool) bool {
	switch {
	case s.flash == nil:
		return false
	case s.header(item).isStub():
		return s.tiers.stubs*engine.StubShare*int64(s.liveCount.Load()) <= s.limits.Load().MemoryBytes
	}
	return !hurried && s.flash.Accepting.Load() && s.mayMoveOut(item)
}

func (h *handle) PickCold(cold engine.Cold, visit func(*engine.Item)) (passed int64) {
	shards := h.liveShards()
	h.picked = (h.picked + 1) % len(shards)
	s := shards[h.picked].lock()
	defer s.unlock()
	s.freeAside()
	t := &s.tiers
	for range min(pagesPerPick, s.chunkPages) {
		if t.page == 0 {
			t.page, t.offset = s.sweep.next, 0
		}
		p := t.page
		if p == 0 || s.info[p].mayHaveCold && !h.pickInPage(s, &cold, visit) {
			break
		}
		passed += pageBytes
		if t.page == p { // Otherwise it has been emptied.
			t.page, t.offset = s.info[p].links[ringOfAll].next, 0
		}
	}
	return passed
}

// pickInPage reports false if it has picked enough before the end of the hand's page.
func (h *handle) pickInPage(s *shard, cold *engine.Cold, visit func(*engine.Item)) bool {
	t, p := &s.tiers, s.tiers.page
	from, found := p.start()+t.offset, t.offset != 0
	s.chunks(p, func(r ref) bool {
		if w := *s.word(r); r < from || !w.small() && w.kind() != kindLarge || w.stage() == unlinked || !s.mayMoveOut(r) {
			return true
		}
		found = true
		switch {
		case s.dead(r):
			s.reclaim(s.entryOf(r))
		case !s.pinned(r) && s.isCold(r, cold):
			s.expose(r, &h.scanned)
			if !s.isSmall(r) {
				s.pinItem(r)
				h.scanned.Pin = s.pinOf(r)
			}
			cold.MaxBytes -= h.scanned.Bytes
			visit(&h.scanned)
			t.offset = r + 1 - p.start()
		}
		return cold.MaxBytes > 0
	})
	if !found {
		s.info[p].mayHaveCold = false
	}
	return cold.MaxBytes > 0
}

func (s *shard) isCold(item ref, cold *engine.Cold) bool {
	h := s.header(item)
	// An item that is in use must not go out and come back again and again.
	idle := int64(s.time()-h.lastAccess(s.time())) - int64(min(h.uses(), 1))*2
	switch {
	case cold.MinIdle >= 0 && idle >= cold.MinIdle:
		h.setUses(0)
		return true
	case cold.MinAge < 0:
		return false
	case h.uses() > 0:
		h.setUses(h.uses() - 1)
		return false
	}
	return h.stage() < firstSegment || s.written.Load()-s.probation.segments[h.stage()].end >= cold.MinAge
}

// leavePage moves the hand off a page that is about to leave the ring.
func (s *shard) leavePage(p page) {
	if t := &s.tiers; t.page == p {
		t.page, t.offset = s.info[p].links[ringOfAll].next, 0
		if t.page == p {
			t.page = 0
		}
	}
}

func (h *handle) MoveOut(key, value []byte, pin engine.Pin, to engine.Location) bool {
	s, tag := h.locate(key)
	s = s.lock()
	defer s.unlock()
	s.refillFromPool()
	if len(s.spare) < linkPages {
		s.makeRoom(0)
	}
	e := s.find(key, tag)
	if e.item == 0 || !s.mayMoveOut(e.item) {
		return false
	}
	if _, picked := h.unpack(pin); pin != 0 && picked != e.item || pin == 0 && (!s.isSmall(e.item) || !bytes.Equal(s.value(e.item).Chunk, value)) {
		return false
	}
	_, moved := s.swap(e, h.stub.set(to, s.value(e.item).Len), true, s.cas(e.item), engine.Never)
	s.gatherPage()
	return moved
}

// gatherPage turns chunks that the tier has freed into a free page, by which it measures its success.
func (s *shard) gatherPage() {
	if s.garbage == 0 && s.looseClasses.first() != 0 {
		s.freeAside()
		s.compact(false)
	}
}
