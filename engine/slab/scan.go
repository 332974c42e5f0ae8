package slab

import (
	"hash/maphash"
	"math/bits"

	"github.com/quiver-cache/quiver/engine"
)

// maxScanCount bounds how long a scan holds a lock.
const maxScanCount = 2048

// A cursor has the top half of a tag below the number of a slice: the keys whose
// hashes end in that number. A scan has as many slices as there were shards when it
// began, rounded up to a power of two, and its cursor says by how many bits that
// falls short of the routes. So it survives a merge of shards.
const (
	sliceShift     = 32
	shortfallShift = 48
)

func (h *handle) Scan(cursor uint64, count int, visit func(*engine.Item)) (next uint64, reclaimed int) {
	routeBits := bits.Len(uint(len(h.routes) - 1))
	if cursor == 0 {
		cursor = uint64(routeBits-bits.Len(uint(len(h.liveShards())-1))) << shortfallShift
	}
	sliceBits := routeBits - int(cursor>>shortfallShift)
	if sliceBits < 0 {
		return 0, 0
	}
	slice := func() uint64 { return uint64(uint16(cursor >> sliceShift)) }
	for count = min(max(count, 1), maxScanCount); count > 0 && slice() < 1<<sliceBits; count-- {
		s, first := h.routes[slice()].Load().lock(), cursor<<32&h.tagMask
		last, after := s.items.rangeFrom(first, s.items.tagsHolding(count, s.items.count))
		dead := h.entries[:0]
		s.items.each(first, last, func(_ uint64, r ref) { prefetchThree(s.address(r)) })
		s.items.each(first, last, func(tag uint64, r ref) {
			count--
			switch {
			case s.hashBits < sliceBits && maphash.Bytes(h.seed, s.key(r))&(1<<sliceBits-1) != slice():
			case s.dead(r):
				dead = append(dead, entry{item: r, tag: tag})
			default:
				s.expose(r, &h.scanned)
				visit(&h.scanned)
			}
		})
		for _, e := range dead {
			s.reclaim(e)
		}
		s.unlock()
		h.entries, reclaimed = dead, reclaimed+len(dead)
		cursor = cursor>>32<<32 | after>>32
		if after == 0 {
			cursor += 1 << sliceShift
		}
	}
	if slice() >= 1<<sliceBits {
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
	for range c.liveShards() {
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
