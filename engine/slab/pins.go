package slab

import "github.com/quiver-cache/quiver/engine"

// pinPrecision makes the cache's count of pinned bytes right to within one part
// in so many of its memory. Shards report only larger changes, so that ordinary
// requests touch no shared counter.
const pinPrecision = 64

// pinCount is what a shard has lent to readers and to drafts.
type pinCount struct {
	bytes int64
	// reported is the shard's part of the cache's total.
	reported int64
}

// pinnedBytes returns about how much memory is pinned or drafted. It takes no lock.
func (c *cache) pinnedBytes() int64 { return c.pinnedTotal.Load() }

func (c *cache) Memory() engine.Memory {
	return engine.Memory{
		Limit:  c.limits.Load().MemoryBytes,
		Free:   max(c.pool.limit.Load()-c.pool.used.Load(), 0) * pageCostBytes,
		Pinned: c.pinnedBytes(),
	}
}

func (s *shard) addPinned(bytes int) {
	s.lent.bytes += int64(bytes)
	change := s.lent.bytes - s.lent.reported
	if max(change, -change)*int64(s.liveCount.Load())*pinPrecision > s.limits.Load().MemoryBytes {
		s.lent.reported = s.lent.bytes
		s.pinnedTotal.Add(change)
	}
}

// pinItem adds a reader to a large key-value item.
func (s *shard) pinItem(r ref) {
	l := s.large(r)
	if l.pins == 0 {
		s.addPinned(int(l.valueLen))
	}
	l.pins++
	s.pins++
}

// unpinItem frees the item if it has left the index and this was its last reader.
func (s *shard) unpinItem(r ref) {
	l := s.large(r)
	s.pins--
	l.pins--
	if l.pins > 0 {
		return
	}
	s.addPinned(-int(l.valueLen))
	if l.stage() == unlinked {
		s.freeItem(r)
	}
}

// pinLeaves adds a reader to the leaf of each span, and returns the size of them all.
func (s *shard) pinLeaves(spans []span) (total int) {
	added := 0
	for _, sp := range spans {
		n := s.node(sp.leaf)
		bytes := s.bytesHeldBy(sp.leaf)
		if n.pins == 0 {
			added += bytes
		}
		n.pins++
		total += bytes
	}
	s.addPinned(added)
	s.pins++
	return total
}

// unpinLeaves undoes pinLeaves, and frees the leaves that only waited for that.
func (s *shard) unpinLeaves(spans []span) {
	bytes := 0
	for _, sp := range spans {
		n := s.node(sp.leaf)
		n.pins--
		if n.pins > 0 {
			continue
		}
		bytes += s.bytesHeldBy(sp.leaf)
		if n.parent == 0 {
			s.discardNode(sp.leaf)
		}
	}
	s.addPinned(-bytes)
	s.pins--
}

// bytesHeldBy returns the size of a leaf with its blobs, which cannot change while
// it is pinned. A blob counts once for each pinned version of its leaf.
func (a *arena) bytesHeldBy(leaf ref) int {
	e := a.leaf(leaf)
	if *a.word(leaf)&hasBlobs == 0 {
		return e.leafBytes(0, len(e.ends))
	}
	bytes := nodeBytes
	for i := range e.ends {
		bytes += int(e.at(i).bytes())
	}
	return bytes
}
