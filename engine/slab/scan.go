package slab

import (
	"hash/maphash"
	"maps"
	"math/bits"
	"slices"

	"github.com/quiver-cache/quiver/engine"
)

// maxScanRecords is about how many records ScanPrefixes reads in all shards together.
const maxScanRecords = 1 << 14

// A cursor has the top half of a tag below the number of a slice: the keys whose
// hashes end in that number. A scan has as many slices as there were shards when it
// began, rounded up to a power of two, and its cursor says by how many bits that
// falls short of the routes. So it survives a merge of shards.
const (
	sliceShift     = 32
	shortfallShift = 48
)

const anyBand = -1

func (h *handle) Scan(cursor uint64, count int, visit func(*engine.Item)) (next uint64, reclaimed int) {
	return h.scan(anyBand, cursor, count, visit)
}

func (h *handle) ScanBand(band int, cursor uint64, count int, visit func(*engine.Item)) (next uint64) {
	next, _ = h.scan(band, cursor, count, visit)
	return next
}

func (h *handle) scan(band int, cursor uint64, count int, visit func(*engine.Item)) (next uint64, reclaimed int) {
	routeBits := bits.Len(uint(len(h.routes) - 1))
	if cursor == 0 {
		cursor = uint64(routeBits-bits.Len(uint(len(h.liveShards())-1))) << shortfallShift
	}
	sliceBits := routeBits - int(cursor>>shortfallShift)
	if sliceBits < 0 {
		return 0, 0
	}
	slice := func() uint64 { return uint64(uint16(cursor >> sliceShift)) }
	count = min(max(count, 1), engine.MaxScanCount)
	for locks := 0; locks < engine.MaxScanLocks && count > 0 && slice() < 1<<sliceBits; locks++ {
		s, first := h.routes[slice()].Load().lock(), cursor<<32&h.tagMask
		last, after := s.items.rangeFrom(first, s.items.tagsHolding(count, s.itemCount()))
		count-- // An empty range is work too.
		dead := h.entries[:0]
		s.eachItem(first, last, func(_ uint64, r ref) { prefetchThree(s.address(r)) })
		s.eachItem(first, last, func(tag uint64, r ref) {
			count--
			switch {
			case s.hashBits < sliceBits && maphash.Bytes(h.seed, s.key(r))&(1<<sliceBits-1) != slice():
			case band != anyBand && s.ageBand(r) != band:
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

// eachItem visits the items whose tags lie from first to last, in both indexes.
func (s *shard) eachItem(first, last uint64, visit func(tag uint64, r ref)) {
	s.items.each(first, last, visit)
	if s.loners.count > 0 {
		s.loners.each(first, last, visit)
	}
}

// A prefix has the same tag in every shard, so here a cursor is a tag alone, and
// a range of tags is gathered from all shards.
func (c *cache) ScanPrefixes(cursor uint64, count int, visit func([]byte, engine.PrefixStats)) uint64 {
	if cursor>>32 != 0 {
		return 0
	}
	page := prefixPage{
		count: max(min(count, engine.MaxScanCount, maxScanRecords/c.Parts()), 1),
		first: cursor << 32 & c.tagMask,
		last:  ^uint64(0),
		found: map[string]*scannedPrefix{},
	}
	c.eachShard(page.gather)
	for name, p := range page.found {
		visit([]byte(name), p.stats)
	}
	return (page.last + 1) >> 32
}

// prefixPage has the prefixes whose tags lie from first to last. The range only
// narrows, so every shard has been asked about all that stays in it.
type prefixPage struct {
	count       int
	first, last uint64
	found       map[string]*scannedPrefix
}

type scannedPrefix struct {
	tag   uint64
	stats engine.PrefixStats
}

func (p *prefixPage) gather(s *shard) {
	names := &s.prefixes.names
	// Twice the width, so that chance seldom leaves a page short.
	last, _ := names.rangeFrom(p.first, names.tagsHolding(2*p.count, s.prefixEntries()))
	p.narrow(last)
	s.eachPrefix(p.first, p.last, func(hash uint64, r ref) {
		found := p.found[string(s.nameOf(r))]
		if found == nil {
			found = &scannedPrefix{tag: hash & s.tagMask}
			p.found[string(s.nameOf(r))] = found
		}
		s.addPrefixStats(r, &found.stats)
	})
	if len(p.found) > p.count {
		tags := make([]uint64, 0, len(p.found))
		for _, found := range p.found {
			tags = append(tags, found.tag)
		}
		slices.Sort(tags)
		p.narrow(tags[p.count-1] | ^s.tagMask)
	}
}

func (p *prefixPage) narrow(last uint64) {
	if last < p.last {
		p.last = last
		maps.DeleteFunc(p.found, func(_ string, found *scannedPrefix) bool { return found.tag > last })
	}
}
