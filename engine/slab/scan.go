package slab

import "github.com/quiver-cache/quiver/engine"

// maxScanCount bounds how long a scan holds a lock.
const maxScanCount = 2048

// A cursor is the number of a shard over the top half of a tag.
func (h *handle) Scan(cursor uint64, count int, visit func(*engine.Item)) (next uint64, reclaimed int) {
	count = min(max(count, 1), maxScanCount)
	for ; count > 0 && cursor>>32 < uint64(len(h.shards)); count-- {
		s, first := h.shards[cursor>>32], cursor<<32&h.tagMask
		s.mu.Lock()
		last, after := s.items.rangeFrom(first, s.items.tagsHolding(count, s.items.count))
		dead := h.entries[:0]
		s.items.each(first, last, func(_ uint64, r ref) { prefetchThree(s.address(r)) })
		s.items.each(first, last, func(tag uint64, r ref) {
			if count--; s.dead(r) {
				dead = append(dead, entry{item: r, tag: tag})
			} else {
				s.expose(r, &h.scanned)
				visit(&h.scanned)
			}
		})
		for _, e := range dead {
			s.reclaim(e)
		}
		s.unlock()
		h.entries, reclaimed = dead, reclaimed+len(dead)
		if cursor = cursor>>32<<32 | after>>32; after == 0 {
			cursor += 1 << 32
		}
	}
	if cursor>>32 >= uint64(len(h.shards)) {
		cursor = 0
	}
	return cursor, reclaimed
}

// A prefix has the same tag in every shard, so here a cursor is a tag alone, and
// a range of tags is gathered from all shards.
func (c *cache) ScanPrefixes(cursor uint64, count int, visit func([]byte, engine.PrefixStats)) uint64 {
	if cursor>>32 != 0 {
		return 0
	}
	records := 0
	c.eachShard(func(s *shard) { records += s.prefixes.names.count })
	count = min(max(count, 1), maxScanCount)
	names := &c.shards[0].prefixes.names
	first, width := cursor<<32&c.tagMask, names.tagsHolding(count, records)
	found := map[string]engine.PrefixStats{}
	// One prefix may have a record in every shard, so it can take that many ranges to fill a page.
	for range c.shards {
		last, after := names.rangeFrom(first, width)
		c.eachShard(func(s *shard) { s.gatherPrefixes(first, last, found) })
		if first = after; first == 0 || len(found) >= count {
			break
		}
	}
	for name, stats := range found {
		visit([]byte(name), stats)
	}
	return first >> 32
}

func (s *shard) gatherPrefixes(first, last uint64, found map[string]engine.PrefixStats) {
	s.prefixes.names.each(first, last, func(_ uint64, number ref) {
		if r := s.prefixAt(uint32(number / chunkAlign)); s.prefix(r).epoch == s.prefixes.epoch {
			stats := found[string(s.prefixName(r))]
			s.addPrefixStats(r, &stats)
			found[string(s.prefixName(r))] = stats
		}
	})
}
